"""Holds provider rules on the ids of Responses items, and on the state that they refer to."""

import re
from collections.abc import Iterator, Sequence

from turngate.apis.responses.examples import OUTPUT, function_call, responses
from turngate.apis.responses.reader import is_generated, is_known, is_reference
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, UNKNOWN_OUTCOME, replace_part
from turngate.model.examples import ASK
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_text
from turngate.model.provider_error import ProviderError
from turngate.model.request import call_ids
from turngate.model.request.view import View
from turngate.model.rule import Context, Fix, Topic, one_by_one, rule
from turngate.model.text import quote

_GOOD = responses(ASK, function_call(id="fc_1"), OUTPUT)
_THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
_ID_PREFIXES = {"function_call": "fc", "message": "msg", "reasoning": "rs"}
_LIKELY_PREFIXES = {"custom_tool_call": "ctc", "web_search_call": "ws", "function_call_output": "fc"}
_NEED_NO_ID = (None, "message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
_RESPONSE_ID = re.compile(r"(?:ca)?resp[A-Za-z0-9_-]*")  # Azure's hosted agents put "ca" first.


def _ids(view: View) -> Iterator[tuple[int, Json, str]]:
    if "id" in view.item_keys:
        for index, item in enumerate(view.items):
            if type(item.get("id")) is str:
                yield index, item, item["id"]


def _can_lose_its_id(item: Json) -> bool:
    return item.get("type") in _NEED_NO_ID and not is_reference(item)


def drop_reasoning(draft: Draft, index: int) -> None:
    """An item that names its id makes the provider look for the reasoning that came with it, so those ids go too."""
    items = draft.view.items
    draft.remove_entry(index)
    for after in range(index + 1, len(items)):
        if not is_generated(items[after]):
            break
        if _can_lose_its_id(items[after]):
            draft.remove(("input", after, "id"))


def _omit_id(draft: Draft, fault: Fault) -> str | None:
    if not _can_lose_its_id(draft.at(fault.path[:2])):
        return None
    draft.remove((*fault.path[:2], "id"))
    return "left the id out."


def _give_up_item(draft: Draft, fault: Fault) -> str | None:
    """Replaces the whole item, since ciphertext is tied to its id and a hosted call needs one."""
    item = draft.at(fault.path[:2])
    if is_reference(item) and as_text(item.get("id")).startswith("rs"):
        drop_reasoning(draft, int(fault.path[1]))
        return "dropped the reference to reasoning."
    is_paired = item.get("call_id") or item.get("type") == "local_shell_call_output"  # That one pairs by its `id`.
    if is_reference(item) or (is_paired and item.get("type") != "reasoning"):
        return None
    return replace_part(draft, fault._replace(path=fault.path[:2]))


def _drop_repeated_reasoning(draft: Draft, fault: Fault) -> str | None:
    """The copy that stays still needs the id of the item after it."""
    index, items = int(fault.path[1]), draft.view.items
    if items[index].get("type") != "reasoning" or items[index] != items[index - 1]:
        return None
    draft.remove_entry(index)
    return "dropped the second copy of this reasoning."


def put_first(draft: Draft, item: Json) -> None:
    """Inserts into the list and does not replace it, since it may hold an item that no fix may touch."""
    view = draft.view
    if view.items:
        draft.insert(("input", 0), item)
    else:
        draft.set(("input",), [item, *as_list(view.api.listed(view.body).get("input"))])


_GIVES_UP_THE_ITEM = Fix(
    "Drops a reasoning item, and rewrites a built-in tool's call as text.", one_by_one(_give_up_item), lossy=True
)
_MENDS_THE_ID = (Fix("Removes the id from a message, a call or an output.", one_by_one(_omit_id)), _GIVES_UP_THE_ITEM)


@rule(
    Topic.CONTENT,
    explanation="An item's `id` lacks the prefix of its type: `fc`, `msg` or `rs`. Most often a `call_id` was copied "
    "into it, or the item came from another provider.",
    remedy="Leave the id out, or send the one that the provider gave.",
    bad=responses(ASK, function_call(id="call_1"), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/nodetool-ai/nodetool/pull/4252",
    fixes=[*_MENDS_THE_ID],
)
def item_id_prefix(view: View, context: Context) -> Iterator[Fault]:
    for index, item, item_id in _ids(view):
        kind = as_text(item.get("type")) or ("message" if item.get("role") else "")
        prefix = _ID_PREFIXES.get(kind) or _LIKELY_PREFIXES.get(kind, "")
        if not item_id.startswith(prefix):
            problem = f'the id {quote(item_id)} of a {kind} must start with "{prefix}".'
            yield Fault(("input", index, "id"), problem, mild=kind not in _ID_PREFIXES)
        elif prefix and not call_ids.IDENTIFIER.fullmatch(item_id):
            yield Fault(("input", index, "id"), "an id may hold only letters, digits, _ and -.", mild=True)


@rule(
    Topic.CONTENT,
    explanation="An item's `id` is over 64 characters long, as some gateways' ids are.",
    remedy="Leave the id out.",
    bad=responses(ASK, function_call(id="fc_" + "1" * 62), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openclaw/openclaw/pull/43315",
    fixes=[*_MENDS_THE_ID],
)
def item_id_length(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    for index, _, item_id in _ids(view):
        if len(item_id) > limit:
            problem = f"the id has {len(item_id)} characters, and this provider takes {limit}."
            yield Fault(("input", index, "id"), problem, mild=not is_known(view.items[index]))


@rule(
    Topic.CONTENT,
    echo=True,
    explanation="Two input items have the same `id`. With `store: false`, OpenAI and Azure let assistant messages "
    "share one.",
    remedy="Send each item once.",
    bad=responses(ASK, _THOUGHT, _THOUGHT, function_call(id="fc_1"), OUTPUT),
    good=responses(ASK, _THOUGHT, function_call(id="fc_1"), OUTPUT),
    evidence="Quoted error: https://github.com/MacPaw/OpenAI/issues/432",
    fixes=[
        Fix("Drops reasoning that repeats the item before it.", one_by_one(_drop_repeated_reasoning)),
        *_MENDS_THE_ID,
    ],
)
def duplicate_item_id(view: View, context: Context, *, takes_unstored_messages: bool = False) -> Iterator[Fault]:
    seen: dict[str, int] = {}
    may_share = takes_unstored_messages and view.body.get("store") is False
    for index, item, item_id in _ids(view):
        first = seen.setdefault(item_id, index)
        if first != index and not (may_share and item.get("role") == view.items[first].get("role") == "assistant"):
            problem = f"the id {quote(item_id)} is also that of {view.at(first)}."
            yield Fault(
                ("input", index, "id"),
                problem,
                mild=not (is_known(view.items[index]) and is_known(view.items[first])),
                related=(first,),
                subject=item_id,
            )


@rule(
    Topic.CONTENT,
    explanation="A reasoning item with an `id` is followed by a user message, or by an assistant's item without an "
    "`id`. The provider wants the item that was generated with it, and checks that against its own records.",
    remedy="Keep the next item with its id, or remove the reasoning item.",
    bad=responses(ASK, _THOUGHT, ASK),
    good=responses(ASK, _THOUGHT, function_call(id="fc_1"), OUTPUT),
    evidence="A recorded 400 from OpenAI.",
    fixes=[DROPS_REASONING],
)
def reasoning_without_follower(view: View, context: Context) -> Iterator[Fault]:
    for index, item, item_id in _ids(view):
        if item.get("type") == "reasoning" and index + 1 < len(view.items):
            after = view.items[index + 1]
            generated = after.get("role") == "assistant" or after.get("type") == "function_call"
            if after.get("role") == "user" or (generated and after.get("id") is None):
                problem = f"the reasoning item {quote(item_id)} lacks the item that was generated with it."
                yield Fault(("input", index), problem, subject=item_id)


@rule(
    Topic.CONTENT,
    explanation="With `store: false`, the input refers to an item by id alone. The provider answers 404 unless an "
    "earlier request stored it.",
    remedy='Send the whole item. For reasoning, ask for "reasoning.encrypted_content" in include.',
    bad=responses(ASK, {"type": "item_reference", "id": "msg_1"}, store=False),
    good=responses(ASK, {"type": "item_reference", "id": "msg_1"}),
    evidence="Quoted error: https://github.com/vercel/ai/issues/7543",
    fixes=[_GIVES_UP_THE_ITEM],
)
def unstored_item_reference(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("store") is False:
        for index, item, item_id in _ids(view):
            if is_reference(item) or (item.get("type") == "reasoning" and not item.get("encrypted_content")):
                yield Fault(("input", index, "id"), f"store is false, so {quote(item_id)} may not be found.")


@rule(
    Topic.CONTENT,
    explanation="`previous_response_id` is not in the format of the provider's ids. Most often it is a framework's "
    "placeholder, or a template that was not filled in.",
    remedy="Send the id of an earlier response, or leave the field out.",
    bad=responses(previous_response_id="resp_{{last.id}}"),
    good=responses(previous_response_id="resp_1"),
    evidence="Quoted error: https://github.com/ProjectTech4DevAI/kaapi-backend/issues/317",
)
def previous_response_id_format(view: View, context: Context) -> Iterator[Fault]:
    value = as_text(view.body.get("previous_response_id"))
    if value and not _RESPONSE_ID.fullmatch(value):
        yield Fault(("previous_response_id",), 'the id must start with "resp" and hold only letters, digits, _ and -.')


@rule(
    Topic.CONTENT,
    explanation="Both `previous_response_id` and `conversation` are set.",
    remedy="Keep one of them.",
    bad=responses(previous_response_id="resp_1", conversation="conv_1"),
    good=responses(conversation="conv_1"),
    evidence="The OpenAI specification: https://github.com/openai/openai-openapi",
)
def previous_response_with_conversation(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("previous_response_id") is not None and view.body.get("conversation") is not None:
        yield Fault(("conversation",), "conversation cannot be used together with previous_response_id.")


def _stored_items(view: View, error: ProviderError, faults: Sequence[Fault]) -> Sequence[Fault]:
    """If one stored id is unknown, the others from its time are too. No fix can mend the id of a summary."""
    if view.api.names_a_summary(view, error.text):
        return ()
    if error.says("without its required reasoning item"):
        return [fault for fault in faults if _can_lose_its_id(view.items[int(fault.path[1])])]
    lookup_failed = error.says("not found")  # Reasoning with its ciphertext needs no look-up.
    return [
        fault
        for fault in faults
        if fault.detail in error.names
        or not (lookup_failed and view.items[int(fault.path[1])].get("encrypted_content"))
    ]


@rule(
    Topic.REFUSAL,
    blames=_stored_items,
    explanation="The provider does not know an item's id: it was never stored, has expired, belongs to another "
    "account or connection, or has lost the reasoning that came with it.",
    remedy="Send whole items without their ids.",
    bad=_GOOD,
    good=responses(ASK, function_call(), OUTPUT),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[*_MENDS_THE_ID],
)
def item_id_refused(view: View, context: Context) -> Iterator[Fault]:
    for index, _, item_id in _ids(view):
        yield Fault(("input", index, "id"), f"the provider does not take the id {quote(item_id)}.", detail=item_id)


@rule(
    Topic.REFUSAL,
    explanation="The provider no longer holds the earlier response, or never stored it. A proxy does not have the "
    "history, so no fix can help.",
    remedy="Send the whole history, without previous_response_id.",
    bad=responses(previous_response_id="resp_1"),
    good=responses(),
    evidence="Quoted error: https://github.com/agno-agi/agno/issues/9240",
)
def previous_response_not_found(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("previous_response_id"):
        yield Fault(("previous_response_id",), "the provider does not hold this response.")


def _named_call(view: View, error: ProviderError, faults: Sequence[Fault]) -> list[Fault]:
    named = re.search(r"found for function call ([\w-]{1,64})", error.text)
    answered = {step.id for step in view.steps}
    return [fault._replace(detail=named[1]) for fault in faults if named and named[1] not in answered]


@rule(
    Topic.REFUSAL,
    blames=_named_call,
    once=True,
    explanation="The conversation stored at the provider ends with a function call, and this request has no output "
    "for it.",
    remedy="Send the call's output, or continue from the response before it.",
    bad=responses(previous_response_id="resp_1"),
    good=responses(),
    evidence="Quoted error: https://github.com/openai/openai-agents-python/issues/1061",
)
def stored_call_unanswered(view: View, context: Context) -> Iterator[Fault]:
    if held := view.body.get("previous_response_id") or view.body.get("conversation"):
        yield Fault(("input",), "a call that the provider holds has no output.", subject=str(held))


@stored_call_unanswered.fix("Adds an output which says that the outcome is unknown and the tool may have run.")
def _answer_stored_call(draft: Draft, fault: Fault) -> str | None:
    if any(step.id == fault.detail for step in draft.view.steps):
        return None
    output = {"type": "function_call_output", "call_id": fault.detail, "output": UNKNOWN_OUTCOME}
    put_first(draft, output)
    return f"answered the call {quote(str(fault.detail))} with an output that says its outcome is unknown."
