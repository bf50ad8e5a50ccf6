"""Scripting and exploring from outside Python: the control routes, and the commands' options."""

import json
import re
import subprocess
import sys

import httpx
import pytest

from tests.support.bodies import request
from tests.support.processes import COMMAND, run

# It keeps the last four messages. With "drive", it explores through the control routes.
TRIMMER = """
import contextlib, json, os, sys, urllib.request

def post(route, body):
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + route, json.dumps(body).encode()) as reply:
        return json.load(reply)

def talk():
    history, tools = [], [{"type": "function", "function": {"name": "a", "parameters": {"type": "object"}}}]
    for _ in range(6):
        history.append({"role": "user", "content": "Hi"})
        while history[-1]["role"] != "assistant":
            body = {"model": "m", "messages": history[-4:], "tools": tools}
            history.append(message := post("/chat/completions", body)["choices"][0]["message"])
            for call in message.get("tool_calls", ()):
                history.append({"role": "tool", "tool_call_id": call["id"], "content": "rain"})

state = post("/mock/explore", {"runs": 25}) if "drive" in sys.argv else {"again": True}
while state["again"]:
    with contextlib.suppress(OSError):
        talk()
    state = post("/mock/next", {}) if "drive" in sys.argv else {"again": False}
print(state.get("failure"))
"""


def script_in(text):
    return re.search(r"^\[$.*?^\]$", text, re.MULTILINE | re.DOTALL)[0]


def behind_run(*options, arguments=()):
    return run("run", "--check", "--upstream", "mock", *options, "--", sys.executable, "-c", TRIMMER, *arguments)


def test_a_posted_script_replaces_the_one_before(strict_provider):
    strict_provider.script("old")
    assert httpx.post(f"{strict_provider.base_url}/mock/script", json=["new"]).json() == {"replies": 1}
    assert '"new"' in httpx.post(f"{strict_provider.base_url}/chat/completions", json=request()).text


@pytest.mark.parametrize(
    ("route", "body", "said"),
    [
        ("script", b"{oops", "not JSON"),
        ("script", b"\xff", "not JSON"),
        ("script", b"", "must be a JSON list"),
        ("script", b'["a", {"txet": 1}]', "reply 2: txet"),
        ("explore", b'{"runs": true}', "number of runs"),
        ("next", b"", "no exploration is under way"),
    ],
)
def test_a_bad_command_is_explained(strict_provider, route, body, said):
    reply = httpx.post(f"{strict_provider.url}/mock/{route}", content=body)
    assert (reply.status_code, said in reply.json()["error"]["message"]) == (400, True)


@pytest.mark.sweep
def test_a_client_explores_through_the_proxy_and_the_script_replays(tmp_path):
    assert behind_run().returncode == 0
    found = behind_run(arguments=["drive"])
    assert (found.returncode, found.stdout.split()[0]) == (1, "orphan_tool_result")
    assert len(json.loads(script_in(found.stdout))) <= 3
    (tmp_path / "script.json").write_text(script_in(found.stdout))
    assert "orphan_tool_result" in behind_run("--script", tmp_path / "script.json").stderr


def test_mock_and_run_give_the_same_replies_for_a_seed():
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "mock", "--port", "0", "--explore", "0"], **options) as mock:
        try:
            url = re.search(r"http://\S+/v1", mock.stderr.readline())[0]
            subprocess.run([sys.executable, "-c", TRIMMER], env={"OPENAI_BASE_URL": url}, check=True, timeout=60)
        finally:
            mock.terminate()
        printed = mock.communicate()[0]
    assert "^ orphan_tool_result" in printed
    assert script_in(printed) == script_in(behind_run("--explore", "0").stderr)


def test_run_does_not_ignore_a_seed_that_no_mock_would_use():
    done = run("run", "--explore", "1", "--", sys.executable, "-c", "")
    assert (done.returncode, "need --upstream mock" in done.stderr) == (2, True)
