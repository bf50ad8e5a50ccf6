"""Real agents die of an error, `check` reads it from their file, and they resume after the command that it gives."""

import base64
import json
import shlex
import struct
import zlib

import pytest

from tests.interop import coding_agents
from tests.interop.coding_agents import ClaudeCode
from tests.interop.test_saved_conversations import Codex, saved_by, turngate, work
from turngate.testing import StrictProvider

pytestmark = coding_agents.isolated


def dead(agent):
    folder = agent.home / (".codex/sessions" if isinstance(agent, Codex) else ".claude/projects")
    return json.loads(turngate("check", folder, "--format=json").stdout.splitlines()[-1])["dead"]


def cure_and_resume(agent, provider):
    """Return the request that the agent sends afterwards."""
    command = shlex.split(dead(agent)["command"])
    assert (command[1], command[3:]) == ("repair", ["--write", "--lossy"])
    assert turngate(*command[1:]).exit_code == 0
    assert dead(agent) is None
    provider.script("Back again.")
    assert "Back again." in agent.ask("Once more", resume=True).stdout
    sent = json.dumps(provider.requests[-1].body)
    assert all(word in sent for word in ("First", "call_a", "call_b", "call_c"))
    return sent


def png(side):
    """It is not compressed, so it has three bytes for each pixel."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, pixels = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), zlib.compress(bytes((side * 3 + 1) * side), 0)
    data = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


@pytest.mark.parametrize("has_failed", [False, True])
def test_claude_code_resumes_after_an_image_that_it_will_not_send(has_failed, tmp_path):
    with StrictProvider(profile="anthropic") as provider:
        agent = ClaudeCode(tmp_path, provider.url)
        work(agent, provider, "First", "call_a", "call_b", "call_c")
        path, content = saved_by(agent), json.dumps([png(1580), {"type": "text", "text": "First"}])
        path.write_text(
            path.read_text().replace('"role":"user","content":"First"', f'"role":"user","content":{content}')
        )
        if has_failed:
            assert "exceeds API limit" in agent.ask("Again", resume=True).stdout
        assert dead(agent)["cause"].startswith("image_too_large")
        assert len(cure_and_resume(agent, provider)) < 5_000_000


def test_codex_resumes_after_reasoning_that_the_provider_cannot_read(tmp_path):
    with StrictProvider(profile="openai") as provider:
        agent = Codex(tmp_path, provider.url)
        work(agent, provider, "First", "call_a", "call_b", "call_c")
        path = saved_by(agent)
        lines = path.read_text().splitlines(keepends=True)
        at = next(index for index, line in enumerate(lines) if '"response_item"' in line and "Looking." in line)
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAAforeign"}
        lines.insert(at, json.dumps({**json.loads(lines[at]), "payload": thought}) + "\n")
        path.write_text("".join(lines))
        assert dead(agent) is None
        provider.script({"until_gone": "gAAAAforeign", "error": "The encrypted content gAAA could not be verified."})
        assert agent.ask("Again", resume=True).returncode != 0
        assert "Again" in cure_and_resume(agent, provider)


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_each_kind_of_error_is_read_from_the_agents_file(kind, tmp_path):
    too_long = {"message": "prompt is too long: 213000 tokens > 200000 maximum", "code": "context_length_exceeded"}
    errors = [
        ("Your credit balance is too low to access the API.", None),
        ("Computer says no.", "content"),
        ("Output blocked by content filtering policy", "policy"),
        ({"error": too_long}, "too_large"),
    ]
    for number, (error, wanted) in enumerate(errors):
        with StrictProvider() as provider:
            agent = kind(tmp_path / str(number), provider.url)
            provider.script({"until_gone": "First", "error": error})
            assert agent.ask("First").returncode != 0
        found = dead(agent)
        assert (found and found["kind"]) == wanted
