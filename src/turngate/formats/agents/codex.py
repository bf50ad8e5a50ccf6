"""Reads Codex's JSON Lines, which hold Responses items in order, among events that are not history."""

from collections.abc import Iterable, Iterator

from turngate.formats.editing import LineEditor, align
from turngate.formats.reader import Conversation, Failure, Form, Place, Prompt
from turngate.formats.records import Record
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without

_MENDED = frozenset({"unanswered_tool_call", "orphan_tool_result"})
_LOCAL_ITEMS = ("ghost_snapshot", "other")
_LOCAL_FIELD = "internal_chat_message_metadata_passthrough"
_KINDS = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md", "<turn_aborted>", "<skill>", "<subagent_")
_HOSTS = {"openai": "api.openai.com"}  # The keys are Codex's names for its built-in providers.
# Codex puts some errors in its own words. The keys are its names for them, and the values a provider's words.
_PROVIDERS_WORDS = {
    "context_window_exceeded": "Your input exceeds the context window of this model.",
    "cyber_policy": "policy violation",
    "invalid_prompt": "policy violation",
}


def _fits(line: Json) -> bool:
    return line.get("type") in _KINDS and "payload" in line


def _as_sent(item: Json) -> Json:
    """Codex leaves out what is null, and an item's id that no provider could have given."""
    sent = {key: value for key, value in item.items() if value is not None and key != _LOCAL_FIELD}
    return sent if "_" in as_text(sent.get("id")) else without(sent, "id")


def _opening(record: Record) -> str:
    return as_text(value_at(record.value, ("content", 0, "text"))).lstrip()


def _starts_turn(record: Record) -> bool:
    """Tells whether a user's turn starts here. Codex also writes its own context with the user's role."""
    return record.fields.get("role") == "user" and not _opening(record).startswith(_CONTEXT)


def _is_from_the_model(item: Json) -> bool:
    kind = as_text(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def _failure(line: int, error: Json) -> Failure:
    """Codex gives the body of a 400 as it came, and puts any other status into a sentence."""
    said, name = as_text(error.get("message")), as_text(error.get("codex_error_info"))
    is_body = said.lstrip().startswith("{") and '"status"' not in said
    return Failure(line, said, 400 if is_body or name == "bad_request" else None, _PROVIDERS_WORDS.get(name, ""))


def _read(records: Iterable[Record]) -> Iterator[Conversation]:
    made = Conversation("responses", fields={"store": False}, mended=_MENDED, is_resumed=True)
    history: list[Record] = []
    turns: list[int] = []  # These are the indexes in the history at which turns start.
    settled = 0  # The history opens with this many turns that a compaction has cut down to the user's words.
    failed: list[tuple[int, Failure]] = []  # These came since the last reply, each after that many turns.
    for record in records:
        made.time = as_text(record.fields.get("timestamp")) or made.time
        kind, payload = record.fields.get("type"), as_object(record.fields.get("payload"))
        new: list[Record] = []
        if kind == "session_meta":
            made.host = _HOSTS.get(as_text(payload.get("model_provider")), "")
        elif kind == "turn_context" and (model := as_text(payload.get("model"))):
            made.model = made.fields["model"] = model
        elif kind == "response_item":
            new = [record.child("payload")]
        elif kind == "compacted" and payload.get("replacement_history") is not None:
            new = [*record.members("payload", "replacement_history")]
            history, turns, settled = [], [], 0
        elif kind == "compacted":  # Early releases keep the user's words, and add a summary.
            words = [{"type": "input_text", "text": as_text(payload.get("message"))}]
            new = [record._replace(value={"type": "message", "role": "user", "content": words})]
            history[settled:] = [history[index] for index in turns[settled:]]
            turns[settled:] = range(settled, len(history))
            settled = len(turns)
        elif payload.get("type") == "thread_rolled_back" and type(undone := payload.get("num_turns")) is int:
            for _ in range(min(undone, len(turns))):
                del history[turns.pop() :]
            settled = min(settled, len(turns))
            failed = [one for one in failed if one[0] <= len(turns)]
        elif payload.get("type") == "task_complete" and (error := as_object(payload.get("error"))):
            failed.append((len(turns), _failure(record.line, error)))
        if kind == "compacted" or any(_is_from_the_model(item.fields) for item in new):
            failed = []
        for item in new:
            if item.fields.get("type") not in _LOCAL_ITEMS:
                if _starts_turn(item):
                    turns.append(len(history))
                history.append(item)
    for item in history:
        made.add(_as_sent(item.value) if item.fields else item.value, item)
    made.failures = [failure for _, failure in failed]
    if failed and (turn := failed[0][0]):
        made.failed_turn = Prompt(history[turns[turn - 1]].line, _opening(history[turns[turn - 1]]))
    yield made


def _rewrite(conversation: Conversation, items: list[Json], editor: LineEditor) -> None:
    old = conversation.items
    changes: dict[Place, list[Json]] = {}  # This maps an item to what replaces it.
    last = conversation.places[0,]
    opening: list[Json] = []
    for was, now in align(old, items):
        if was is not None:
            last = conversation.places[was,]
            if now is None or opening or items[now] is not old[was]:
                kept = [] if now is None else [_as_saved(items[now], old[was], _saved(editor, last))]
                changes[last], opening = [*opening, *kept], []
        elif now == 0 or opening:
            opening.append(items[now or 0])
        elif now is not None:
            changes.setdefault(last, [_saved(editor, last)]).append(items[now])
    for place in sorted(changes, reverse=True):
        _replace(editor, place, changes[place])


def _saved(editor: LineEditor, place: Place) -> Json:
    return as_object(value_at(editor.look(place.line), place.path))


def _as_saved(item: Json, was: Json, saved: Json) -> Json:
    """Returns the item with the fields that Codex saves and does not send."""
    return {**without(saved, *(key for key in was if key not in item)), **item}


def _replace(editor: LineEditor, place: Place, items: list[Json]) -> None:
    if isinstance(slot := (place.path or ("",))[-1], int):
        as_list(value_at(editor.edit(place.line), place.path[:-1]))[slot : slot + 1] = items
        return
    stamp = editor.look(place.line).get("timestamp")
    if not items:
        editor.remove(place.line)
    elif place.path and items[0] != _saved(editor, place):
        editor.edit(place.line)["payload"] = items[0]
    for item in items[1:]:
        editor.add(place.line, {"timestamp": stamp, "type": "response_item", "payload": item})


def _forget(lines: list[int], editor: LineEditor) -> None:
    for line in lines:
        del editor.edit(line)["payload"]["error"]


FORM = Form("a Codex session", _fits, _read, _rewrite, _forget)
