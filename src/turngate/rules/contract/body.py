"""Holds contract rules on the body as a whole: whether it can be read, and whether anything could bypass the check."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from turngate.apis.chat.examples import chat
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import NOTHING_SAID, has_stray_words
from turngate.model.examples import say
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import Unreadable, as_list, as_object, decode, same_value, wire_bytes
from turngate.model.request import call_ids
from turngate.model.request.policy import RESERVED_FIELDS
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Example, Rule, Topic, rule
from turngate.model.text import quote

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
    topic=Topic.BODY,
    binding="guarded",
    explanation="The body is not one JSON object in UTF-8, holds NaN or Infinity, or is nested too deep. "
    "A lone surrogate escape is fine: agents send them after cutting text.",
    remedy="Send one JSON object, encoded as UTF-8.",
    bad=Example(b'{"model": "my-model", "messages": [{"role": "user", "content": "Hi"}], "temperature": NaN}', "chat"),
    good=chat(),
    evidence=CONTRACT,
)


@rule(
    Topic.BODY,
    binding="guarded",
    explanation="A JSON object has the same key twice (on Gemini, camelCase and snake_case count as the same), or an "
    "API field is written in the wrong letter case. Parsers disagree on which value wins, so the provider might "
    "use one that was never checked. Keys inside schemas and tool inputs may differ by case.",
    remedy="Send the key once, in its usual spelling.",
    bad=chat(Messages=[]),
    good=chat(),
    evidence="Go's JSON decoder, which Ollama uses, ignores case: https://github.com/golang/go/issues/43664",
)
def ambiguous_key(view: View, context: Context) -> Iterator[Fault]:
    for path in context.document.repeated_keys:
        yield Fault(path, f"the key {quote(str(path[-1]))} occurs twice in one object.")
    # A null beside a value is harmless, unless it could wipe out one that the policy asks for.
    yield from (fault._replace(mild=fault.mild and context.policy is None) for fault in view.respelt)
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
        for slot, inner in enumerate(map(as_object, as_list(item.get(view.api.slot_key)))):
            yield (view.key, index, view.api.slot_key, slot), inner
            for part in ("function", "custom"):
                yield (view.key, index, view.api.slot_key, slot, part), as_object(inner.get(part))


@rule(
    Topic.BODY,
    binding="guarded",
    stops_repair=True,
    explanation="A required field is missing or has the wrong type: for example `messages` is not a list, a message "
    "has no role, or a call has no name. `model`, and `input` in Responses, may be absent.",
    remedy="Correct it where your code builds the request.",
    bad=chat({"content": "Hi"}),
    good=chat(say("user", "Hi")),
    evidence=CONTRACT,
)
def invalid_shape(view: View, context: Context) -> Iterable[Fault]:
    return view.shape_faults


@invalid_shape.fix_all(
    "Gives a placeholder name to a past call that has none, and writes a short note in a user message whose content "
    "is null."
)
def _fill_in(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view, broken = draft.view, {fault.path for fault in faults}
    for call in view.calls:
        if (keys := view.api.name_keys(call)) and view.path(call, *keys) in broken:
            draft.set(view.path(call, *keys), call_ids.UNNAMED)
            yield view.path(call, *keys), f"named the call {quote(call_ids.UNNAMED)}."
    for index, item in enumerate(view.items):
        path = (view.key, index, view.api.content_key)
        if path in broken and draft.at(path) is None and not has_stray_words(item, view.api.content_key):
            draft.set((view.key, index), {**item, **view.api.message("user", NOTHING_SAID)})
            yield path, "wrote a note in the empty message."


def extra_bodies(body: Json) -> Iterator[tuple[Path, Json]]:
    """Yields a literal `extra_body`, and any inside it, since each gateway on the way may unwrap one."""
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
    """Yields the fields of `extra` that must not be merged into `body`."""
    for key, value in extra.items():
        if value is None:
            continue
        if key in reserved or key.casefold() in reserved:
            yield Fault((*path, key), f"extra_body sets the reserved field {quote(key)}, which would bypass the check.")
        elif key != "extra_body" and body.get(key) is not None and not same_value(body[key], value):
            problem = f"extra_body and the top level set {quote(key)} to different values."
            yield Fault((*path, key), problem, "Set it in one place.")


@rule(
    Topic.BODY,
    binding="history",  # It could bring a transcript of its own.
    explanation="A literal `extra_body` holds a reserved field (the transcript, the model, tools, streaming, the "
    "output format, token limits or sampling), or a field that the top level sets to another value. Python SDKs merge "
    "`extra_body` before sending, so only `turngate.guard` can see theirs.",
    remedy="Pass it as an ordinary parameter, and keep extra_body for vendor options.",
    bad=chat(extra_body={"tool_choice": "none"}),
    good=chat(extra_body={"top_k": 20}),
    evidence=CONTRACT,
)
def reserved_field_override(view: View, context: Context) -> Iterator[Fault]:
    for path, extra in extra_bodies(view.body):
        yield from overrides(view.body, path, extra, context.reserved)


body_incomplete = Rule(
    id="body_incomplete",
    topic=Topic.BODY,
    level="warn",
    explanation="`turngate.repair` or `turngate.trim` was given a framework's messages. The result's `body` is a Chat "
    "transcript, which has no place for something in them, such as signed thinking, a cache marker or a failed "
    "tool's status. The proxy never reports this.",
    remedy="Use the result's `messages`, which lack nothing.",
    bad=Example(b'[{"type":"human","content":[{"type":"text","text":"Hi","cache_control":{"ttl":"1h"}}]}]', "chat"),
    good=Example(b'[{"type":"human","content":"Hi"}]', "chat"),
    evidence=CONTRACT,
)
