"""Contract rules on the body as a whole: whether it can be read, and whether it keeps the operator's bounds."""

import fnmatch
from collections.abc import Iterable, Iterator
from itertools import chain

from turngate.core.decoding import (
    Unreadable,
    as_list,
    as_number,
    as_object,
    as_text,
    decode,
    encode,
    same_value,
    wire_bytes,
)
from turngate.core.findings import Fault, Json, Path
from turngate.core.policy import RESERVED_FIELDS, TOKEN_LIMIT_FIELDS, Policy
from turngate.core.rules.examples import ASK, chat, responses, round_trip, say
from turngate.core.rules.registry import EVERYWHERE, Context, Example, Rule, rule
from turngate.core.text import inert, quote
from turngate.core.view import CALL, View

CONTRACT = "turngate's contract."

_TOP_LEVEL_KEYS = RESERVED_FIELDS | {"extra_body", "thread"}
_INNER_KEYS = frozenset(
    (
        *("role", "content", "name", "type", "id", "tool_calls", "tool_call_id", "function_call", "function", "custom"),
        *("arguments", "input", "output", "call_id", "tool_use_id", "text"),
    )
)

invalid_json = Rule(
    id="invalid_json",
    stage="body",
    reject=EVERYWHERE,
    explanation="The body is not one JSON object in UTF-8, holds NaN or Infinity, or is nested too deep. "
    "A lone surrogate escape is fine: agents send them after cutting text.",
    remedy="Send one JSON object, encoded as UTF-8.",
    bad=Example(b'{"model": "my-model", "messages": [{"role": "user", "content": "Hi"}], "temperature": NaN}'),
    good=chat(),
    evidence=CONTRACT,
)


@rule(
    stage="body",
    reject=EVERYWHERE,
    explanation="A key occurs twice in one object, or a protocol key is spelt in another letter case. Parsers "
    "disagree on which one wins, so the provider might obey a value that was never checked. Keys inside schemas and "
    "tool inputs may differ by case.",
    remedy="Send the key once, in its usual spelling.",
    bad=chat(Messages=[]),
    good=chat(),
    evidence="Go's JSON decoder, which Ollama uses, ignores case: https://github.com/golang/go/issues/43664",
)
def ambiguous_key(view: View, context: Context) -> Iterator[Fault]:
    for path in context.repeated_keys:
        yield Fault(path, f"the key {quote(str(path[-1]))} occurs twice in one object.")
    spellings: dict[str, str] | None = None
    for key in view.body:
        folded = key.casefold()
        if folded != key:
            if spellings is None:
                pinned = context.policy.pin if context.policy else ()
                real = chain(reversed(view.body), pinned, context.reserved, _TOP_LEVEL_KEYS)
                spellings = {name.casefold(): name for name in real}
            if spellings[folded] != key or folded in view.body:
                yield _variant((key,), folded if folded in view.body else spellings[folded])
    odd = {key for key in (view.item_keys | view.inner_keys) - _INNER_KEYS if key.casefold() in _INNER_KEYS}
    if odd:
        for path, holder in _protocol_objects(view):
            yield from (_variant((*path, key), key.casefold()) for key in holder if key in odd)


def _variant(path: Path, real: str) -> Fault:
    return Fault(path, f"the key {quote(str(path[-1]))} is {quote(real)} in another letter case.")


def _protocol_objects(view: View) -> Iterator[tuple[Path, Json]]:
    for index, item in enumerate(view.items):
        yield (view.key, index), item
        for slot, inner in enumerate(map(as_object, as_list(item.get(view.slot_key)))):
            yield (view.key, index, view.slot_key, slot), inner
            for part in ("function", "custom"):
                yield (view.key, index, view.slot_key, slot, part), as_object(inner.get(part))


@rule(
    stage="body",
    reject=EVERYWHERE,
    explanation="Something that the rules must read is absent or of the wrong type: `messages` is no list, a message "
    "has no role, a call has no name. `model`, and `input` in Responses, may be absent.",
    remedy="Correct it where your code builds the request.",
    bad=chat({"content": "Hi"}),
    good=chat(say("user", "Hi")),
    evidence=CONTRACT,
)
def invalid_shape(view: View, context: Context) -> Iterable[Fault]:
    return view.shape_faults


def _extra_bodies(body: Json) -> Iterator[tuple[Path, Json]]:
    """A literal `extra_body`, and any inside it: each gateway on the way may unwrap one."""
    path: Path = ()
    while len(path) < 8 and (extra := body.get("extra_body")):
        if type(extra) is str:
            try:
                extra = decode(wire_bytes(extra)).value
            except Unreadable:
                return
        path, body = (*path, "extra_body"), as_object(extra)
        yield path, body


