"""Holds the rewrites of the plain steps that apply only to Chat Completions."""

from collections.abc import Collection, Iterator, Sequence

from turngate.apis.chat.field_rules import REASONING_FIELDS
from turngate.apis.chat.message_rules import content_beside_calls
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import removes, writes
from turngate.model.edits.rewrites import declare, foreign_fields, several_system_texts, text_as_parts
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, encode, value_at, without
from turngate.model.reply.outputs import parsed_arguments
from turngate.model.request import call_ids
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import CALL, RESULT, View
from turngate.model.rule import Borrowed, Change, Context, Fix, Rewrites, rewrite

# Reasoning is left to `plain_history`, and what some servers read as content stays.
_OF_A_MESSAGE = frozenset(
    (
        *("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "audio", "images"),
        *("prefix", "partial", "tools", "provider_specific_fields", *REASONING_FIELDS),
    )
)
_OF_A_RESULT = _OF_A_MESSAGE - {"name"}
_OF_A_CALL = ("id", "type", "function", "custom", "extra_content", "thought_signature", "provider_specific_fields")


def _holders(view: View) -> Iterator[tuple[Path, Json, Collection[str]]]:
    for index, message in enumerate(view.items):
        if message.get("content") or message.get("role") == "assistant":  # Otherwise its words may be in any field.
            yield ("messages", index), message, _OF_A_RESULT if message.get("role") == "tool" else _OF_A_MESSAGE
    for path, part in view.all_parts():
        if part.get("type") in ("text", "image_url") and part.get(part["type"]):
            yield path, part, ("type", part["type"])
    for call in view.calls:
        if "function" in call.raw:
            yield view.path(call), call.raw, _OF_A_CALL
            yield view.path(call, "function"), as_object(call.raw["function"]), ("name", "arguments")


def _move_tools(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    declare(draft, [tool for fault in faults for tool in draft.at(fault.path)])
    for fault in faults:
        draft.remove(fault.path if draft.at((*fault.path[:2], "content")) else fault.path[:2])
        yield fault.path, "moved these to `tools`."


@rewrite("Declare every tool in `tools`.", Fix("Moves the tools.", _move_tools))
def tools_in_a_message(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items):
        if message.get("role") in INSTRUCTING and as_list(message.get("tools")):
            yield Fault(("messages", index, "tools"), "this message declares tools.")


@rewrite('Write "type": "function" on every function.', writes("the type `function`"))
def untyped_tool(view: View, context: Context) -> Iterator[Fault]:
    for tool in view.tools:
        if tool.path[-1] == "function" and value_at(view.body, (*tool.entry, "type")) is None:
            yield Fault((*tool.entry, "type"), "this tool has no type.", detail="function")


@rewrite("Leave the content out of a message that has only calls.", removes("the empty list"))
def empty_list_beside_calls(view: View, context: Context) -> Iterator[Fault]:
    for path in content_beside_calls(view, []):
        yield Fault(path, "the content beside these calls is an empty list.")


@rewrite("Send an empty string as the content beside calls.", writes("an empty string"))
def no_content_beside_calls(view: View, context: Context) -> Iterator[Fault]:
    for path in content_beside_calls(view, None):
        yield Fault(path, "this message has calls and no content.", detail="")


@rewrite("Send each result as a JSON object.", writes("the result under the key `output`"))
def result_not_json(view: View, context: Context) -> Iterator[Fault]:
    """Gateways to Gemini parse a result, since that API takes only an object."""
    for step in view.steps:
        if (
            step.kind == RESULT
            and type(said := step.raw.get("content")) is str
            and type(parsed_arguments(said)) is not dict
        ):
            yield Fault(
                view.path(step, "content"), "this result is no JSON object.", detail=encode({"output": said}).decode()
            )


@rewrite("Leave reasoning out of the history for this model.", removes("the reasoning", lossy=True))
def reasoning_field(view: View, context: Context) -> Iterator[Fault]:
    for index, message in enumerate(view.items):
        for key in REASONING_FIELDS if message.get("role") == "assistant" else ():
            if key in message:
                yield Fault(("messages", index, key), "this is the reasoning of an earlier reply.")


@rewrite(
    "Store a custom tool's call as a function's for this provider.", writes("the call as a function's", lossy=True)
)
def custom_call(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if "custom" in call.raw:
            function = {"name": call.name, "arguments": encode({"input": call.arguments}).decode()}
            made = {"id": call.id, "type": "function", "function": function}
            yield Fault(view.path(call), "this is a custom tool's call.", detail=made)


def _renew_calls(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    for fault in faults:
        asked, answer = draft.at(fault.path[:2]), fault.detail
        call = {
            "id": call_ids.plain_id(f"function {answer.index}"),
            "type": "function",
            "function": asked["function_call"],
        }
        draft.set(fault.path[:2], {**without(asked, "function_call"), "tool_calls": [call]})
        draft.set(
            ("messages", answer.index), {**without(answer.raw, "name"), "role": "tool", "tool_call_id": call["id"]}
        )
        yield fault.path, "wrote this as a tool's call and result."


@rewrite("Store calls under tool_calls, and results with the role tool.", Fix("Renews them.", _renew_calls, lossy=True))
def legacy_call(view: View, context: Context) -> Iterator[Fault]:
    for call, answer in zip(view.unpaired, view.unpaired[1:], strict=False):
        if (call.kind, answer.kind, answer.index) == (CALL, RESULT, call.index + 1) and not call.raw.get("tool_calls"):
            yield Fault(view.path(call, "function_call"), "this call is in the legacy form.", detail=answer)


REWRITES: Rewrites = {
    "spelling": (
        *(tools_in_a_message, untyped_tool, empty_list_beside_calls),
        *map(Borrowed, ("content_wrong_type", "content_part_missing_type", "empty_tool_calls", "assistant_empty")),
        *map(Borrowed, ("empty_text_block", "empty_text_beside_calls", "call_type_missing", "arguments_not_string")),
        Borrowed("arguments_not_json", {"refuses_empty": True, "wants_object": True}),
        Borrowed("tool_call_id_nine_alnum"),
        Borrowed("role_unsupported", {"refused": ["developer"]}),
        foreign_fields(_holders),
        *map(Borrowed, ("content_null", "message_name_pattern", "prefix_not_last", "null_field", "empty_tools")),
        *map(Borrowed, ("parallel_tool_calls_without_tools", "stream_options_without_stream")),
        text_as_parts,
    ),
    "new limit name": (Borrowed("max_tokens_unsupported"),),
    "full spelling": (no_content_beside_calls,),
    "reasoning field": (Borrowed("reasoning_content_missing", {"thinks_by_default": True}),),
    "JSON results": (result_not_json,),
    "order": (several_system_texts, Borrowed("system_not_first")),
    "history": (reasoning_field, custom_call, legacy_call),
    "signatures": (Borrowed("thought_signature_missing"),),
}
