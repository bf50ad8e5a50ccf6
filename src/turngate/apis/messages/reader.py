"""Reads an Anthropic Messages request. The provider merges consecutive messages of one role into one turn."""

from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import ASIDE, BREAK, CALL, RESULT, WHOLE, Choice, Step, Tool, View
from turngate.model.text import quote

_BLOCKS = (
    *(None, "text", "image", "document", "search_result", "thinking", "redacted_thinking", "container_upload"),
    *("tool_use", "tool_result", "server_tool_use", "mcp_tool_use", "mcp_tool_result", "mcp_tool_listing"),
    *("web_search_tool_result", "web_fetch_tool_result", "advisor_tool_result", "tool_search_tool_result"),
    *("code_execution_tool_result", "bash_code_execution_tool_result", "text_editor_code_execution_tool_result"),
    *("compaction", "tool_addition", "tool_removal", "fallback"),
)


def is_known(message: Json) -> bool:
    kinds = (as_object(block).get("type") for block in as_list(message.get("content")))
    return message.get("role") in ("user", "assistant", "system") and all(kind in _BLOCKS for kind in kinds)


def superseded(view: View, steps: list[Step]) -> list[Step]:
    """Returns the steps that come before their turn's last `fallback` block."""
    if "to" not in view.inner_keys:
        return []
    boundary: dict[int, tuple[int, int]] = {}  # This maps each entry to the last such block of its turn.
    last = (-1, -1)
    for index, message in reversed(list(enumerate(view.items))):
        slots = [
            slot
            for slot, block in enumerate(as_list(message.get("content")))
            if as_object(block).get("type") == "fallback"
        ]
        last = max([last, *((index, slot) for slot in slots)]) if message.get("role") == "assistant" else (-1, -1)
        boundary[index] = last
    return [step for step in steps if (step.index, step.slot) < boundary[step.index]]


def _read_pauses(view: View) -> None:
    """A turn that a fallback model took over keeps its skipped calls, also once `resumption` is off again."""
    for call in superseded(view, [*view.calls, *view.unpaired]):
        call.optional = True
    resumption = as_object(view.body.get("resumption"))
    resumes = resumption.get("type") == "enabled" and bool(resumption.get("token"))
    view.paused = resumes or type(view.body.get("compaction")) is dict
    if resumes:
        last_turn = len(view.items)
        while last_turn and view.items[last_turn - 1].get("role") == "assistant":
            last_turn -= 1
        for call in view.calls:
            call.optional = call.optional or call.index >= last_turn


def declares_wait_tool(view: View) -> bool:
    return any(as_text(tool.spec.get("type")).startswith("wait_") for tool in (*view.tools, *view.inline_tools))


def is_directive(message: Json) -> bool:
    """Tells whether this is a system message that only changes `output_config`. Such a message may be anywhere."""
    return message.get("role") == "system" and not message.get("content") and message.get("output_config") is not None


def read(view: View) -> None:
    body = view.body
    if body.get("messages") is None:
        view.wrong_type(("messages",), None, "a list")
    view.read_transcript(body.get("messages"))
    for position, tool in enumerate(view.objects(("tools",), body.get("tools"))):
        own = tool.get("type") in (None, "custom")
        name = view.text(("tools", position, "name"), tool.get("name"), required=own and bool(tool))
        view.tools.append(Tool(("tools", position), name, tool, "input_schema" if own else None))
    view.server_state = as_object(body.get("thread")).get("type") == "continue"
    view.hidden_tools = view.server_state or bool(body.get("mcp_servers"))
    _read_messages(view)
    view.hidden_calls = view.server_state or declares_wait_tool(view)
    _read_pauses(view)
    _read_choice(view)


