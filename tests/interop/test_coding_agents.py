"""The real coding agents, through the real proxy, against the strict provider."""

import json
import sys

import pytest

from tests.interop import coding_agents
from tests.interop.coding_agents import ClaudeCode, Codex, GeminiCli, Opencode
from tests.support.processes import Served
from turngate.telemetry.record import EVENTS

pytestmark = coding_agents.isolated
ECHO, ECHOED = "echo tool' 'ran", "tool ran"  # Only running it gives the words.


class OpencodeOnOpenai(Opencode):
    model = "openai/gpt-5"


AGENTS = [
    (Codex, "openai"),
    (ClaudeCode, "anthropic"),
    (Opencode, "anthropic"),
    (OpencodeOnOpenai, "openai"),
    (GeminiCli, "gemini"),
]


def gate(provider, profile, *options):
    return Served("--upstream", provider.url, "--profile", profile, "--store", "none", *options)


def records(served):
    served.stop()
    kinds = (*EVENTS, "stream_cut", "internal_error", "library_error")
    return [(kind, line.get("rule")) for kind in kinds for line in served.events(kind)]


def assert_finishes_a_loop(agent, provider, **options):
    provider.script({"calls": [agent.shell_call(ECHO)]}, "All done.")
    done = agent.ask("Say two words.", **options)
    assert (done.returncode, done.stdout.strip()) == (0, "All done."), done.stderr
    assert ECHOED in json.dumps([received.body for received in provider.requests if received.body][-1])
    return done


@pytest.mark.parametrize(("kind", "profile"), AGENTS)
def test_a_tool_loop_finishes_with_no_finding(strict_provider, tmp_path, kind, profile):
    with gate(strict_provider, profile, "--replies", "enforce") as served:
        assert_finishes_a_loop(kind(tmp_path, served.url), strict_provider)
        checked = [received for received in strict_provider.requests if received.api]
        assert served.metric("requests_total", api=checked[0].api, outcome="forwarded") == len(checked)
        assert records(served) == []
    assert {received.body.get("type") for received in checked} == {"response.create" if kind is Codex else None}


def turngate_run(agent, *options):
    agent.env["PYTHONPATH"] = coding_agents.SOURCE
    return [sys.executable, "-m", "turngate", "run", "--check", "--require-requests", *options, "--"]


@pytest.mark.parametrize(("kind", "profile"), AGENTS)
def test_turngate_run_is_all_the_set_up(strict_provider, tmp_path, kind, profile):
    agent = kind(tmp_path)
    under = turngate_run(agent, "--upstream", strict_provider.url, "--profile", profile)
    assert " requests, 0 broken" in assert_finishes_a_loop(agent, strict_provider, under=under).stderr
    assert all(received.path.startswith("/v1") for received in strict_provider.requests if received.api)


@pytest.mark.parametrize("own_provider", [False, True])
def test_codex_goes_through_turngate_run_to_the_url_that_it_had(strict_provider, tmp_path, own_provider):
    agent = Codex(tmp_path, None if own_provider else strict_provider.url)
    provider = f'{{name = "Mine", base_url = "{strict_provider.base_url}", env_key = "CODEX_API_KEY"}}'
    options = ("-c", "model_provider=mine", "-c", f"model_providers.mine={provider}") if own_provider else ()
    arguments = ("exec", "--skip-git-repo-check", "-c", "hide_agent_reasoning=true", *options, "Hi.")
    strict_provider.script("All done.")
    done = agent.run(*arguments, under=turngate_run(agent))
    assert (done.returncode, done.stdout.strip()) == (0, "All done."), done.stderr


@pytest.mark.allow_invalid_requests
def test_codex_goes_on_in_rescue_mode_from_a_history_that_stops_it(strict_provider, tmp_path):
    """The history comes from a server that names every call call_0."""
    agent = Codex(tmp_path, strict_provider.url)
    strict_provider.script(*[{"calls": [{**agent.shell_call(ECHO), "id": "call_0"}]}] * 2, "All done.")
    assert agent.ask("Say two words, twice.").returncode == 0

    with gate(strict_provider, "openai") as served:
        agent.aim_at(served.url)
        stopped = agent.ask("Go on.", resume=True)
        assert set(records(served)) == {("rejected", "reused_tool_call_id")}
    assert stopped.returncode != 0
    assert "going back a turn" in stopped.stderr

    with gate(strict_provider, "openai", "--mode", "rescue") as served:
        agent.aim_at(served.url)
        assert_finishes_a_loop(agent, strict_provider, resume=True)
        assert set(records(served)) == {("repaired", "reused_tool_call_id")}
    assert strict_provider.requests[-1].body["type"] == "response.create"  # It stayed on its WebSocket.


def test_codex_sends_its_whole_history_when_rescue_asks_for_it(strict_provider, tmp_path):
    """The provider takes issue with an old item, and so refuses a request that holds only the new ones."""
    agent = Codex(tmp_path)
    refusal = {"status": 400, "error": "The encrypted content could not be verified."}
    with gate(strict_provider, "openai", "--mode", "rescue") as served:
        agent.aim_at(served.url)
        strict_provider.script({"calls": [agent.shell_call(ECHO)]}, {**refusal, "until_gone": "previous_response_id"})
        strict_provider.script("All done.")
        done = agent.ask("Say two words.")
    assert (done.returncode, done.stdout.strip()) == (0, "All done."), done.stderr
    last = strict_provider.requests[-1].body
    assert (last["type"], "previous_response_id" in last) == ("response.create", False)
    assert ("Say two words." in json.dumps(last), ECHOED in json.dumps(last)) == (True, True)


def test_codex_is_rescued_on_its_socket(strict_provider, tmp_path):
    error = "Unsupported parameter: 'prompt_cache_key' is not supported with this model."
    strict_provider.script({"until_gone": "prompt_cache_key", "error": error})
    with gate(strict_provider, "openai", "--mode", "rescue") as served:
        assert_finishes_a_loop(Codex(tmp_path, served.url), strict_provider)
        assert [kind for kind, _ in records(served) if kind != "repaired"] == ["rescued"]
    assert {received.body["type"] for received in strict_provider.requests if received.api} == {"response.create"}


def test_codex_asks_again_for_a_reply_that_is_stopped_on_its_socket(strict_provider, tmp_path):
    with gate(strict_provider, "openai", "--replies", "enforce") as served:
        agent = Codex(tmp_path, served.url)
        strict_provider.script({"calls": [{**agent.shell_call("echo twin"), "id": "call_0"}] * 2})
        assert "twin" not in assert_finishes_a_loop(agent, strict_provider).stderr
        assert records(served) == [("bad_reply", "reply_duplicate_call_id")]
