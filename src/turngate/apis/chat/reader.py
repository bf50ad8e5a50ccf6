"""Reads a Chat Completions request."""

from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import BREAK, CALL, RESULT, WHOLE, Choice, Step, Tool, View
from turngate.model.text import quote

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_PARTS = (None, "text", "image_url", "input_audio", "file", "refusal")


def is_known(message: Json) -> bool:
    parts = as_list(message.get("content"))
    return message.get("role") in _ROLES and all(as_object(part).get("type") in _PARTS for part in parts)


def read(view: View) -> None:
    if view.body.get("messages") is None:
        view.wrong_type(("messages",), None, "a list")
    view.read_transcript(view.body.get("messages"))
    _read_messages(view)
    _read_tools(view)
    _read_choices(view)


def _read_messages(view: View) -> None:
    """This runs on every message of every request, so it builds a path only for a fault."""
    steps, after_tool_step = view.steps, False
    has_rare_fields = not view.item_keys.isdisjoint(("function_call", "tools"))
    for index, message in enumerate(view.items):
        role, calls, result_id = message.get("role"), message.get("tool_calls"), message.get("tool_call_id")
        content = message.get("content")
        if type(content) is not str and (content is not None or not calls):
            view.structured.append(index)
        if role == "tool":
            if type(result_id) is not str:
                result_id = view.text(("messages", index, "tool_call_id"), result_id, required=False)
            steps.append(Step(RESULT, index, WHOLE, message, result_id))
            after_tool_step = True
        else:
            if type(role) is not str and not view.was_unreadable(index):
                view.wrong_type(("messages", index, "role"), role, "a string")
            if result_id and role != "function":
                _misplace(view, index, "tool_call_id", 'Give it the role "tool", or remove the field.')
                steps.append(Step(RESULT, index, WHOLE, message, as_text(result_id), optional=True))
                after_tool_step = True
            elif after_tool_step and not calls:
                steps.append(Step(BREAK, index, WHOLE, message))
                after_tool_step = False
        if has_rare_fields or role == "function":
            _read_rare_fields(view, index, message)
        if calls is not None and _read_calls(view, index, calls, role == "assistant"):
            after_tool_step = True


def _read_rare_fields(view: View, index: int, message: Json) -> None:
    """Reads the legacy function protocol, and the tools that some servers accept on a system message."""
    role = message.get("role")
    if role in ("system", "developer", "root"):
        for tool in as_list(message.get("tools")):
            view.supply(("messages", index, "tools"), tool)
    if role == "function":
        view.unpaired.append(Step(RESULT, index, WHOLE, message, name=as_text(message.get("name"))))
    if message.get("function_call"):
        name = as_text(as_object(message["function_call"]).get("name"))
        view.unpaired.append(Step(CALL, index, WHOLE, message, name=name))
        if role != "assistant":
            _misplace(view, index, "function_call", None)


def _read_calls(view: View, index: int, calls: object, by_assistant: bool) -> bool:
    if type(calls) is not list:
        view.wrong_type(("messages", index, "tool_calls"), calls, "a list")
        return False
    if calls and not by_assistant:
        _misplace(view, index, "tool_calls", None)
    for slot, call in enumerate(calls):
        if type(call) is not dict:
            view.wrong_type(("messages", index, "tool_calls", slot), call, "an object")
            continue
        view.inner_keys.update(call)
        call_id, function = call.get("id"), call.get("function")
        if type(call_id) is not str:
            call_id = view.text(("messages", index, "tool_calls", slot, "id"), call_id, required=False)
        if type(function) is dict and type(name := function.get("name")) is str:
            view.inner_keys.update(function)
            arguments = function.get("arguments")
        else:
            _, spec, name = _named(view, ("messages", index, "tool_calls", slot), call)
            view.inner_keys.update(spec)
            arguments = spec.get("input", spec.get("arguments"))
        step = Step(CALL, index, slot, call, call_id, name, arguments, index, not by_assistant)
        view.steps.append(step)
        view.calls.append(step)
    return bool(calls)


def _misplace(view: View, index: int, key: str, remedy: str | None) -> None:
    problem = f"a message with the role {quote(as_text(view.items[index].get('role')))} has {key}."
    view.misplaced.append(Fault(("messages", index, key), problem, remedy))


def _named(view: View, path: Path, entry: Json) -> tuple[Path, Json, str]:
    """Returns the part of a call or a tool that holds its name. Types that we do not know need no name."""
    kind = entry.get("type") or ("custom" if "custom" in entry else "function")
    if kind not in ("function", "custom"):
        return path, entry, as_text(entry.get("name") or as_object(entry.get(as_text(kind))).get("name"))
    spec = entry.get(kind)
    if type(spec) is dict:
        return (*path, kind), spec, view.text((*path, kind, "name"), spec.get("name"))
    if spec is None and type(entry.get("name")) is str:
        return path, entry, entry["name"]  # This is the flat form of other APIs, which some gateways accept.
    view.wrong_type((*path, kind), spec, "an object with a name")
    return path, entry, ""


def _read_tools(view: View) -> None:
    tools = view.body.get("tools")
    for position, tool in enumerate(view.objects(("tools",), tools)):
        function = tool.get("function")
        if type(function) is dict and type(name := function.get("name")) is str:
            view.tools.append(Tool(("tools", position, "function"), name, function, "parameters"))
        elif tool.get("type") is not None or function is not None or "name" in tool or "custom" in tool:
            path, spec, name = _named(view, ("tools", position), tool)
            view.tools.append(Tool(path, name, spec, None))
        else:  # This is a vendor's own form, such as Gemini's {"google_search": {}}.
            view.tools.append(Tool(("tools", position), "", tool, None))
    for position, function in enumerate(view.objects(("functions",), view.body.get("functions"))):
        name = view.text(("functions", position, "name"), function.get("name"))
        view.tools.append(Tool(("functions", position), name, function, "parameters"))


def _read_choices(view: View) -> None:
    for key in ("tool_choice", "function_call"):
        value = view.body.get(key)
        if type(value) is str:
            view.choices.append(Choice(key, value in ("required", "any"), forbids=value == "none"))
        elif type(value) is not dict:
            if value is not None:
                view.wrong_type((key,), value, "a string or an object")
        elif value.get("type") == "allowed_tools":
            allowed, path = as_object(value.get("allowed_tools")), (key, "allowed_tools", "tools")
            entries = enumerate(view.objects(path, allowed.get("tools")))
            names = [name for position, entry in entries for name in _chosen(view, (*path, position), entry)]
            view.choices.append(Choice(key, allowed.get("mode") == "required", names))
        else:
            names = _chosen(view, (key,), value)
            view.choices.append(Choice(key, bool(names), names, forbids=value.get("type") == "none"))


def _chosen(view: View, path: Path, choice: Json) -> list[tuple[Path, str]]:
    for kind in ("function", "custom"):
        name = as_object(choice.get(kind)).get("name")
        if name is not None:
            return [((*path, kind, "name"), view.text((*path, kind, "name"), name))]
    if choice.get("name") is not None and choice.get("type") in (None, "function", "custom"):
        return [((*path, "name"), view.text((*path, "name"), choice["name"]))]
    return []
