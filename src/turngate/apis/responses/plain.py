"""Holds the rewrites of the plain steps that apply only to the Responses API."""

from collections.abc import Collection, Iterator, Sequence

from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import has_stray_words, readable, writes
from turngate.model.edits.rewrites import declare, foreign_fields, several_system_texts, text_as_parts
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, encode, without
from turngate.model.request.view import RESULT, View
from turngate.model.rule import Borrowed, Change, Context, Fix, Rewrites, one_by_one, rewrite

_FIELDS = {
    "message": ("type", "role", "content", "phase"),
    "function_call": ("type", "call_id", "name", "arguments", "namespace", "caller", "async"),
    "function_call_output": ("type", "call_id", "output", "caller"),
}
_ARGUMENTS = ("input", "arguments", "action", "actions", "operation", "code")
_BOOKKEEPING = ("type", "id", "call_id", "status", "execution", "name", "namespace")


def _holders(view: View) -> Iterator[tuple[Path, Json, Collection[str]]]:
    """OpenAI ties a reasoning item to the id of the item after it, so that one keeps its id."""
    for index, item in enumerate(view.items):
        known = _FIELDS.get(as_text(item.get("type")), ())
        is_mislaid = "output" in known and not item.get("output") and has_stray_words(item, "output")
        if known and (item.get("content") or item.get("call_id")) and not is_mislaid:
            follows_reasoning = index > 0 and view.items[index - 1].get("type") == "reasoning"
            yield ("input", index), item, (*known, "id") if follows_reasoning else known
    for path, part in view.all_parts():
        if part.get("type") in ("input_text", "output_text") and part.get("text"):
            yield path, part, ("type", "text", *(("annotations",) if part.get("annotations") else ()))


def _move_tools(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    declare(draft, [tool for fault in faults for tool in as_list(draft.at((*fault.path, "tools")))])
    for fault in faults:
        if draft.at((*fault.path, "type")) == "additional_tools":
            draft.remove(fault.path)
        yield fault.path, "declared these in `tools`."


@rewrite("Declare every tool in `tools`.", Fix("Moves the tools.", _move_tools))
def tools_in_the_input(view: View, context: Context) -> Iterator[Fault]:
    """The output of a tool search stays, as the answer to its call."""
    loaded = {tool.name for tool in view.tools if tool.path[0] == "tools" and not tool.spec.get("defer_loading")}
    unloaded = {
        tool.path[1]
        for tool in view.tools
        if tool.path[0] == "input" and len(tool.path) == 4 and tool.name not in loaded
    }
    for index, item in enumerate(view.items):
        if item.get("type") == "additional_tools" or index in unloaded:
            yield Fault(("input", index), "this item declares tools.")


def _set_effort(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    effort = dict(as_object(draft.at(("reasoning",))))
    for fault in faults:
        effort |= as_object(draft.at((*fault.path, "reasoning")))
        draft.set(("reasoning",), effort)
        draft.remove(fault.path)
        yield fault.path, "moved this to the option `reasoning`."


@rewrite("Set the effort in the option `reasoning`.", Fix("Moves the setting.", _set_effort))
def effort_in_the_input(view: View, context: Context) -> Iterator[Fault]:
    for index, item in view.entries_where("type", "configuration_update"):
        if item.keys() <= {"type", "id", "reasoning"}:
            yield Fault(("input", index), "this item changes the effort.")


@rewrite('Write "type": "message" on every message.', writes("the type `message`"))
def untyped_message(view: View, context: Context) -> Iterator[Fault]:
    for index, item in enumerate(view.items):
        if item.get("type") is None and "role" in item:
            yield Fault(("input", index, "type"), "this message has no type.", detail="message")


@rewrite("Send the input as a list of messages.", writes("the text as a user message"))
def input_as_text(view: View, context: Context) -> Iterator[Fault]:
    if type(view.body.get("input")) is str:
        yield Fault(("input",), "the input is a string.", detail=view.api.listed(view.body)["input"])


@rewrite("Send each output as a string.", writes("the output as JSON text"))
def output_not_text(view: View, context: Context) -> Iterator[Fault]:
    for step in view.steps:
        output = step.raw.get("output") if step.kind == RESULT and not step.optional else ""
        if output is not None and type(output) not in (str, list):
            yield Fault(
                view.path(step, "output"), "this output is neither text nor parts.", detail=encode(output).decode()
            )


def _bring_forward(draft: Draft, fault: Fault) -> str:
    own, others, last_output = fault.detail
    draft.insert(("input", fault.related[0]), *(draft.view.items[index] for index in own))
    draft.insert(("input", last_output + 1), *(draft.view.items[index] for index in others))
    for index in (*own, *others):
        draft.remove_entry(index)
    return "moved the messages that stood between these calls and their outputs."


@rewrite("Send the outputs directly after their calls.", Fix("Moves the messages.", one_by_one(_bring_forward)))
def message_before_output(view: View, context: Context) -> Iterator[Fault]:
    """The assistant's words go before its calls, and anyone else's after the outputs."""
    # Each span runs from the first call to the last output of calls that are open together.
    spans: list[list[int]] = []
    for call, output in sorted(context.pairing.answers, key=lambda answer: answer[0].index):
        if call.optional:
            continue
        if spans and call.index < spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], output.index)
        else:
            spans.append([call.index, output.index])
    for first, last in spans:
        if between := [index for index in range(first, last) if "role" in view.items[index]]:
            own = [index for index in between if view.items[index]["role"] == "assistant"]
            others = [index for index in between if view.items[index]["role"] != "assistant"]
            problem = "this message stands between a call and its output."
            yield Fault(("input", between[0]), problem, related=(first,), detail=(own, others, last))