def overrides(body: Json, path: Path, extra: Json, reserved: frozenset[str]) -> Iterator[Fault]:
    """The fields of `extra` that must not be merged into `body`."""
    for key, value in extra.items():
        if value is None:
            continue
        if key in reserved or key.casefold() in reserved:
            yield Fault((*path, key), f"extra_body sets the reserved field {quote(key)}, which would bypass the check.")
        elif key != "extra_body" and body.get(key) is not None and not same_value(body[key], value):
            problem = f"extra_body and the top level set {quote(key)} to different values."
            yield Fault((*path, key), problem, "Set it in one place.")


@rule(
    stage="body",
    reject=EVERYWHERE,
    explanation="A literal `extra_body` holds a reserved field (the transcript, the model, tools, streaming, the "
    "output format, token limits or sampling), or a field that the top level sets to another value. Python SDKs merge "
    "`extra_body` before sending, so only `turngate.guard` can see theirs.",
    remedy="Pass it as an ordinary parameter, and keep extra_body for vendor options.",
    bad=chat(extra_body={"tool_choice": "none"}),
    good=chat(extra_body={"top_k": 20}),
    evidence=CONTRACT,
)
def reserved_field_override(view: View, context: Context) -> Iterator[Fault]:
    for path, extra in _extra_bodies(view.body):
        yield from overrides(view.body, path, extra, context.reserved)


_SAMPLE_POLICY = Policy(models=("my-*",), max_output_tokens=1000)


@rule(
    stage="body",
    reject=EVERYWHERE,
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
        if context.deployment is not None:
            yield from _model_faults(("model",), context.deployment, policy.models)
        elif body.get("model") is None:
            yield Fault(("model",), "the policy limits the models, and the request names none.")
    fields = {"chat": TOKEN_LIMIT_FIELDS[:2], "responses": TOKEN_LIMIT_FIELDS[2:], "messages": TOKEN_LIMIT_FIELDS[:1]}
    if cap is not None and all(body.get(name) is None for name in fields[view.api]):
        problem = f"the policy caps the output at {cap} tokens, and the request sets no limit."
        yield Fault((fields[view.api][0],), problem, f"Set {' or '.join(fields[view.api])} to {cap} or less.")
    for name, value in policy.pin.items():
        if body.get(name) is None:
            yield _unpinned((name,), value)
    for path, holder in (((), body), *_extra_bodies(body)):
        for key, value in holder.items():
            name = key if key in policy.pin else key.casefold()
            if value is None and not path:
                continue
            if name == "model" and policy.models is not None:
                yield from _model_faults((*path, key), value, policy.models)
            # Some servers read 0 or -1 as "no limit". Anthropic takes 0 to warm a cache.
            least = 0 if view.api == "messages" else 1
            number = as_number(value)
            if name in TOKEN_LIMIT_FIELDS and cap and (number is None or not least <= number <= cap):
                yield Fault((*path, key), f"the policy allows a token limit from {least} to {cap}.")
            if name in policy.pin and not same_value(value, policy.pin[name]):
                yield _unpinned((*path, key), policy.pin[name])


def _model_faults(path: Path, model: object, patterns: tuple[str, ...]) -> Iterator[Fault]:
    if type(model) is not str or not any(fnmatch.fnmatchcase(model, pattern) for pattern in patterns):
        shown = quote(model) if type(model) is str else "value"
        yield Fault(path, f"the model {shown} is not among those allowed: {inert(', '.join(patterns), 200) or 'none'}.")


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


def _tool_marks(holder: Json) -> Iterator[str]:
    """Whether a message or a part is a call or a result in any API's spelling."""
    if as_text(holder.get("role")).strip().casefold() in _RESULT_ROLES:
        yield "result"
    for mark, keys in _MARKING_KEYS.items():
        if any(map(holder.get, keys)) or as_text(holder.get("type")).endswith(_MARKING_TYPES[mark]):
            yield mark


def _unpinned(path: Path, value: object) -> Fault:
    shown = inert(encode(value).decode()) if isinstance(value, int | float) else "one value"
    return Fault(path, f"the policy pins this field to {shown}.")


@rule(
    stage="body",
    reject=EVERYWHERE,
    explanation='With `history = "public"`, callers may send no call and no result, not even legacy or server-side '
    "ones. This keeps an untrusted caller from forging what a tool returned.",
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


projection_not_possible = Rule(
    id="projection_not_possible",
    stage="body",
    reject=EVERYWHERE,
    explanation='With `history = "projected"`, nothing is left once the tool protocol is out, or part of the '
    "conversation is held by the provider, where it cannot be projected.",
    remedy="Send the whole conversation, with at least one visible message.",
    bad=responses(previous_response_id="resp_1")._replace(history="projected"),
    good=responses()._replace(history="projected"),
    evidence=CONTRACT,
)

session_mismatch = Rule(
    id="session_mismatch",
    stage="body",
    reject=EVERYWHERE,
    explanation="A session returns under another API or `history` mode than the one it began with. Both examples "
    "follow a Chat request with the same `x-turngate-session` header.",
    remedy="Use a new x-turngate-session id, or go back to the session's API and history mode.",
    bad=responses(),
    good=chat(),
    evidence=CONTRACT,
)
