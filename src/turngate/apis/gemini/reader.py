"""Reads a Gemini request. Consecutive entries of one role are one turn, so calls and responses may each be split.

Vertex can stream one call in several parts, each but the last with `willContinue`, and takes them back as they came.
"""

from turngate.apis.gemini import matching
from turngate.apis.gemini.spelling import both, camel, field, key_in, path_in, snake
from turngate.model.api.blocks import add_entry_steps
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import CALL, RESULT, Choice, Step, Tool, View
from turngate.model.text import quote

# A part has one of these.
DATA = (
    *("functionCall", "functionResponse", "inlineData", "fileData"),
    *("executableCode", "codeExecutionResult", "toolCall", "toolResponse", "text"),
)
# These fields may accompany a part's data.
BESIDE_DATA = frozenset(both("thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata"))
SERVER_STEPS = {"executableCode": CALL, "toolCall": CALL, "codeExecutionResult": RESULT, "toolResponse": RESULT}
_KINDS = {spelling: name for name in DATA for spelling in both(name)}
_STEPS = {"functionCall": CALL, "functionResponse": RESULT}
_ROLES = {"": "user", "user": "user", "model": "assistant"}
_FORCING, _FORBIDDING = ("ANY", 2), ("NONE", 3)  # An enum may be written as its number.
_HOLDS_FUNCTIONS = both("computerUse", "mcpServers")


def role(entry: Json) -> str:
    written = as_text(entry.get("role")).lower()
    return _ROLES.get(written, written)


def data_kind(part: Json) -> str:
    """Returns a part's kind of data in camelCase, or an empty string if it has none that we know."""
    kind = ""
    for key, value in part.items():
        if value is not None and key in _KINDS and (kind := _KINDS[key]) != "text":
            break
    return kind


def is_known(entry: Json) -> bool:
    return role(entry) in ("user", "assistant") and all(
        data_kind(as_object(one)) for one in as_list(entry.get("parts"))
    )


def text_after_responses(entry: Json) -> int | None:
    """Returns the slot of the first text that follows all of an entry's responses."""
    found = None
    for slot, part in reversed(list(enumerate(as_list(entry.get("parts"))))):
        kind = data_kind(as_object(part))
        if kind == "functionResponse":
            return found
        if kind == "text" and part["text"]:
            found = slot
    return None


def with_lists(body: Json) -> Json:
    """Wraps a lone object in a list where a list belongs. Google's own examples use that short form."""
    body = _listed(body, "contents", "tools")
    for key, inner in (("contents", ("parts",)), ("tools", both("functionDeclarations"))):
        entries = as_list(body.get(key))
        if any(type(entry) is dict and type(entry.get(name)) is dict for name in inner for entry in entries):
            body = {**body, key: [_listed(entry, *inner) if type(entry) is dict else entry for entry in entries]}
    return body


def _listed(holder: Json, *keys: str) -> Json:
    lone = {key: [holder[key]] for key in keys if type(holder.get(key)) is dict}
    return {**holder, **lone} if lone else holder


def read(view: View) -> None:
    body = view.body
    if body.get("contents") is None:
        view.wrong_type(("contents",), None, "a list")
    view.read_transcript(body.get("contents"))
    view.server_state = view.hidden_calls = view.hidden_tools = bool(field(body, "cachedContent"))
    _note_respelt(view, (), body)
    config = key_in(body, "generationConfig")
    _note_respelt(view, (config,), as_object(body.get(config)))
    for key, inner in as_object(body.get(config)).items():
        _note_respelt(view, (config, key), as_object(inner) if key.endswith(("Config", "_config")) else {})
    _read_tools(view)
    _read_contents(view)
    matching.give_keys(view.steps)
    _read_choice(view)


def _note_respelt(view: View, path: Path, holder: Json) -> None:
    """Notes each field that is written in both spellings. The fault is mild if one of the two is null."""
    for key, value in holder.items():
        if "_" in key and (other := camel(key)) != key and other in holder:
            problem = f"{quote(key)} and {quote(other)} are two spellings of one field."
            view.respelt.append(Fault((*path, key), problem, mild=value is None or holder[other] is None))


