"""The compactions of early Codex releases, which keep the user's words and add a summary."""

from tests.formats.sessions import META, asks, call, codex, output
from turngate.formats.agents import codex as reader


def turn(words):
    return [*map(codex, (asks(words), call(words), output(words))), codex({"message": f"after {words}"}, "compacted")]


def test_each_item_is_looked_at_once(found, write, monkeypatch):
    seen, starts_turn = [], reader._starts_turn
    monkeypatch.setattr(reader, "_starts_turn", lambda record: seen.append(record) or starts_turn(record))
    lines = [line for number in range(100) for line in turn(f"t{number}")]
    assert found(write("s.jsonl", META, *lines)) == []
    assert len(seen) == len(lines)


def test_a_rollback_reaches_into_what_was_compacted(printed, write):
    back = codex({"type": "thread_rolled_back", "num_turns": 3}, "event_msg")
    path = write("s.jsonl", META, *turn("a"), *turn("b"), back, *turn("c"))
    assert printed(path)["input"] == list(map(asks, ("a", "c", "after c")))
