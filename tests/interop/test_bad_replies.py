"""With `replies = "enforce"`, a framework does not run the tool of a bad reply. Without it, it does."""

import os
import subprocess

import pytest

from tests.interop import environments
from tests.interop.test_frameworks import AGENTS, QUIET
from tests.support.processes import Served

# Either call would run: the arguments are good, and only the id is at fault.
TWINS = {"text": "Looking.", "calls": [{"name": "get_weather", "arguments": {"city": "Oslo"}, "id": "call_1"}] * 2}
FRAMEWORKS = ("with_langchain.py", "with_pydantic_ai.py")


@pytest.fixture
def run(strict_provider, tmp_path):
    def run(script, api, how, replies):
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **QUIET}
        with Served("--upstream", strict_provider.url, "--replies", replies, "--store", "none") as served:
            command = [environments.python("frameworks"), AGENTS / script, f"{served.url}/v1", api, how]
            done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=180)
            served.stop()
        return done, [(line["rule"], line["reply_withheld"]) for line in served.events("bad_reply")]

    return run


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("script", FRAMEWORKS)
def test_a_bad_stream_raises_and_runs_no_tool(run, strict_provider, script, api):
    strict_provider.script(TWINS)
    done, records = run(script, api, "stream", "enforce")
    assert "tool ran" not in done.stdout
    assert (done.returncode, "reply_duplicate_call_id" in done.stderr) == (1, True)
    assert records == [("reply_duplicate_call_id", True)]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
@pytest.mark.parametrize("script", FRAMEWORKS)
def test_a_bad_reply_in_one_piece_is_asked_for_again(run, strict_provider, script, api):
    strict_provider.script(TWINS, "It is raining.")
    done, records = run(script, api, "plain", "enforce")
    assert (done.stdout.splitlines(), records) == (["It is raining."], [("reply_duplicate_call_id", True)])


def test_in_observe_the_same_reply_runs_its_tool(run, strict_provider):
    strict_provider.script(TWINS)
    done, records = run("with_langchain.py", "chat", "stream", "observe")
    assert ("tool ran" in done.stdout, records) == (True, [("reply_duplicate_call_id", False)])