def _read_contents(view: View) -> None:
    """This runs on every part of every request, so it builds a path only for a fault."""
    view.structured.extend(range(len(view.items)))
    previous, turn = "", -1
    unfinished: Step | None = None  # This is the call whose latest piece says that another follows.
    for index, entry in enumerate(view.items):
        written, parts = entry.get("role"), entry.get("parts")
        if type(written) is not str:
            written = view.text(("contents", index, "role"), written, required=False)
        if type(parts) is not list:
            parts = view.objects(("contents", index, "parts"), parts)
        speaker = _ROLES.get(written) or role(entry)
        if speaker != previous:
            previous, turn, unfinished = speaker, index, None
        elif unfinished:
            view.runs_on.add(index - 1)
        steps, others = [], []
        for slot, part in enumerate(parts):
            if type(part) is not dict:
                view.wrong_type(("contents", index, "parts", slot), part, "an object")
                others.append(slot)
                continue
            view.inner_keys.update(part)
            kind = data_kind(part)
            if kind in _STEPS:
                step = Step(_STEPS[kind], index, slot, part, turn=turn)
                if unfinished and _continues(unfinished, field(part, "functionCall")):
                    unfinished.pieces = pieces = as_list(unfinished.pieces)
                    pieces.append(step)
                else:
                    steps.append(unfinished := _read_step(view, step, kind, speaker))
                if step.kind != CALL or field(field(part, kind), "willContinue") is not True:
                    unfinished = None
                continue
            others.append(slot)
            if kind in SERVER_STEPS:
                call_id = as_text(as_object(field(part, kind)).get("id"))
                view.unpaired.append(Step(SERVER_STEPS[kind], index, slot, part, call_id, kind))
        add_entry_steps(view, index, speaker == "assistant", turn, steps, others)


def _continues(call: Step, piece: object) -> bool:
    """A later piece repeats the call's name and id, or leaves them out."""
    if type(piece) is not dict:
        return False
    return piece.get("name") in (None, "", call.name) and (not call.id or piece.get("id") in (None, "", call.id))


def _read_step(view: View, step: Step, kind: str, speaker: str) -> Step:
    part, is_call = step.raw, step.kind == CALL
    key = key_in(part, kind)
    if len(part) > 1 and kind in part and snake(kind) in part:
        _note_respelt(view, view.path(step), part)
    inner = part[key]
    if type(inner) is not dict:
        view.wrong_type(view.path(step, key), inner, "an object")
        return step
    name = inner.get("name")
    step.name = name if type(name) is str else view.text(view.path(step, key, "name"), name, required=is_call)
    if (written_id := inner.get("id")) is not None:
        if type(written_id) is not str:
            view.wrong_type(view.path(step, key, "id"), written_id, "a string")
        step.id = matching.own_id(step)
    if is_call:
        step.arguments = {} if inner.get("args") is None else inner["args"]
    if is_call != (speaker == "assistant"):
        step.optional = True
        written = as_text(view.items[step.index].get("role")) or "user"
        remedy = f'Put the part in an entry with the role "{"model" if is_call else "user"}".'
        problem = f"an entry with the role {quote(written)} has a {kind} part."
        view.misplaced.append(Fault(view.path(step), problem, remedy, detail=step))
    return step


def _read_tools(view: View) -> None:
    for position, group in enumerate(view.objects(("tools",), view.body.get("tools"))):
        _note_respelt(view, ("tools", position), group)
        view.hidden_tools = view.hidden_tools or any(group.get(key) is not None for key in _HOLDS_FUNCTIONS)
        key = key_in(group, "functionDeclarations")
        declarations = view.objects(("tools", position, key), group.get(key))
        for at, spec in enumerate(declarations):
            path = ("tools", position, key, at)
            name = view.text((*path, "name"), spec.get("name"), required=bool(spec))
            as_json_schema = key_in(spec, "parametersJsonSchema")
            view.tools.append(
                Tool(path, name, spec, "parameters" if spec.get(as_json_schema) is None else as_json_schema)
            )
        if not declarations and hosted_tools(group):
            view.tools.append(Tool(("tools", position), "", group, None))


def hosted_tools(group: Json) -> list[str]:
    return [key for key, value in group.items() if value is not None and key not in both("functionDeclarations")]


def _read_choice(view: View) -> None:
    path = path_in(view.body, "toolConfig", "functionCallingConfig", "allowedFunctionNames")
    config = view.body
    for depth in (1, 2):
        value = config.get(str(path[depth - 1]))
        if type(value) is not dict:
            if value is not None:
                view.wrong_type(path[:depth], value, "an object")
            return
        config = value
        _note_respelt(view, path[:depth], config)
    mode, allowed = as_text(config.get("mode")).upper() or config.get("mode"), config.get(str(path[2]))
    if type(allowed) is list:
        names = [((*path, at), view.text((*path, at), name)) for at, name in enumerate(allowed)]
    else:
        names = [] if allowed is None else [(path, view.text(path, allowed))]
    view.choices.append(Choice(str(path[1]), mode in _FORCING, names, mode in _FORBIDDING, path[:1]))
