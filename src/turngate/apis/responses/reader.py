"""Reads a Responses request."""

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import ASIDE, CALL, RESULT, WHOLE, Choice, Step, Tool, View

_NAMED_CALLS = frozenset({"function_call", "custom_tool_call"})
_CLIENT_CALLS = _NAMED_CALLS | {"apply_patch_call", "tool_search_call"}
_CLIENT_OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output"})
_TOOL_CARRIERS = frozenset({"additional_tools", "tool_search_output"})
_ITEMS = (
    *(None, "message", "reasoning", "item_reference", "compaction", "compaction_trigger", "configuration_update"),
    *(
        "reasoning_deadline",
        "current_time_reminder",
        "additional_tools",
        "program",
        "program_output",
        "tool_search_call",
        "tool_search_output",
    ),
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
    *(
        f"{tool}_call{end}"
        for tool in ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch")
        for end in ("", "_output")
    ),
)


def is_known(item: Json) -> bool:
    return item.get("type") in _ITEMS


def _names_an_agent(body: Json) -> bool:
    """An agent of Azure's Foundry keeps its tools on the server."""
    return as_object(body.get("agent")).get("type") == "agent_reference" or bool(as_object(body.get("agent_reference")))


def is_reference(item: Json) -> bool:
    """The `type` of an item reference is optional, so a bare id is one too."""
    kind = item.get("type")
    return kind == "item_reference" or (kind is None and item.get("role") is None and item.get("id") is not None)


def is_tool_item(item: Json) -> bool:
    """Tells whether an item, also of a type that we do not know, is a call or a result."""
    kind = as_text(item.get("type"))
    return kind.endswith(("_call", "_output")) or kind.startswith("mcp_") or item.get("call_id") is not None


def read(view: View) -> None:
    body = view.body
    view.server_state = bool(body.get("previous_response_id") or body.get("conversation"))
    view.paused = as_object(body.get("prompt_cache_options")).get("prewarm") is True
    _read_tools(view, ("tools",), body.get("tools"))
    items = body.get("input")
    if type(items) is list:
        view.read_transcript(items)
        _read_items(view)
    elif items is not None and type(items) is not str:
        view.wrong_type(("input",), items, "a string or a list")
    view.hidden_results = view.server_state
    # vLLM has its own field for earlier history.
    view.hidden_calls = view.server_state or bool(as_list(body.get("previous_input_messages")))
    view.hidden_tools = view.server_state or body.get("prompt") is not None or _names_an_agent(body)
    _read_choice(view)


def _read_items(view: View) -> None:
    steps = view.steps
    turn, after_tool_step = -1, False
    for index, item in enumerate(view.items):
        kind = item.get("type")
        if kind is None or kind == "message":
            if type(item.get("role")) is str:
                if type(item.get("content")) is not str:
                    view.structured.append(index)
            elif is_reference(item):
                view.server_state = True
            elif not view.was_unreadable(index):
                missing = "type" if kind is None and "call_id" in item else "role"
                view.wrong_type(("input", index, missing), item.get(missing), "a string")
        elif type(kind) is not str:
            view.wrong_type(("input", index, "type"), kind, "a string")
        elif kind in _CLIENT_CALLS and item.get("execution") != "server":
            turn = index if turn < 0 else turn
            _read_call(view, index, item, turn)
            after_tool_step = True
            continue
        else:
            if kind == "item_reference":
                view.server_state = True
            elif kind in _TOOL_CARRIERS:
                _read_tools(view, ("input", index, "tools"), item.get("tools"))
            elif kind == "configuration_update" and (changes := as_object(item.get("tools"))):
                view.tool_changes.append(("input", index, "tools"))
                for change in (*as_list(changes.get("replace")), *as_list(changes.get("add"))):
                    view.supply(("input", index, "tools"), as_object(change).get("definition") or change)
            step = _read_other(view, index, item, kind, index if turn < 0 else turn)
            if step is not None:
                steps.append(step)
                turn, after_tool_step = step.turn, True
                continue
        turn = -1
        if after_tool_step:
            steps.append(Step(ASIDE, index, WHOLE, item))
            after_tool_step = False

    waitless = {tool.name for tool in (*view.tools, *view.inline_tools) if tool.spec.get("async") is True}
    if waitless:
        for call in view.calls:
            call.optional = call.optional or call.name in waitless


