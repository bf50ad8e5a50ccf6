"""Holds provider rules on top-level fields that hold on more than one API."""

from collections.abc import Iterator, Mapping, Sequence

from turngate.apis.chat.examples import chat
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import remove_option, removes, writes
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_number, as_object, value_at
from turngate.model.request.limits import highest_limit, output_limits
from turngate.model.request.view import View
from turngate.model.rule import Context, Count, Fix, Topic, one_by_one, rule
from turngate.model.text import quote


@rule(
    Topic.OPTIONS,
    explanation="`temperature`, `top_p` or a penalty is outside the provider's range.",
    remedy="Choose a value within it.",
    bad=chat(temperature=3),
    good=chat(temperature=1),
    evidence="Recorded 400s from OpenAI and Anthropic.",
    fixes=[writes("the nearest value in the range", lossy=True)],
)
def sampling_out_of_range(view: View, context: Context, *, ranges: Mapping[str, Sequence[float]]) -> Iterator[Fault]:
    for name, (low, high) in ranges.items():
        place = view.api.place_of(view.body, name)
        value = as_number(value_at(view.body, place))
        if value is not None and not low <= value <= high:
            yield Fault(
                place,
                f"this provider takes {place[-1]} in the range from {low} to {high}.",
                detail=min(max(value, low), high),
            )


@rule(
    Topic.OPTIONS,
    explanation="The model is known to refuse this option, such as `stop`, `logprobs` or `temperature` on a "
    "reasoning model, or `temperature` together with `top_p` on Claude. A reasoning model accepts them with "
    "`reasoning_effort: none`.",
    remedy="Leave the field out.",
    bad=chat(model="gpt-5.6-sol", stop=["."]),
    good=chat(model="gpt-4.1", stop=["."]),
    evidence="Recorded 400s from OpenAI.",
    fixes=[removes("the option", lossy=True)],
)
def parameter_unsupported(
    view: View,
    context: Context,
    *,
    refused: Sequence[str] = (),
    doubtful: Sequence[str] = (),
    not_both: Sequence[str] = (),
) -> Iterator[Fault]:
    effort = view.body.get("reasoning_effort") or as_object(view.body.get("reasoning")).get("effort")
    model = quote(context.facts.model or view.model)
    if effort != "none":
        for name in dict.fromkeys((*refused, *doubtful)):
            place = view.api.place_of(view.body, name)
            value = value_at(view.body, place)
            is_set = value not in (None, 1) if name in ("temperature", "top_p") else bool(value)  # 1 is their default.
            if is_set:
                yield Fault(place, f"{model} does not take {place[-1]}.", mild=name not in refused)
    pair = [view.api.place_of(view.body, name) for name in not_both]
    if pair and all(value_at(view.body, place) is not None for place in pair):
        yield Fault(pair[-1], f"{model} takes only one of {' and '.join(str(place[-1]) for place in pair)}.", mild=True)


_INSTEAD = {
    "extra_body": "Only Python SDKs unwrap it: put the options that the provider knows at the top level.",
    "google": 'Send it inside a literal field: {"extra_body": {"google": ...}}.',
    "max_completion_tokens": "Use max_tokens.",
}
_HINTS = ("metadata", "client_metadata", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "user")


@rule(
    Topic.OPTIONS,
    explanation="The provider refuses this top-level field, such as a literal `extra_body`, `google` on Gemini, or "
    "`store` or `max_completion_tokens` on Mistral. It is only a warning if the evidence is weak, or if the "
    "provider refuses unknown fields and this one is not in its SDK.",
    remedy="Remove the field.",
    bad=chat(extra_body={"top_k": 20}),
    good=chat(),
    evidence="Quoted error: https://github.com/t8y2/dbx/issues/3411",
    fixes=[Fix("Removes the field.", one_by_one(remove_option), lossy=True)],
)
def unknown_top_level_field(
    view: View,
    context: Context,
    *,
    refused: Sequence[str] = (),
    doubtful: Sequence[str] = (),
    known: Sequence[str] = (),
) -> Iterator[Fault]:
    for name, value in view.body.items():
        if value is not None and name in refused:
            yield Fault((name,), f"this provider refuses the field {name}.", _INSTEAD.get(name))
        elif value is not None and (name in doubtful or (known and name not in known)):
            yield Fault((name,), f"this provider is not known to take the field {quote(name)}.", mild=True)


@unknown_top_level_field.fix(
    "Removes a field that cannot change the reply, such as `metadata`, `user` or `store: false`. Renames a token "
    "limit to the field that the provider knows."
)
def _remove_hint(draft: Draft, fault: Fault) -> str | None:
    name = fault.path[0]
    harmless = name in (*_HINTS, *draft.view.api.token_limits) or (name == "store" and not draft.at(fault.path))
    return remove_option(draft, fault) if harmless else None


@rule(
    Topic.REFUSAL,
    counts=Count(
        ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens", "output tokens"),
        highest_limit,
        least=256,
    ),
    fixes=[writes("the cap that the error gives", lossy=True)],
    explanation="The output token limit is above the model's maximum.",
    remedy="Lower it to the cap that the provider names.",
    bad=chat(max_tokens=384000),
    good=chat(),
    evidence="Quoted errors from several providers in public reports.",
)
def token_limit_too_high(view: View, context: Context, *, limit: int = 0) -> Iterator[Fault]:
    for place, asked in output_limits(view):
        if asked > limit:
            yield Fault(place, "this limit is above the model's own.", detail=limit)
