"""`turngate trim`."""

import json

import pytest

from tests.formats.sessions import META, asks, call, chained, claude, codex, output, result, text, use
from tests.formats.test_writing import pieces
from tests.support.long_talks import filler, loop

CALLS = [f"call_{number}" for number in range(40)]


def claude_code():
    said = [("user", "Go")]
    for name in CALLS:
        said += (
            ("assistant", {**use(name), "input": {"text": filler(name, 400)}}),
            ("user", result(name, filler(name, 900))),
        )
    return chained(*said, ("assistant", text("Done.")))


def codex_lines():
    long = json.dumps({"text": "x " * 300})
    steps = (one for name in CALLS for one in (call(name, arguments=long), output(name, filler(name, 900))))
    return [META, *map(codex, (asks("Go"), *steps))]


@pytest.mark.parametrize("lines", [claude_code, codex_lines])
@pytest.mark.parametrize("tokens", [12_000, 2500])
def test_the_file_holds_the_trimmed_request(cli, found, printed, write, lines, tokens):
    path = write("s.jsonl", *lines())
    before, wanted = path.read_bytes(), json.loads(cli("trim", path, "--to", tokens).stdout)
    assert path.read_bytes() == before
    assert "Trimmed" in cli("trim", path, "--to", tokens, "--write").stderr
    assert (found(path), pieces(printed(path))) == ([], pieces(wanted))
    assert ("old tool calls" in path.read_text()) == (tokens == 2500)
    assert path.with_suffix(".jsonl.bak").read_bytes() == before
    assert "fits already" in cli("trim", path, "--to", tokens, "--write").stderr


def test_a_shortened_call_stays_on_its_own_line(cli, write):
    path = write("s.jsonl", *claude_code())
    assert cli("trim", path, "--to", 2500, "--write").exit_code == 0
    lines = list(map(json.loads, path.read_text().splitlines()))
    ids = {line["uuid"]: block["id"] for line in lines[1:] if "id" in (block := line["message"]["content"][0])}
    assert 2 < len(ids) < len(CALLS)
    assert all(uuid == f"u{2 * CALLS.index(name) + 1}" for uuid, name in ids.items())
    assert {line["parentUuid"] for line in lines} <= {None, *(line["uuid"] for line in lines)}


def test_a_subagents_history_is_left_alone(cli, write):
    aside = claude("s0", None, "user", filler("aside", 90_000), isSidechain=True, agentId="a")
    path = write("s.jsonl", *claude_code(), aside)
    assert cli("trim", path, "--to", 12_000, "--write").exit_code == 0
    assert json.loads(path.read_text().splitlines()[-1]) == aside


def test_a_file_that_cannot_fit_is_left_as_it_is(cli, write):
    path = write("s.jsonl", *claude_code())
    before, done = path.read_bytes(), cli("trim", path, "--to", 10, "--write")
    assert (done.exit_code, path.read_bytes()) == (1, before)
    assert "error[request_too_large]" in done.stderr


def test_a_request_is_printed_and_cannot_be_written(cli, write):
    path = write("r.json", loop("gemini", 20))
    assert "result0-start" not in cli("trim", path, "--to", 5000).stdout
    assert "--write works only on" in cli("trim", path, "--to", 5000, "--write").stderr
    assert "--to" in cli("trim", path, "--to", 0).stderr