def _read_call(view: View, index: int, item: Json, turn: int) -> None:
    call_id, name = item.get("call_id"), item.get("name")
    if type(call_id) is not str:
        call_id = view.text(("input", index, "call_id"), call_id, required=False)
    if type(name) is not str:
        name = view.text(("input", index, "name"), name) if item["type"] in _NAMED_CALLS else item["type"]
    step = Step(CALL, index, WHOLE, item, call_id, name, item.get("arguments", item.get("input")), turn)
    # A tool search is the server's own unless it says otherwise.
    hosted = item["type"] == "tool_search_call" and item.get("execution") != "client"
    step.optional, step.repeatable = hosted or item.get("async") is True, hosted
    if hosted and not call_id:
        view.unpaired.append(step)
    else:
        view.steps.append(step)
        view.calls.append(step)


def _read_other(view: View, index: int, item: Json, kind: str, turn: int) -> Step | None:
    """Reads an output, or a call for which the contract requires no result. Either may pair with another step."""
    call_id = item.get("call_id")
    if kind in _CLIENT_OUTPUTS and call_id is not None:
        if type(item.get("output")) is list:
            view.structured.append(index)
        if type(call_id) is not str:
            call_id = view.text(("input", index, "call_id"), call_id)
        return Step(RESULT, index, WHOLE, item, call_id)
    if not is_tool_item(item):
        return None
    if kind.endswith(("_output", "_response")):
        # The local shell's specification puts the id of the call in the output's `id`.
        result_id = as_text(call_id or (item.get("id") if kind == "local_shell_call_output" else None))
        step = Step(RESULT, index, WHOLE, item, result_id, optional=True, repeatable=True)
    else:
        name = as_text(item.get("name")) or kind
        step = Step(CALL, index, WHOLE, item, as_text(call_id), name, None, turn, optional=True, repeatable=True)
    if step.id:
        return step
    view.unpaired.append(step)
    return None


def _read_tools(view: View, path: Path, tools: object) -> None:
    for position, tool in enumerate(view.objects(path, tools)):
        kind = tool.get("type")
        name = tool.get("name")
        if type(name) is not str:
            name = view.text((*path, position, "name"), name, required=False)
            name = name or as_text(as_object(tool.get("function")).get("name"))
        view.tools.append(Tool((*path, position), name, tool, "parameters" if kind == "function" else None))
        if kind == "namespace" and as_list(tool.get("tools")):
            _read_tools(view, (*path, position, "tools"), tool["tools"])


def _read_choice(view: View) -> None:
    value = view.body.get("tool_choice")
    if type(value) is str:
        view.choices.append(Choice("tool_choice", value == "required", forbids=value == "none"))
    elif type(value) is not dict:
        if value is not None:
            view.wrong_type(("tool_choice",), value, "a string or an object")
    elif value.get("type") == "allowed_tools":
        entries = enumerate(view.objects(("tool_choice", "tools"), value.get("tools")))
        names = [name for at, entry in entries for name in _chosen(view, ("tool_choice", "tools", at), entry)]
        view.choices.append(Choice("tool_choice", value.get("mode") == "required", names))
    else:
        names = _chosen(view, ("tool_choice",), value)
        view.choices.append(Choice("tool_choice", bool(names), names))


def _chosen(view: View, path: Path, choice: Json) -> list[tuple[Path, str]]:
    """Hosted choices have aliases and MCP tools are remote, so only the caller's own tools can be looked up."""
    if choice.get("type") in ("function", "custom") and choice.get("name") is not None:
        return [((*path, "name"), view.text((*path, "name"), choice["name"]))]
    return []


def is_generated(item: Json) -> bool:
    """Tells whether the model made this item, and so it may need the reasoning that stands before it."""
    return item.get("role") == "assistant" or as_text(item.get("type")).endswith("_call")
