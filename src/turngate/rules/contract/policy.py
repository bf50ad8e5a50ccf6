"""Holds contract rules on the operator's bounds: the policy, the `history` mode and a session's pin."""

import fnmatch
from collections.abc import Iterator

from turngate.apis.chat.examples import chat, round_trip
from turngate.apis.responses.examples import responses
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Json, Path, show_path
from turngate.model.json.decoding import as_list, as_number, as_object, as_text, encode, same_value, value_at
from turngate.model.request.limits import limit_places
from turngate.model.request.policy import TOKEN_LIMIT_FIELDS, Policy
from turngate.model.request.view import CALL, View
from turngate.model.rule import Context, Rule, Topic, rule
from turngate.model.text import inert, quote
from turngate.rules.contract.body import CONTRACT, extra_bodies

_SAMPLE_POLICY = Policy(models=("my-*",), max_output_tokens=1000)
_TRANSCRIPT_KEYS = ("messages", "input", "contents", "system", "instructions")
_RESULT_ROLES = ("tool", "function", "ipython", "observation", "toolresult")
_MARKING_KEYS = {
    "call": ("tool_calls", "function_call", "functionCall", "toolUse"),
    "result": ("tool_call_id", "tool_responses", "function_response", "functionResponse", "toolResult"),
}
_MARKING_TYPES = {
    "call": ("tool_use", "_call", "tool-call"),
    "result": ("tool_result", "_output", "tool-result", "function_response"),
}


@rule(
    Topic.BODY,
    binding="always",
    explanation="A model, token limit or value is outside the operator's `[policy]`. Leaving out a capped or pinned "
    "field violates it too.",
    remedy="Change the request, or ask the proxy's operator to change [policy].",
    bad=chat(max_tokens=50000)._replace(policy=_SAMPLE_POLICY),
    good=chat(max_tokens=500)._replace(policy=_SAMPLE_POLICY),
    evidence=CONTRACT,
)
def policy_violation(view: View, context: Context) -> Iterator[Fault]:
    policy = context.policy
    if policy is None:
        return
    body, cap = view.body, policy.max_output_tokens
    if policy.models is not None:
        if context.facts.model is not None:
            yield from _model_faults(("model",), context.facts.model, policy.models)
        elif body.get("model") is None:
            yield Fault(("model",), "the policy limits the models, and the request names none.")
    api = view.api
    limits = limit_places(body, api)
    pins = {api.place_of(body, name): value for name, value in policy.pin.items()}
    if cap is not None and all(value_at(body, place) is None for place in limits):
        problem = f"the policy caps the output at {cap} tokens, and the request sets no limit."
        yield Fault(limits[0], problem, f"Set {' or '.join(map(show_path, limits))} to {cap} or less.")
    for place, value in pins.items():
        if value_at(body, place) is None:
            yield _unpinned(place, value)
    passed_on = [(api.vendor_fields, as_object(value_at(body, api.vendor_fields)))] if api.vendor_fields else []
    for path, holder in (((), body), *extra_bodies(body), *passed_on):
        nested = (
            place for place in dict.fromkeys((*limits, *pins)) if place[1:] and value_at(holder, place) is not None
        )
        for place in (*((key,) for key in holder), *nested):
            key, value = str(place[0]), value_at(holder, place)
            name = key if key in policy.pin else key.casefold()
            if value is None and not path:
                continue
            if name == "model" and policy.models is not None:
                model = api.model_name(value) if type(value) is str else value
                yield from _model_faults((*path, *place), model, policy.models)
            number, least = as_number(value), api.least_token_limit
            if (
                (name in TOKEN_LIMIT_FIELDS or place in limits)
                and cap
                and (number is None or not least <= number <= cap)
            ):
                yield Fault((*path, *place), f"the policy allows a token limit from {least} to {cap}.")
            if place in pins or (name in policy.pin and not place[1:]):
                pinned = pins[place] if place in pins else policy.pin[name]
                if not same_value(value, pinned):
                    yield _unpinned((*path, *place), pinned)


def _model_faults(path: Path, model: object, patterns: tuple[str, ...]) -> Iterator[Fault]:
    if type(model) is not str or not any(fnmatch.fnmatchcase(model, pattern) for pattern in patterns):
        shown = quote(model) if type(model) is str else "value"
        yield Fault(path, f"the model {shown} is not among those allowed: {inert(', '.join(patterns), 200) or 'none'}.")


def _unpinned(path: Path, value: object) -> Fault:
    shown = inert(encode(value).decode()) if isinstance(value, int | float) else "one value"
    return Fault(path, f"the policy pins this field to {shown}.")


@rule(
    Topic.BODY,
    binding="always",
    explanation='With `history = "public"`, a request may contain no tool calls or tool results, not even legacy or '
    "server-side ones. This keeps an untrusted caller from forging what a tool returned.",
    remedy="Send only the user's and the assistant's visible messages.",
    bad=chat(*round_trip())._replace(history="public"),
    good=chat(ASK, say("assistant", "Yes."), say("user", "And tomorrow?"))._replace(history="public"),
    evidence=CONTRACT,
)
def tool_protocol_not_allowed(view: View, context: Context) -> Iterator[Fault]:
    if context.history == "direct":
        return
    found = [(step.index, step.slot, view.path(step), step.kind == CALL) for step in view.unpaired[:1]]
    found += [(step.index, step.slot, view.path(step), step.kind == CALL) for step in view.steps[:1]]
    for key in _TRANSCRIPT_KEYS:  # Gateways also take one API's tool protocol on another's route.
        for index, item in enumerate(map(as_object, as_list(view.body.get(key)))):
            parts = [*as_list(item.get("content")), *as_list(item.get("parts"))]
            marks = {mark for holder in (item, *map(as_object, parts)) for mark in _tool_marks(holder)}
            if marks:
                found.append((index, len(parts) + len(as_list(item.get("tool_calls"))), (key, index), "call" in marks))
                break
    if found:
        _, _, path, is_call = min(found, key=lambda entry: entry[:2])
        what = "call" if is_call else "result"
        yield Fault(path, f'this route has history = "{context.history}", and this is a tool {what}.')


def _tool_marks(holder: Json) -> Iterator[str]:
    """Yields the signs that a message or a part is a call or a result, in any API's spelling."""
    if as_text(holder.get("role")).strip().casefold() in _RESULT_ROLES:
        yield "result"
    for mark, keys in _MARKING_KEYS.items():
        if any(map(holder.get, keys)) or as_text(holder.get("type")).endswith(_MARKING_TYPES[mark]):
            yield mark


projection_not_possible = Rule(
    id="projection_not_possible",
    topic=Topic.BODY,
    binding="always",
    explanation='With `history = "projected"`, turngate removes tool calls and results from the history. Either that '
    "leaves no message, or the provider stores part of the conversation, where they cannot be removed.",
    remedy="Send the whole conversation, with at least one visible message.",
    bad=responses(previous_response_id="resp_1")._replace(history="projected"),
    good=responses()._replace(history="projected"),
    evidence=CONTRACT,
)


session_mismatch = Rule(
    id="session_mismatch",
    topic=Topic.BODY,
    explanation="A session id is used with a different API or `history` mode than in its first request. Both "
    "examples follow a Chat request with the same `x-turngate-session` header.",
    remedy="Use a new x-turngate-session id, or go back to the session's API and history mode.",
    bad=responses(),
    good=chat(),
    evidence=CONTRACT,
)
