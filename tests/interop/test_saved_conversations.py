"""The files that real agents save: healthy ones pass, and broken ones resume after `repair --write`."""

import json
import re

import pytest
from click.testing import CliRunner

from tests.interop import coding_agents
from turngate.cli import main
from turngate.testing import StrictProvider

pytestmark = coding_agents.isolated


class Codex(coding_agents.Codex):
    """Over HTTP, where each request holds the whole history."""

    def aim_at(self, origin):
        super().aim_at(None)
        provider = f'name = "p"\nbase_url = "{origin}/v1"\nenv_key = "CODEX_API_KEY"\nwire_api = "responses"\n'
        quiet = (self.home / ".codex/config.toml").read_text()
        self._write(
            ".codex/config.toml", f'model = "gpt-5.1"\nmodel_provider = "p"\n{quiet}[model_providers.p]\n{provider}'
        )

    def shell_call(self, command):
        return {"name": "exec_command", "arguments": {"cmd": command}}


FILES = {
    coding_agents.ClaudeCode: ".claude/projects/*/*.jsonl",
    Codex: ".codex/sessions/**/*.jsonl",
    coding_agents.GeminiCli: ".gemini/tmp/*/chats/*.jsonl",
}
PROFILES = {coding_agents.ClaudeCode: "anthropic", Codex: "openai"}


def turngate(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def saved_by(agent):
    if type(agent) in FILES:
        return max(agent.home.glob(FILES[type(agent)]), key=lambda path: path.stat().st_size)
    session = re.search(r"ses_\w+", agent.run("session", "list").stdout)[0]
    (agent.work / "export.json").write_text(agent.run("export", session).stdout)
    return agent.work / "export.json"


def work(agent, provider, prompt, *ids, resume=False):
    """Two calls at once, then one."""
    calls = [{**agent.shell_call(f"echo {name}"), "id": name} for name in ids]
    provider.script({"text": "Looking.", "calls": calls[:2]}, {"calls": calls[2:]}, "Done.")
    assert agent.ask(prompt, resume=resume).returncode == 0


def call_ids(body):
    return sorted(re.findall(r'"(?:[a-z_]*id)": "(?:\w+__)?(call_[a-z])"', json.dumps(body)))


@pytest.mark.parametrize("kind", [*FILES, coding_agents.Opencode])
def test_the_rebuilt_history_has_the_calls_that_the_agent_sends(kind, tmp_path):
    with StrictProvider() as provider:
        agent = kind(tmp_path, provider.url)
        work(agent, provider, "First", "call_a", "call_b", "call_c")
        if kind is coding_agents.ClaudeCode:
            provider.script("A summary.")
            agent.ask("/compact", resume=True)
        elif kind is Codex:
            provider.script("A summary.", "Done.")
            agent.run("-c", "model_auto_compact_token_limit=10", *agent.asking("Go on", resume=True))
        work(agent, provider, "Second", "call_d", "call_e", "call_f", resume=True)
    path = saved_by(agent)
    assert turngate("check", path).stdout.startswith("Checked 1 request: no findings. Read as a")
    rebuilt = call_ids(json.loads(turngate("repair", path).stdout))
    assert rebuilt == call_ids(provider.requests[-1].body)
    assert ("call_a" in rebuilt, "call_f" in rebuilt) == (kind not in PROFILES, True)


def test_a_branch_that_claude_code_left_is_left_out(tmp_path):
    with StrictProvider() as provider:
        agent = coding_agents.ClaudeCode(tmp_path, provider.url)
        work(agent, provider, "First", "call_a", "call_b", "call_c")
        path = saved_by(agent)
        fork = [line for line in map(json.loads, path.read_text().splitlines()) if line["type"] == "assistant"][-1]
        work(agent, provider, "Second", "call_d", "call_e", "call_f", resume=True)
        provider.script("Done.")
        assert agent.run("-p", "Instead", "--resume", path.stem, "--resume-session-at", fork["uuid"]).returncode == 0
    assert turngate("check", path).stdout.startswith("Checked 1 request: no findings.")
    rebuilt = call_ids(json.loads(turngate("repair", path).stdout))
    assert (rebuilt, "call_d" in rebuilt) == (call_ids(provider.requests[-1].body), False)


def text_before_a_result(text):
    return text.replace(
        '"content":[{"tool_use_id":"call_c"', '"content":[{"type":"text","text":"Wait."},{"tool_use_id":"call_c"'
    )


@pytest.mark.parametrize(
    ("kind", "damage", "rule"),
    [
        (coding_agents.ClaudeCode, lambda text: text.replace("call_a", "functions.Bash:0"), "tool_call_id_pattern"),
        (coding_agents.ClaudeCode, text_before_a_result, "interrupted_tool_group"),
        (Codex, lambda text: text.replace("call_c", "call_a"), "reused_tool_call_id"),
    ],
)
def test_a_dead_conversation_resumes_after_repair(kind, damage, rule, tmp_path):
    with StrictProvider(profile=PROFILES[kind]) as provider:
        agent = kind(tmp_path, provider.url)
        work(agent, provider, "First", "call_a", "call_b", "call_c")
        path = saved_by(agent)
        path.write_text(damage(path.read_text()))
        assert agent.ask("Again", resume=True).returncode != 0
        assert provider.requests[-1].report.findings[0].rule == rule
        assert f"error[{rule}]" in turngate("check", path).stdout
        assert turngate("repair", path, "--write").exit_code == 0
        assert turngate("check", path).exit_code == 0
        provider.script("Back again.")
        assert "Back again." in agent.ask("Once more", resume=True).stdout
    sent = json.dumps(provider.requests[-1].body)
    assert len(re.findall(r'"type": "(?:tool_result|function_call_output)"', sent)) == 3
    assert ("Wait." in sent) == (damage is text_before_a_result)
