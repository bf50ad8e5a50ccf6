"""Reads a Bedrock Converse request. A block has no `type`: its one key says what it is."""

from turngate.model.api.blocks import add_entry_steps
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import CALL, RESULT, Choice, Step, Tool, View
from turngate.model.text import quote

MEDIA = ("image", "document", "video", "audio")
BLOCKS = (
    *("toolUse", "toolResult", "text", "json", *MEDIA, "guardContent", "cachePoint", "reasoningContent"),
    *("citationsContent", "searchResult", "toolAddition", "toolRemoval"),
)
VENDOR_FIELDS = "additionalModelRequestFields"
_STEPS = {"toolUse": CALL, "toolResult": RESULT}


def block_kind(block: Json) -> str:
    if block.get("toolUse") is not None:
        return "toolUse"
    if block.get("toolResult") is not None:
        return "toolResult"
    for key, value in block.items():
        if value is not None and key != "type":
            return key
    return ""


def is_known(message: Json) -> bool:
    kinds = (block_kind(as_object(block)) for block in as_list(message.get("content")))
    return message.get("role") in ("user", "assistant", "system") and all(kind in BLOCKS for kind in kinds)


def read(view: View) -> None:
    body = view.body
    view.model = view.model or as_text(body.get("modelId"))  # boto3's arguments name the model in this field.
    # A managed prompt brings messages and tools of its own.
    view.server_state = ":prompt/" in view.model or body.get("promptVariables") is not None
    view.hidden_tools = view.server_state or bool(as_object(body.get(VENDOR_FIELDS)).get("tools"))
    if body.get("messages") is None and not view.server_state:
        view.wrong_type(("messages",), None, "a list")
    view.read_transcript(body.get("messages"))
    _read_tools(view)
    _read_messages(view)


def _object(view: View, path: Path, value: object) -> Json:
    if value is not None and type(value) is not dict:
        view.wrong_type(path, value, "an object")
    return as_object(value)


def _read_messages(view: View) -> None:
    """This runs on every block of every request, so it builds a path only for a fault."""
    previous, turn = "", -1
    hosted: set[str] = set()
    for index, message in enumerate(view.items):
        role, blocks = message.get("role"), message.get("content")
        if type(role) is not str:
            if not view.was_unreadable(index):
                view.wrong_type(("messages", index, "role"), role, "a string")
            continue
        if type(blocks) is not list:
            blocks = view.objects(("messages", index, "content"), blocks)
        if role != previous:
            previous, turn = role, index
        view.structured.append(index)
        steps, others = [], []
        for slot, block in enumerate(blocks):
            if type(block) is not dict:
                view.wrong_type(("messages", index, "content", slot), block, "an object")
                others.append(slot)
                continue
            view.inner_keys.update(block)
            kind = block_kind(block)
            if kind in _STEPS:
                step = Step(_STEPS[kind], index, slot, block, turn=turn)
                _read_step(view, step, kind, hosted)
                if step.id in hosted:
                    view.unpaired.append(step)
                    continue
                steps.append(step)
                if (step.kind == CALL) != (role == "assistant"):
                    _misplace(view, step, role, kind)
            elif kind != "cachePoint":
                others.append(slot)
                view.hidden_tools = view.hidden_tools or kind == "toolAddition"
                if kind in ("toolAddition", "toolRemoval"):
                    view.tool_changes.append(("messages", index, "content", slot))
        add_entry_steps(view, index, role == "assistant", turn, steps, others)


def _read_step(view: View, step: Step, kind: str, hosted: set[str]) -> None:
    """Fill the step in. If the server runs its tool, its id is added to `hosted`."""
    inner = step.raw[kind]
    if type(inner) is not dict:
        view.wrong_type(view.path(step, kind), inner, "an object")
        return
    step_id, name = inner.get("toolUseId"), inner.get("name")
    step.id = step_id if type(step_id) is str else view.text(view.id_path(step), step_id, required=False)
    if step.kind == CALL:
        step.name = name if type(name) is str else view.text(view.path(step, kind, "name"), name)
        step.arguments = inner.get("input")
    if inner.get("type") == "server_tool_use":
        hosted.add(step.id)


def _misplace(view: View, step: Step, role: str, kind: str) -> None:
    step.optional = True
    remedy = f'Put the block in a message with the role "{"assistant" if step.kind == CALL else "user"}".'
    problem = f"a message with the role {quote(role)} has a {kind} block."
    view.misplaced.append(Fault(view.path(step), problem, remedy, detail=step))


def _read_tools(view: View) -> None:
    config = _object(view, ("toolConfig",), view.body.get("toolConfig"))
    for position, entry in enumerate(view.objects(("toolConfig", "tools"), config.get("tools"))):
        for kind, schema_key in (("toolSpec", "inputSchema.json"), ("systemTool", None)):
            path = ("toolConfig", "tools", position, kind)
            if spec := _object(view, path, entry.get(kind)):
                view.tools.append(Tool(path, view.text((*path, "name"), spec.get("name")), spec, schema_key))
    if chosen := _object(view, ("toolConfig", "toolChoice"), config.get("toolChoice")):
        named, place = chosen.get("tool"), ("toolConfig", "toolChoice", "tool", "name")
        choice = Choice("toolChoice", named is not None or chosen.get("any") is not None, inside=("toolConfig",))
        if named is not None:
            choice.names.append((place, view.text(place, as_object(named).get("name"))))
        view.choices.append(choice)
