"""`turngate repair --write`."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.formats.sessions import META, asks, call, chained, claude, codex, output, result, text, use
from turngate.cli.common import Failure
from turngate.cli.files import replacing

GO, DONE = ("user", "Go"), ("assistant", text("Done."))
BAD_ID = GO, ("assistant", use("a.b")), ("user", result("a.b")), DONE
CLAUDE = {
    "an id": BAD_ID,
    "no result": (GO, ("assistant", use("a")), ("user", "Stop"), DONE),
    "an orphan": (GO, DONE, ("user", result("a")), ("user", "More"), DONE),
    "an orphan first": (("user", result("a")), GO, DONE),
    "text first": (GO, ("assistant", use("a")), ("user", [text("Wait"), result("a")]), DONE),
    "a late result": (GO, ("assistant", use("a")), ("user", "Well?"), DONE, ("user", result("a", "late")), DONE),
    "blank text": (GO, ("assistant", text(""), "m"), ("assistant", use("a"), "m"), ("user", result("a")), DONE),
}
CODEX = {
    "a reused id": [*map(codex, (asks("Go"), call("a"), output("a"), call("a", local=1), output("a", "again")))],
    "in a compaction": [codex({"replacement_history": [asks("Go"), call("a" * 90), output("a" * 90)]}, "compacted")],
    "a copy": [*map(codex, (asks("Go"), call("a"), asks("Go"), call("a"), output("a")))],
}


def pieces(body):
    """Claude Code joins the messages of one role."""
    return body.get("input") or [(one["role"], block) for one in body["messages"] for block in one["content"]]


@pytest.mark.parametrize(
    "lines",
    [*(chained(*said) for said in CLAUDE.values()), *([META, *one] for one in CODEX.values())],
    ids=[*CLAUDE, *CODEX],
)
def test_the_mended_file_holds_the_repaired_request(cli, found, printed, write, lines):
    path = write("s.jsonl", *lines)
    before, wanted = path.read_bytes(), pieces(printed(path))
    assert found(path)
    assert cli("repair", path, "--write").exit_code == 0
    assert (found(path), pieces(printed(path)), path.with_suffix(".jsonl.bak").read_bytes()) == ([], wanted, before)
    saved = list(map(json.loads, path.read_text().splitlines()))
    assert {line.get("parentUuid") for line in saved} <= {None, *(line.get("uuid") for line in saved)}


def test_other_lines_keep_their_bytes_and_the_file_its_mode(cli, tmp_path):
    lines = [json.dumps(line).encode() + b"\r\n" for line in chained(*BAD_ID)]
    lines += [b'{"type":  "new", "n": 1.10}\r\n', b"\r\n", b'{"half\xff']
    lines[1] = lines[1].replace(b'"input": {}', b'"input": {"n": 0.10000000000000000001}')
    path, link = tmp_path / "s.jsonl", tmp_path / "link.jsonl"
    path.write_bytes(b"".join(lines))
    path.chmod(0o640)
    link.symlink_to(path)
    (tmp_path / "s.jsonl.bak").write_text("an earlier backup")
    assert "s.jsonl.bak2" in cli("repair", link, "--write").stderr
    after = path.read_bytes().splitlines(keepends=True)
    assert [number for number, (old, new) in enumerate(zip(lines, after, strict=True)) if old != new] == [1, 2]
    assert after[1].endswith(b"\r\n") and b"0.10000000000000000001" in after[1]
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)
    assert "needs no repair" in cli("repair", path, "--write").stderr
    assert len(list(tmp_path.iterdir())) == 4


def test_a_result_is_added_beside_parallel_ones(cli, found, write):
    path = write(
        "s.jsonl",
        claude("1", None, "user", "Go"),
        *(claude(str(at), str(at - 1), "assistant", use(name), "m") for at, name in enumerate("abc", 2)),
        claude("5", "4", "user", result("c")),
        claude("6", "2", "user", result("a")),
        claude("7", "6", "assistant", text("Done.")),
    )
    assert (cli("repair", path, "--write").exit_code, found(path)) == (0, [])


def test_the_providers_error_confirms_a_lossy_edit(cli, printed, write):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    path = write("s.jsonl", *chained(GO, ("assistant", thought, "m"), ("assistant", text("Yes."), "m"), GO))
    error = "messages.1.content.0: Invalid `signature` in `thinking` block"
    assert cli("repair", path, "--write", "--lossy", "--error", error).exit_code == 0
    assert printed(path)["messages"][1]["content"] == [text("Yes.")]


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    (path := tmp_path / "s.jsonl").write_bytes(b"old\nand more\n")
    with pytest.raises(Failure, match="changed during the repair"):
        replacing.replace_file(str(path), b"old\n", b"new\n")
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [b"old\nand more\n"]


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ([{"model": "m", "messages": []}], 2),
        ([chained(*BAD_ID)], 2),
        ([json.dumps(line, indent=1) for line in chained(*BAD_ID)], 2),
        ([META, *map(codex, (asks("Go"), call("a"), 7))], 1),
    ],
)
def test_what_cannot_be_mended_in_place_stays(cli, write, tmp_path, lines, code):
    before = write("s.jsonl", *lines).read_bytes()
    assert cli("repair", tmp_path / "s.jsonl", "--write").exit_code == code
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(("name", "code"), [("SIGINT", 1), ("SIGTERM", -signal.SIGTERM), ("SIGHUP", -signal.SIGHUP)])
def test_a_signal_during_the_write_leaves_only_the_file(write, tmp_path, name, code):
    path = write("s.jsonl", *chained(*BAD_ID))
    before = path.read_bytes()
    program = f"""
import os, signal, turngate.cli
os.fsync = lambda descriptor: signal.raise_signal(signal.{name})
turngate.cli.main()
"""
    assert subprocess.run([sys.executable, "-c", program, "repair", path, "--write"], timeout=120).returncode == code
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [before]


@pytest.fixture
def shared(write):
    """A conversation whose group is not the one that a new file gets."""
    path = write("s.jsonl", *chained(*BAD_ID))
    groups = set(os.getgroups() if os.geteuid() else (1, 2)) - {path.stat().st_gid}
    os.chown(path, -1, min(groups) if groups else pytest.skip("This user has only one group."))
    return path


def test_the_file_and_its_backup_keep_the_group(cli, shared, tmp_path):
    group = shared.stat().st_gid
    assert cli("repair", shared, "--write").exit_code == 0
    assert [one.stat().st_gid for one in tmp_path.iterdir()] == [group] * 2


def test_a_file_whose_group_cannot_be_kept_is_left_alone(cli, shared, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    before = shared.read_bytes()
    monkeypatch.setattr(os, "chown", refuse)
    assert "its owner and group" in cli("repair", shared, "--write").stderr
    assert [one.read_bytes() for one in tmp_path.iterdir()] == [before]
