"""Provider rules on the input items and the server-side state of a Responses request."""

import re
from collections.abc import Iterator

from turngate.apis.responses.examples import FUNCTION, OUTPUT, function_call, responses
from turngate.apis.responses.reader import is_known, is_reference
from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Json
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View

_GOOD = responses(ASK, function_call(id="fc_1"), OUTPUT)


_THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


_SHELL = {"type": "shell_call", "call_id": "call_1", "action": {"commands": ["date"]}}


_FOUND = {"type": "tool_search_output", "execution": "server", "tools": [{**FUNCTION, "defer_loading": True}]}


_ID_PREFIXES = {"function_call": "fc", "message": "msg", "reasoning": "rs"}
_RESPONSE_ID = re.compile(r"resp[A-Za-z0-9_-]*")


def _ids(view: View) -> Iterator[tuple[int, Json, str]]:
    if "id" in view.item_keys:
        for index, item in enumerate(view.items):
            if type(item.get("id")) is str:
                yield index, item, item["id"]


@rule(
    Topic.CONTENT,
    ending=True,
    explanation="A computer, shell or program call has no output. It may still be running, and no refusal is on "
    "record, so this is a warning.",
    remedy="Add its output, or remove the call.",
    bad=responses(ASK, _SHELL, ASK),
    good=responses(ASK, _SHELL, {"type": "shell_call_output", "call_id": "call_1", "output": []}),
    evidence="Inferred from https://github.com/openai/openai-agents-python",
)
def other_call_without_output(view: View, context: Context) -> Iterator[Fault]:
    for call in context.pairing.pending:
        if not view.server_state and call.raw["type"] in ("computer_call", "shell_call", "local_shell_call", "program"):
            yield Fault(view.path(call), f"the {call.raw['type']} {quote(call.id)} has no output.", subject=call.id)


@rule(
    Topic.CONTENT,
    explanation="An item's `id` lacks the prefix of its type: `fc`, `msg` or `rs`. Most often a `call_id` was copied "
    "into it, or the item came from another provider.",
    remedy="Leave the id out, or send the one that the provider gave.",
    bad=responses(ASK, function_call(id="call_1"), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/nodetool-ai/nodetool/pull/4252",
)
def item_id_prefix(view: View, context: Context) -> Iterator[Fault]:
    for index, item, item_id in _ids(view):
        kind = as_text(item.get("type")) or ("message" if item.get("role") else "")
        prefix = _ID_PREFIXES.get(kind, "")
        if not item_id.startswith(prefix):
            yield Fault(("input", index, "id"), f'the id {quote(item_id)} of a {kind} must start with "{prefix}".')


@rule(
    Topic.CONTENT,
    explanation="An item's `id` is over 64 characters long, as some gateways' ids are.",
    remedy="Leave the id out.",
    bad=responses(ASK, function_call(id="fc_" + "1" * 62), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openclaw/openclaw/pull/43315",
)
def item_id_length(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    for index, _, item_id in _ids(view):
        if len(item_id) > limit:
            problem = f"the id has {len(item_id)} characters, and this provider takes {limit}."
            yield Fault(("input", index, "id"), problem, mild=not is_known(view.items[index]))


@rule(
    Topic.CONTENT,
    echo=True,
    explanation="Two input items have the same `id`.",
    remedy="Send each item once.",
    bad=responses(ASK, _THOUGHT, _THOUGHT, function_call(id="fc_1"), OUTPUT),
    good=responses(ASK, _THOUGHT, function_call(id="fc_1"), OUTPUT),
    evidence="Quoted error: https://github.com/MacPaw/OpenAI/issues/432",
)
def duplicate_item_id(view: View, context: Context) -> Iterator[Fault]:
    seen: dict[str, int] = {}
    for index, _, item_id in _ids(view):
        first = seen.setdefault(item_id, index)
        if first != index:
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
)
def unstored_item_reference(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("store") is False:
        for index, item, item_id in _ids(view):
            if is_reference(item) or (item.get("type") == "reasoning" and not item.get("encrypted_content")):
                yield Fault(("input", index, "id"), f"store is false, so {quote(item_id)} may not be found.")


@rule(
    Topic.CONTENT,
    explanation="A replayed reasoning item has `status: null`, as a model dump gives it. Refused until March 2026.",
    remedy="Leave null fields out, with exclude_none=True for instance.",
    bad=responses(ASK, {**_THOUGHT, "status": None}, function_call(id="fc_1"), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-python/issues/3008",
)
def reasoning_status_null(view: View, context: Context) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        if item.get("type") == "reasoning" and item.get("status", "") is None:
            yield Fault(("input", index, "status"), "this provider has refused a null status on a reasoning item.")


@rule(
    Topic.CONTENT,
    explanation="`previous_response_id` is none of the provider's ids: a framework's own marker, or a template that "
    "was not filled in.",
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


@rule(
    Topic.CONTENT,
    explanation="An input message has `tool_calls` or the role `tool`: it is in the form of Chat Completions.",
    remedy="Send calls as function_call items, and results as function_call_output items.",
    bad=responses(ASK, say("assistant", "", tool_calls=[{"id": "call_1"}])),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-python/issues/2677",
)
def chat_shaped_message(view: View, context: Context) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        if item.get("tool_calls"):
            yield Fault(
                ("input", index, "tool_calls"), "the Responses API has no tool_calls field.", mild=not is_known(item)
            )
        elif item.get("role") == "tool" and item.get("type") in (None, "message"):
            yield Fault(("input", index, "role"), 'the Responses API has no role "tool".')


@rule(
    Topic.CONTENT,
    explanation="An assistant message has an `input_text` part.",
    remedy='Use the type "output_text", or plain string content.',
    bad=responses(ASK, say("assistant", [{"type": "input_text", "text": "Yes."}]), ASK),
    good=responses(ASK, say("assistant", "Yes."), ASK),
    evidence="Quoted error: https://github.com/jeremychone/rust-genai/pull/119",
)
def content_part_role_mismatch(view: View, context: Context) -> Iterator[Fault]:
    for index in view.structured:
        if view.items[index]["role"] == "assistant":
            for slot, part in enumerate(as_list(view.items[index].get("content"))):
                if as_object(part).get("type") == "input_text":
                    yield Fault(("input", index, "content", slot, "type"), "an assistant message has input_text.")


@rule(
    Topic.CONTENT,
    explanation="A replayed call has no `namespace`, though its tool was loaded by the provider's tool search.",
    remedy="Keep the namespace field when you store the call.",
    bad=responses(ASK, _FOUND, function_call(), OUTPUT),
    good=responses(ASK, _FOUND, function_call(namespace="get_weather"), OUTPUT),
    evidence="Quoted error: https://github.com/dust-tt/dust/pull/31323",
)
def call_missing_namespace(view: View, context: Context) -> Iterator[Fault]:
    loaded = {
        tool.name
        for tool in view.tools
        if tool.path[0] == "input" and view.items[int(tool.path[1])].get("execution") == "server"
    }
    if loaded:
        loaded -= {tool.name for tool in view.tools if len(tool.path) == 2 and not tool.spec.get("defer_loading")}
        for call in view.calls:
            if call.name in loaded and call.raw.get("namespace") is None:
                yield Fault(view.path(call, "namespace"), f"the call to {quote(call.name)} has lost its namespace.")
