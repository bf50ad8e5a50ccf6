"""Real coding agents resume a conversation with tool calls, through `rescue`, on llama.cpp's strict templates."""

import json
from typing import NamedTuple

import httpx
import pytest

from tests.interop import coding_agents
from tests.interop.coding_agents import ClaudeCode, Codex, Opencode
from tests.judges import servers
from tests.support.processes import Served
from tests.support.wire import Upstream
from turngate import apis

pytestmark = coding_agents.isolated
TEMPLATES = {
    "nemo": "mistralai-Mistral-Nemo-Instruct-2407",
    "llama-3.3": "meta-llama-Llama-3.3-70B-Instruct",
    "qwen3.5": "Qwen3.5-4B",
}
WORDS = ("first", "second", "third")


class LocalCodex(Codex):
    """It names the local model. Codex gives its default one only tools in namespaces, which llama.cpp skips."""

    def asking(self, prompt, resume):
        return ["--model", servers.MODEL, *super().asking(prompt, resume)]

    def shell_call(self, command):
        return {"name": "exec_command", "arguments": {"cmd": command}}


class Seen(NamedTuple):
    api: str
    body: dict
    status: int
    reply: str

    @property
    def tools(self):
        return {tool.name for tool in apis.read(self.body, self.api).tools}


@pytest.fixture(scope="module", params=TEMPLATES)
def llama(request):
    """The model says one word. Qwen's template would make that a thought, which no agent prints."""
    with servers.llamacpp(TEMPLATES[request.param], context=65536, options=("--reasoning", "off")) as url:
        yield url


@pytest.fixture
def recorder(llama):
    """Relays to llama.cpp, and keeps in `seen` each request for a turn, with its reply."""

    def relay(call):
        reply = http.request(call.method, call.target, content=call.body, headers={"content-type": "application/json"})
        if call.body and (route := apis.route(call.target.partition("?")[0])):
            upstream.seen.append(Seen(route.api.name, json.loads(call.body), reply.status_code, reply.text))
        call.reply(reply.content, reply.status_code, [("content-type", reply.headers.get("content-type", ""))])

    with Upstream() as upstream, httpx.Client(base_url=llama, trust_env=False, timeout=120) as http:
        upstream.behave, upstream.seen = relay, []
        yield upstream


def turn(agent, recorder, prompt):
    recorder.seen.clear()
    done = agent.ask(prompt, resume=True)
    assert "Reconnecting" not in done.stderr  # Codex says so when it tries its WebSocket again.
    replies = [(one.status, one.reply[:300]) for one in recorder.seen]
    assert (done.returncode, done.stdout.strip()) == (0, "Fine"), (done.stderr[-2000:], replies)
    return list(recorder.seen)


@pytest.mark.parametrize("kind", [ClaudeCode, LocalCodex, Opencode])
def test_a_resumed_conversation_gets_its_answer(strict_provider, recorder, tmp_path, kind):
    agent = kind(tmp_path, strict_provider.url)
    one, *parallel = (agent.shell_call(f"echo {word}' 'result") for word in WORDS)  # Only running it gives the words.
    strict_provider.script({"calls": [one]}, {"text": "Two more.", "calls": parallel}, "All done.")
    assert agent.ask("Say three things.").stdout.strip().endswith("All done.")

    with Served("--upstream", f"{recorder.url}/v1", "--mode", "rescue", "--store", "none") as served:
        agent.aim_at(served.url)
        resumed, following = turn(agent, recorder, "How are you?"), turn(agent, recorder, "And now?")
        served.stop()
        steps = {edit["rule"] for line in served.events("rescued") for edit in line["edits"]}
    print(f"{len(resumed)} calls, then {len(following)}, with the edits {sorted(steps)}")

    assert not served.events("upstream_rejected")  # Claude Code would mend some refusals by itself.
    assert len(following) == 1
    for accepted in (resumed[-1], following[0]):
        assert accepted.tools >= resumed[0].tools >= {one["name"]}
        assert all(f"{word} result" in json.dumps(accepted.body) for word in WORDS)
