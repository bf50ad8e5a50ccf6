"""Holds provider rules on the types and fields of Responses items."""

from collections.abc import Iterator, Sequence

from turngate.apis.responses.examples import FUNCTION, OUTPUT, function_call, responses
from turngate.apis.responses.id_rules import put_first
from turngate.apis.responses.reader import is_known
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_REASONING, REPLACES_THE_PART, removes, replace_part, writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import as_list, as_object, as_text, encode, without
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote

_GOOD = responses(ASK, function_call(id="fc_1"), OUTPUT)
_THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
_SHELL = {"type": "shell_call", "call_id": "call_1", "action": {"commands": ["date"]}}
_NOT_OUTPUT = ("role", "type", "id", "name", "status", "tool_call_id", "call_id")
_FOUND = {"type": "tool_search_output", "execution": "server", "tools": [{**FUNCTION, "defer_loading": True}]}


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
    explanation="A reasoning item in the input has `status: null`, as Pydantic's `model_dump()` writes it. Refused "
    "until March 2026.",
    remedy="Leave null fields out, with exclude_none=True for instance.",
    bad=responses(ASK, {**_THOUGHT, "status": None}, function_call(id="fc_1"), OUTPUT),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-python/issues/3008",
    fixes=[removes("the field")],
)
def reasoning_status_null(view: View, context: Context) -> Iterator[Fault]:
    for index, item in view.entries_where("type", "reasoning"):
        if item.get("status", "") is None:
            yield Fault(("input", index, "status"), "this provider has refused a null status on a reasoning item.")


@rule(
    Topic.CONTENT,
    explanation="An input item lacks a required field: `summary` on a reasoning item, or `id` on a built-in tool's "
    "call.",
    remedy="Keep every field of an item when you store it.",
    bad=responses(ASK, {"type": "reasoning", "encrypted_content": "gAAAA"}, ASK),
    good=responses(ASK, {"type": "reasoning", "summary": [], "encrypted_content": "gAAAA"}, ASK),
    evidence="Quoted errors in public reports; both are required in the types of the openai SDK.",
    fixes=[writes("an empty summary"), REPLACES_THE_PART],
)
def item_field_missing(view: View, context: Context) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        kind = item.get("type")
        if kind == "reasoning" and item.get("summary") is None:
            yield Fault(("input", index, "summary"), "this reasoning item has no summary.", detail=[])
        elif kind in ("web_search_call", "file_search_call", "image_generation_call") and item.get("id") is None:
            yield Fault(("input", index), f"this {kind} has no id.")


@rule(
    Topic.CONTENT,
    explanation="A reasoning item has plain `content`, or `encrypted_content` that is not in OpenAI's format, so "
    "another provider produced it.",
    remedy="Leave other providers' reasoning out.",
    bad=responses(
        ASK, {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}, ASK
    ),
    good=responses(ASK, {"type": "reasoning", "summary": [], "encrypted_content": "gAAAA"}, ASK),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[DROPS_REASONING],
)
def reasoning_foreign(view: View, context: Context) -> Iterator[Fault]:
    for index, item in view.entries_where("type", "reasoning"):
        if item.get("content") or not "gAAAA".startswith(as_text(item.get("encrypted_content"))[:5]):
            yield Fault(("input", index), "another provider made this reasoning.")


@rule(
    Topic.CONTENT,
    explanation="An item is of a type that only OpenAI's own servers take, such as a tool search or a custom tool's "
    "call.",
    remedy="Leave such items out for this provider, or send them as function calls.",
    bad=responses(ASK, _FOUND, model="kimi-k3"),
    good=responses(model="kimi-k3"),
    evidence="Public reports, and workarounds in other projects.",
)
def item_type_unsupported(view: View, context: Context, *, refused: Sequence[str]) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        if item.get("type") in refused:
            yield Fault(("input", index), f"this provider may not take an item of type {quote(item['type'])}.")


@item_type_unsupported.fix(
    "Converts a custom tool's call and output to a function's, and rewrites other items as text.", lossy=True
)
def _translate(draft: Draft, fault: Fault) -> str | None:
    item = without(draft.at(fault.path), "id")
    if item["type"] == "custom_tool_call":
        arguments = encode({"input": item.get("input")}).decode()
        draft.set(fault.path, {**without(item, "input"), "type": "function_call", "arguments": arguments})
    elif item["type"] == "custom_tool_call_output":
        draft.set(fault.path, {**item, "type": "function_call_output"})
    else:
        return replace_part(draft, fault)
    return "sent this as a function's call or output."


@rule(
    Topic.CONTENT,
    explanation="An input message has `tool_calls` or the role `tool`: it is in the form of Chat Completions.",
    remedy="Send calls as function_call items, and results as function_call_output items.",
    bad=responses(ASK, say("assistant", "", tool_calls=[{"id": "call_1"}])),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-python/issues/2677",
)
def chat_shaped_message(view: View, context: Context) -> Iterator[Fault]:
    if "tool_calls" not in view.item_keys and "tool" not in view.column("role"):
        return
    for index, item in enumerate(view.items):
        if item.get("tool_calls"):
            yield Fault(
                ("input", index, "tool_calls"), "the Responses API has no tool_calls field.", mild=not is_known(item)
            )
        elif item.get("role") == "tool" and item.get("type") in (None, "message"):
            yield Fault(("input", index, "role"), 'the Responses API has no role "tool".')


