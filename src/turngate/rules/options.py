"""Provider rules on top-level fields that hold on more than one API."""

from collections.abc import Iterator, Mapping, Sequence

from turngate.apis.chat.examples import chat
from turngate.model.decoding import as_number
from turngate.model.findings import Fault
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View


@rule(
    Topic.OPTIONS,
    explanation="`temperature`, `top_p` or a penalty is outside the provider's range.",
    remedy="Choose a value within it.",
    bad=chat(temperature=3),
    good=chat(temperature=1),
    evidence="Recorded 400s from OpenAI and Anthropic.",
)
def sampling_out_of_range(view: View, context: Context, *, ranges: Mapping[str, Sequence[float]]) -> Iterator[Fault]:
    for name, (low, high) in ranges.items():
        value = as_number(view.body.get(name))
        if value is not None and not low <= value <= high:
            yield Fault((name,), f"this provider takes {name} in the range from {low} to {high}.")


@rule(
    Topic.OPTIONS,
    explanation="The model is on record as refusing `stop` or `logprobs`. With `reasoning_effort: none` they pass.",
    remedy="Leave the field out.",
    bad=chat(model="gpt-5.6-sol", stop=["."]),
    good=chat(model="gpt-4.1", stop=["."]),
    evidence="Recorded 400s from OpenAI.",
)
def parameter_unsupported(view: View, context: Context, *, refused: Sequence[str] = ()) -> Iterator[Fault]:
    for name in refused:
        if view.body.get(name) and view.body.get("reasoning_effort") != "none":
            yield Fault((name,), f"{quote(view.model)} does not take {name}.")


_INSTEAD = {
    "extra_body": "Only Python SDKs unwrap it: put the options that the provider knows at the top level.",
    "google": 'Send it inside a literal field: {"extra_body": {"google": ...}}.',
    "max_completion_tokens": "Use max_tokens.",
}


@rule(
    Topic.OPTIONS,
    explanation="A top-level field is one that the provider refuses by name: a literal `extra_body`, `google` on "
    "Gemini, `store` or `max_completion_tokens` on Mistral. Other unknown fields pass.",
    remedy="Remove the field.",
    bad=chat(extra_body={"top_k": 20}),
    good=chat(),
    evidence="Quoted error: https://github.com/t8y2/dbx/issues/3411",
)
def unknown_top_level_field(view: View, context: Context, *, refused: Sequence[str]) -> Iterator[Fault]:
    for name in refused:
        if view.body.get(name) is not None:
            yield Fault((name,), f"this provider refuses the field {name}.", _INSTEAD.get(name))
