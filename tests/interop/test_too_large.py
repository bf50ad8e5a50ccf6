"""Real agents whose conversations have died of their size, and that resume."""

import json

import httpx
import pytest

from tests.interop import coding_agents
from tests.interop.test_saved_conversations import Codex, saved_by, turngate, work
from tests.support.long_talks import filler, media, noise
from tests.support.processes import Served
from tests.support.wire import Upstream
from turngate.testing import StrictProvider

pytestmark = coding_agents.isolated
NO_ROOM = {"message": "Your input exceeds the context window of this model.", "code": "context_length_exceeded"}
# Codex does not take these words for an overflow, so it never compacts.
UNKNOWN = {"message": "This model's maximum context length is 100000 tokens. However, you requested 235000 tokens."}


@pytest.fixture
def provider():
    with StrictProvider() as provider:
        yield provider


@pytest.fixture
def limited(provider):
    """The strict provider, behind a limit of `most` bytes. `refuse` answers a request that is over it."""

    def behave(call):
        if len(call.body) > upstream.most:
            return upstream.refuse(call)
        reply = httpx.request(call.method, provider.url + call.target, content=call.body, trust_env=False)
        return call.reply(reply.content, reply.status_code, [("content-type", reply.headers["content-type"])])

    with Upstream() as upstream:
        upstream.behave = behave
        yield upstream


def fail_the_stream(call):
    event = {"type": "response.failed", "response": {"id": "resp_1", "status": "failed", "error": NO_ROOM}}
    stream = f"event: response.failed\ndata: {json.dumps(event)}\n\n"
    call.reply(stream.encode(), headers=[("content-type", "text/event-stream")])


def refusing(error):
    body = json.dumps({"type": "error", "error": error}).encode()
    return lambda call: call.reply(body, 400, [("content-type", "application/json")])


def gate(upstream, profile, *options):
    return Served("--upstream", upstream.url, "--profile", profile, "--store", "none", "--mode", "rescue", *options)


def paste(agent):
    (agent.work / "pasted.txt").write_text(filler("pasted", 900_000))
    return agent.ask("-", under=("sh", "-c", 'exec "$@" < pasted.txt', "-"))


@pytest.mark.parametrize("cure", ["proxy", "file"])
def test_codex_resumes_after_a_giant_message(provider, limited, tmp_path, cure):
    limited.most, limited.refuse = 400_000, refusing(UNKNOWN)
    agent = Codex(tmp_path, limited.url)
    assert paste(agent).returncode != 0
    assert agent.ask("Again", resume=True).returncode != 0
    provider.script(*["Back again."] * 2)
    if cure == "file":
        assert turngate("trim", saved_by(agent), "--to", 60_000, "--write").exit_code == 0
        assert "Back again." in agent.ask("Once more", resume=True).stdout
    else:
        with gate(limited, "openai", "--trim", "stuck") as served:
            agent.aim_at(served.url)
            assert agent.ask("Once more", resume=True).returncode != 0  # The proxy passes its first overflow on.
            assert "Back again." in agent.ask("And again", resume=True).stdout
            assert "Back again." in agent.ask("And on", resume=True).stdout
    sent = json.dumps(provider.requests[-1].body)
    assert all(one in sent for one in ("pasted-start", "pasted-end", "Once more"))


def test_codex_own_compaction_gets_through(provider, limited, tmp_path):
    """Codex knows OpenAI's words for an overflow, and then asks for a summary of a history that is too large."""
    limited.most, limited.refuse = 400_000, fail_the_stream
    with gate(limited, "openai", "--trim", "stuck") as served:
        agent = Codex(tmp_path, served.url)
        assert paste(agent).returncode != 0
        provider.script("A summary.", "Back again.")
        assert "Back again." in agent.ask("Once more", resume=True).stdout
    asked = json.dumps(provider.requests[0].body)
    assert all(one in asked for one in ("CHECKPOINT", "pasted-start", "pasted-end", "to make the request fit"))


def test_claude_code_resumes_with_its_large_image(provider, tmp_path):
    """Claude Code will not send the image, so no proxy can help. Left alone, it would go on without the image."""
    agent = coding_agents.ClaudeCode(tmp_path, provider.url)
    work(agent, provider, "First", "call_a", "call_b", "call_c")
    path, image = saved_by(agent), noise(1370)
    lines = list(map(json.loads, path.read_text().splitlines()))
    first = next(line for line in lines if line["type"] == "user")
    first["message"]["content"] = [media("messages", image), {"type": "text", "text": "First"}]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert 7_500_000 < len(image) < 7_600_000
    assert "exceeds API limit" in agent.ask("Again", resume=True).stdout
    assert "shrank this image" in turngate("trim", path, "--to", 100_000, "--write").stderr
    provider.script("Back again.")
    assert "Back again." in agent.ask("Once more", resume=True).stdout
    assert '"media_type": "image/jpeg"' in json.dumps(provider.requests[-1].body)