def _as_function(draft: Draft, fault: Fault) -> str:
    call, output = fault.detail
    asked = {key: call.raw[key] for key in _ARGUMENTS if key in call.raw}
    name = as_text(call.raw.get("name")) or call.raw["type"].removesuffix("_call")
    arguments = encode(asked.get("arguments", asked) if len(asked) == 1 else asked).decode()
    said = output.raw.get("output")
    if output.optional and type(said) is not str:
        said = encode(readable(without(output.raw, *_BOOKKEEPING))).decode()
    failed = {"status": "failed"} if draft.view.api.display.outcome(output).failed else {}
    draft.set(fault.path, {"type": "function_call", "call_id": call.id, "name": name, "arguments": arguments})
    draft.set(draft.view.path(output), {"type": "function_call_output", "call_id": call.id, "output": said, **failed})
    return "wrote this call and its output as a function's."


AS_FUNCTION = Fix("Writes the call and its output as a function's.", one_by_one(_as_function), lossy=True)


@rewrite("Store such calls as function calls for this provider.", AS_FUNCTION)
def other_call(view: View, context: Context) -> Iterator[Fault]:
    for call, output in context.pairing.answers:
        if call.raw["type"] != "function_call":
            yield Fault(view.path(call), "only some providers take this kind of call back.", detail=(call, output))


REWRITES: Rewrites = {
    "spelling": (
        *map(Borrowed, ("chat_shaped_message", "chat_shaped_tool")),
        *(tools_in_the_input, effort_in_the_input, untyped_message, output_not_text),
        *map(Borrowed, ("content_part_role_mismatch", "item_field_missing", "arguments_not_string", "null_field")),
        Borrowed("arguments_not_json", {"refuses_empty": True, "wants_object": True}),
        Borrowed("tool_call_id_nine_alnum"),
        Borrowed("role_unsupported", {"refused": ["developer"]}),
        foreign_fields(_holders),
        text_as_parts,
    ),
    "full spelling": (input_as_text, Borrowed("item_type_missing")),
    "order": (several_system_texts, Borrowed("system_not_first"), message_before_output),
    "history": (other_call,),
}
