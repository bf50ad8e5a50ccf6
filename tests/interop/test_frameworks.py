import os
import subprocess
from pathlib import Path

import pytest

from tests.interop import environments
from tests.interop.coding_agents import SOURCE
from tests.support.processes import Served

AGENTS = Path(__file__).with_name("agents")
FINISHED = ["tool ran", "The tool results arrived in good order."]
# No framework may use a real key, or report to its makers.
QUIET = {
    "OPENAI_API_KEY": "test",
    "ANTHROPIC_API_KEY": "test",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}
RUNS = [
    *(("frameworks", "with_langchain.py", api) for api in ("chat", "responses", "messages")),
    *(("frameworks", "with_pydantic_ai.py", api) for api in ("chat", "responses", "messages")),
    *(("frameworks", "with_openai_agents.py", api) for api in ("chat", "responses")),
    *(("frameworks", "with_agent_framework.py", api) for api in ("chat", "responses")),
    ("litellm", "with_litellm.py", "chat"),
    ("node", "with_node.cjs", "chat"),
]


@pytest.fixture
def run(strict_provider, tmp_path):
    """Runs an agent through a proxy. Returns what it printed, and the proxy's records."""

    def run(environment, script, api, how, mode="enforce"):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **QUIET}
        if environment == "node":
            program, env["NODE_PATH"] = "node", str(environments.node_modules())
        else:
            program, env["PYTHONPATH"] = environments.python(environment), SOURCE
        profile = "anthropic" if api == "messages" else "openai"
        with Served(
            "--upstream", strict_provider.url, "--profile", profile, "--mode", mode, "--store", "none"
        ) as served:
            command = [program, AGENTS / script, f"{served.url}/v1", api, how]
            done = subprocess.run(command, env=env, cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=180)
            served.stop()
        events = ("rejected", "warned", "repaired", "upstream_rejected")
        return done.stdout.splitlines(), [(event, line["rule"]) for event in events for line in served.events(event)]

    return run


@pytest.mark.parametrize("how", ["plain", "stream"])
@pytest.mark.parametrize(("environment", "script", "api"), RUNS)
def test_a_tool_loop_finishes_with_no_finding(run, strict_provider, environment, script, api, how):
    assert run(environment, script, api, how) == (FINISHED, [])
    seen = [(received.api, bool(received.body.get("stream"))) for received in strict_provider.requests]
    assert seen == [(api, how == "stream")] * 2


@pytest.mark.parametrize(
    ("core", "how", "mode", "expected"),
    [
        ("1.13.0", "stream", "enforce", (["tool ran"], [("rejected", "duplicated_turn")])),
        ("1.13.0", "stream", "repair", (FINISHED, [("repaired", "duplicated_turn")])),
        ("1.13.0", "plain", "enforce", (FINISHED, [])),
        ("1.14.0", "stream", "enforce", (FINISHED, [])),
        ("1.14.0", "plain", "enforce", (FINISHED, [])),
    ],
)
def test_the_harness_agent_that_sends_its_turn_twice(run, strict_provider, core, how, mode, expected):
    """https://github.com/microsoft/agent-framework/issues/7591"""
    strict_provider.script({"calls": [{"name": "get_weather"}]})
    assert run(f"core-{core}", "with_agent_framework.py", "harness", how, mode) == expected


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_guards_advice_for_a_langchain_model_works(run, strict_provider, api):
    printed, records = run("frameworks", "guarded_langchain.py", api, "plain")
    assert (printed, records) == ([*["orphan_tool_result"] * 3, "Hello from turngate's mock provider."], [])
    assert len(strict_provider.requests) == 1