def _retyped(content: object, kind: str) -> object:
    """Converts Chat's text parts into parts of this kind."""
    if type(content) is not list:
        return content
    return [{**part, "type": kind} if as_object(part).get("type") == "text" else part for part in content]


def _rewrite_as_output(draft: Draft, path: Path) -> str | None:
    message = draft.at(path)
    call_id, content = message.get("tool_call_id"), message.get("content")
    if not as_text(call_id):
        return None
    if content in (None, "", []) and any(without(message, *_NOT_OUTPUT).values()):
        return None  # The tool's output may be under another name, and would be lost.
    if type(content) not in (str, list):
        content = "" if content is None else encode(content).decode()
    draft.set(path, {"type": "function_call_output", "call_id": call_id, "output": _retyped(content, "input_text")})
    return "rewrote this as an output."


@chat_shaped_message.fix("Rewrites the message as calls, or as an output.", order=0)
def _rewrite_as_items(draft: Draft, fault: Fault) -> str | None:
    path, item = fault.path[:2], draft.at(fault.path[:2])
    if fault.path[2] == "role":
        return _rewrite_as_output(draft, path)
    calls = list(map(as_object, as_list(item["tool_calls"])))
    if item.get("role") != "assistant" or not calls or not all(as_object(call.get("function")) for call in calls):
        return None
    if item.get("content"):
        draft.set(path, {**without(item, "tool_calls"), "content": _retyped(item["content"], "output_text")})
    else:
        draft.remove(path)
    made = ({**call["function"], "type": "function_call", "call_id": call.get("id")} for call in calls)
    draft.insert(("input", int(path[1]) + 1), *made)
    return "rewrote these calls as items."


@rule(
    Topic.CONTENT,
    explanation="A text part has the type of another role or API: `input_text` from the assistant. `output_text` "
    "from anyone else, and Chat's `text`, are warnings.",
    remedy='Use "output_text" for the assistant and "input_text" for all others, or plain string content.',
    bad=responses(ASK, say("assistant", [{"type": "input_text", "text": "Yes."}]), ASK),
    good=responses(ASK, say("assistant", "Yes."), ASK),
    evidence="Quoted error: https://github.com/jeremychone/rust-genai/pull/119",
)
def content_part_role_mismatch(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.all_parts():
        by_assistant, kind = view.items[int(path[1])].get("role") == "assistant", part.get("type")
        fitting = "output_text" if by_assistant else "input_text"
        if kind != fitting and kind in ("input_text", "output_text", "text"):
            problem = f'this part has the type "{kind}", where "{fitting}" belongs.'
            yield Fault((*path, "type"), problem, mild=kind != "input_text", detail=fitting)


@content_part_role_mismatch.fix("Writes the type that fits the role.")
def _retype_part(draft: Draft, fault: Fault) -> str:
    output_only = ("annotations", "logprobs") if fault.detail == "input_text" else ()
    draft.set(fault.path[:-1], {**without(draft.at(fault.path[:-1]), *output_only), "type": fault.detail})
    return "wrote the type that fits the role."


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


@rule(
    Topic.CONTENT,
    explanation="An assistant message has no `type`, or has a plain string as its content. OpenAI accepts that short "
    "form, and llama.cpp does not.",
    remedy='Add "type": "message", and send the content as a list of output_text parts.',
    bad=responses(ASK, say("assistant", "Yes."), ASK),
    good=responses(ASK, say("assistant", [{"type": "output_text", "text": "Yes."}], type="message"), ASK),
    evidence="Quoted errors from llama.cpp in public reports.",
    fixes=[writes("the message in full")],
)
def item_type_missing(view: View, context: Context) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        kind, content = item.get("type"), item.get("content")
        if item.get("role") == "assistant" and (kind is None or (kind == "message" and type(content) is str)):
            parts = [view.api.text_part(content, by_assistant=True)] if type(content) is str else content
            whole = {**item, "type": "message", "content": parts}
            yield Fault(("input", index), "this message is in the short form.", detail=whole)


@rule(
    Topic.REFUSAL,
    explanation="The provider does not accept `instructions` in this request. xAI refuses them together with "
    "`previous_response_id`.",
    remedy="Send them as a system message.",
    bad=responses(instructions="Be brief."),
    good=responses(),
    evidence="A quoted error from xAI in a public report.",
)
def instructions_refused(view: View, context: Context) -> Iterator[Fault]:
    if as_text(view.body.get("instructions")):
        yield Fault(("instructions",), "the provider does not take instructions here.")


@instructions_refused.fix("Moves them into the input, as a system message.")
def _instruct_in_input(draft: Draft, fault: Fault) -> str | None:
    draft.remove(fault.path)
    put_first(draft, draft.view.api.message("system", draft.at(fault.path)))
    return "moved the instructions into the input."