def _read_messages(view: View) -> None:
    steps = view.steps
    previous_role, turn = None, -1
    for index, message in enumerate(view.items):
        role, content = message.get("role"), message.get("content")
        if type(role) is not str:
            if not view.was_unreadable(index):
                view.wrong_type(("messages", index, "role"), role, "a string")
            continue
        if role != previous_role:
            if role == "system" and is_directive(message):
                continue
            if role != "user" and steps and steps[-1].kind != BREAK:
                steps.append(Step(BREAK, index, WHOLE, message))
            previous_role, turn = role, index
        if type(content) is list:
            view.structured.append(index)
            _read_blocks(view, index, role, content, turn)
        elif type(content) is not str:
            if content is not None or role == "user":
                view.wrong_type(("messages", index, "content"), content, "a string or a list")
        elif role == "user" and steps and steps[-1].kind in (CALL, RESULT):
            steps.append(Step(ASIDE, index, WHOLE, message))


def _read_blocks(view: View, index: int, role: str, blocks: list[Json], turn: int) -> None:
    steps = view.steps
    for slot, block in enumerate(blocks):
        if type(block) is not dict:
            view.wrong_type(("messages", index, "content", slot), block, "an object")
            continue
        view.inner_keys.update(block)
        kind = block.get("type")
        if kind == "tool_use":
            call_id, name = block.get("id"), block.get("name")
            if type(call_id) is not str or type(name) is not str:
                call_id = view.text(("messages", index, "content", slot, "id"), call_id, required=False)
                name = view.text(("messages", index, "content", slot, "name"), name)
            step = Step(CALL, index, slot, block, call_id, name, block.get("input"), turn)
            view.calls.append(step)
            if role != "assistant":
                _misplace(view, step, role, "assistant")
            steps.append(step)
        elif kind == "tool_result":
            result_id = block.get("tool_use_id")
            if type(result_id) is not str:
                result_id = view.text(("messages", index, "content", slot, "tool_use_id"), result_id, required=False)
            step = Step(RESULT, index, slot, block, result_id)
            step.repeatable = block.get("status") == "running"
            if role != "user":
                _misplace(view, step, role, "user")
            steps.append(step)
        else:
            if kind != "text":
                _read_rare_block(view, index, slot, block)
            if role == "user" and steps and steps[-1].kind in (CALL, RESULT):
                steps.append(Step(ASIDE, index, slot, block))


def _read_rare_block(view: View, index: int, slot: int, block: Json) -> None:
    kind = view.text(("messages", index, "content", slot, "type"), block.get("type"), required=False)
    if kind in ("tool_addition", "tool_removal"):
        view.tool_changes.append(("messages", index, "content", slot))
    if kind.endswith("_tool_use"):
        view.unpaired.append(Step(CALL, index, slot, block, as_text(block.get("id")), as_text(block.get("name"))))
    elif kind.endswith("_tool_result"):
        view.unpaired.append(Step(RESULT, index, slot, block, as_text(block.get("tool_use_id"))))
    elif kind == "tool_addition":
        view.hidden_tools = True
        view.supply(("messages", index, "content", slot), as_object(block.get("tool")).get("definition"))
    elif kind == "compaction":
        for change in map(as_object, as_list(block.get("tool_changes"))):
            if change.get("type") == "tool_addition":
                tool = as_object(change.get("tool"))
                view.supply(("messages", index, "content", slot), tool.get("definition") or tool)


def _misplace(view: View, step: Step, role: str, right_role: str) -> None:
    step.optional = True
    problem = f"a message with the role {quote(role)} has a {step.raw['type']} block."
    view.misplaced.append(Fault(view.path(step), problem, f'Put the block in a message with the role "{right_role}".'))


def _read_choice(view: View) -> None:
    value = view.body.get("tool_choice")
    if type(value) is dict:
        kind, path = value.get("type"), ("tool_choice", "name")
        choice = Choice("tool_choice", kind in ("any", "tool"), forbids=kind == "none")
        if kind == "tool":
            choice.names.append((path, view.text(path, value.get("name"))))
        view.choices.append(choice)
    elif value is not None:
        view.wrong_type(("tool_choice",), value, "an object")
