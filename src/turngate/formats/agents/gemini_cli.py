"""Reads a Gemini CLI session, which is one document, or JSON Lines that add, replace, patch and rewind messages."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from turngate.formats.reader import Conversation, Form, Place
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at

_NOT_SENT = ("/", "?", "<session_context>", "<hook_context>")
_Part = tuple[Json, Record]


def _fits(line: Json) -> bool:
    is_message = line.get("type") in ("user", "gemini") and line.keys() >= {"id", "timestamp", "content"}
    return is_message or line.keys() >= {"sessionId", "projectHash"} or "$set" in line or "$rewindTo" in line


def _replayed(records: Iterable[Record]) -> Iterable[Record]:
    messages: dict[object, Record] = {}
    for record in records:
        line, new = record.fields, [*record.members("messages")]
        if "$rewindTo" in line:
            while messages and messages.popitem()[0] != line["$rewindTo"]:
                pass
        elif "$patch" in line:
            _patch(messages, as_object(line["$patch"]))
        elif type(value_at(line, ("$set", "messages"))) is list:
            messages, new = {}, [*record.members("$set", "messages")]
        elif "id" in line and "type" in line:
            new = [record]
        messages.update({as_text(one.fields.get("id")) or (one.line, one.path): one for one in new})
    return messages.values()


def _patch(messages: dict[object, Record], patch: Json) -> None:
    for update in (patch, *map(as_object, as_list(patch.get("updates")))):
        if (key := as_text(update.get("id"))) in messages:
            message = {**messages[key].fields, **({"content": update["content"]} if "content" in update else {})}
            results = {as_text(one.get("id")): one for one in map(as_object, as_list(update.get("toolCalls")))}
            calls = map(as_object, as_list(message.get("toolCalls")))
            message["toolCalls"] = [{**call, **results.get(as_text(call.get("id")), {})} for call in calls]
            messages[key] = messages[key]._replace(value=message)
    for key in map(as_text, as_list(patch.get("removeIds"))):
        messages.pop(key, None)
    for key in map(as_text, as_list(patch.get("orderIds"))):
        if key in messages:
            messages[key] = messages.pop(key)


def _parts(content: object) -> list[Json]:
    listed = content if type(content) is list else [content]
    return [{"text": part} if type(part) is str else as_object(part) for part in listed if part]


def _answered(part: Json) -> str:
    return as_text(value_at(part, ("functionResponse", "id")))


def _model_parts(message: Record) -> list[_Part]:
    parts = [(part, message) for part in _parts(message.fields.get("content")) if not part.get("thought")]
    if not any("functionCall" in part for part, _ in parts):
        for call in message.members("toolCalls"):
            named = {key: call.fields[key] for key in ("id", "name", "args") if key in call.fields}
            parts.append(({"functionCall": named}, call))
    return parts


def _own_results(call: Record) -> list[_Part]:
    """Gemini CLI answers a call that has no result by itself."""
    result = call.fields.get("result") or "The tool was interrupted."
    if type(result) is str:
        named = {key: call.fields[key] for key in ("id", "name") if key in call.fields}
        result = {"functionResponse": {**named, "response": {"output": result}}}
    return [(part, call) for part in _parts(result)]


def _user_parts(reply: Record | None, messages: list[Record]) -> list[_Part]:
    """A result may stand in its call, in a later message, or in both."""
    said: list[_Part] = []
    seen: set[str] = set()
    for message in messages:
        parts = _parts(message.fields.get("content"))
        if parts and not as_text(parts[0].get("text")).lstrip().startswith(_NOT_SENT):
            for part in parts:
                if not _answered(part) or _answered(part) not in seen:
                    said.append((part, message))
                if "functionResponse" in part:
                    seen.add(_answered(part))
    calls = reply.members("toolCalls") if reply else ()
    own = [part for call in calls if as_text(call.fields.get("id")) not in seen for part in _own_results(call)]
    return sorted((*own, *said), key=lambda part: "functionResponse" not in part[0])


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = Conversation("gemini", adapted=True)

    def add(role: str, parts: list[_Part]) -> None:
        if parts:
            made.places.update({(len(made.items), slot): Place.of(at) for slot, (_, at) in enumerate(parts)})
            made.add({"role": role, "parts": [part for part, _ in parts]}, parts[0][1])

    reply = None
    spoken = (one for one in _replayed(records) if one.fields.get("type") in ("user", "gemini"))
    for kind, run in groupby(spoken, lambda one: one.fields["type"]):
        if kind == "user":
            add("user", _user_parts(reply, list(run)))
            reply = None
            continue
        for message in run:
            add("user", _user_parts(reply, []))
            add("model", _model_parts(reply := message))
            made.model = as_text(message.fields.get("model")) or made.model
    add("user", _user_parts(reply, []))
    yield made


FORM = Form("a Gemini CLI session", _fits, _read)
