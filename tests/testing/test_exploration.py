"""`@pytest.mark.turngate(explore=N)`, as a user's suite meets it."""

import re
import textwrap

import pytest

AGENT = """
import json, signal, unittest, urllib.request, pytest

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]

def talk(provider, history, keep=1000):
    for _ in range(2):
        history.append({"role": "user", "content": "Is it raining?"})
        while history[-1]["role"] != "assistant":
            body = json.dumps({"model": "m", "messages": history[-keep:], "tools": TOOLS}).encode()
            try:
                with urllib.request.urlopen(provider.base_url + "/chat/completions", body) as reply:
                    history.append(message := json.load(reply)["choices"][0]["message"])
            except urllib.error.HTTPError as error:
                error.close()
                raise
            for call in message.get("tool_calls", ()):
                history.append({"role": "tool", "tool_call_id": call["id"], "content": "rain"})
    return history[-1]["content"]
"""
SUITE = """
pytestmark = pytest.mark.turngate(explore=8)
log = []

@pytest.fixture(scope="module")
def wide():
    log.append("wide")
    yield
    raise RuntimeError(f"wide ended after {log.count('wide')} set-up and {log.count('fresh')} runs")

@pytest.fixture
def history():
    return []

@pytest.fixture
def talked(strict_provider):
    return talk(strict_provider, [])

@pytest.mark.asyncio
async def test_sound_async(strict_provider, history, tmp_path):
    assert talk(strict_provider, history) == "The tool results arrived in good order."

def test_sound_with_a_fixture_that_raises_on_a_500(talked):
    pass

class TestMethods:
    def test_sound_with_state_on_self(self, strict_provider):
        self.history = vars(self).get("history", [])
        talk(strict_provider, self.history)
        self.history.append({"role": "tool", "tool_call_id": "stale", "content": ""})

class TestUnit(unittest.TestCase):
    @pytest.fixture(autouse=True)
    def provider(self, strict_provider):
        self.provider = strict_provider

    def test_sound(self):
        self.assertIn("good order", talk(self.provider, []))

    def test_fails_in_unittest(self):
        talk(self.provider, [], keep=4)

def test_fails_by_its_own_assertion(strict_provider):
    assert talk(strict_provider, []) == "something else"

@pytest.mark.asyncio
async def test_fails_async(strict_provider, history):
    talk(strict_provider, history, keep=4)

@pytest.mark.xfail(strict=True)
def test_known_bug(strict_provider):
    talk(strict_provider, [], keep=4)

@pytest.mark.turngate(explor=3)
def test_misspelt():
    pass

def test_no_request():
    pass

@pytest.mark.skip
def test_skipped():
    pass

@pytest.mark.turngate(explore="many")
def test_bad_number():
    pass

def test_sound_and_last(strict_provider, history, wide):
    log.append("fresh" if not history else "stale")
    talk(strict_provider, history)
"""
TRIMMER = """
{mark}
def test_trimmer(strict_provider):
{script}
    strict_provider.script({{"calls": [{{"name": "weather"}}]}}, "Rain.")
    talk(strict_provider, [], keep=4)
"""


@pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["alone", "xdist"])
def test_only_a_broken_request_counts_after_the_first_run(pytester, options):
    pytester.makepyfile(AGENT + SUITE)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=6, failed=3, xfailed=1, skipped=1, errors=3)
    assert re.search(r"test_fails_in_unittest _+\n(.gw0.*\n)?Exploring led to a broken request", result.stdout.str())
    assert re.search(r"mark.turngate: .*explor.*explore", result.stdout.str())
    assert "explore did nothing" in result.stdout.str()
    assert "did not lead there again" not in result.stdout.str()
    for said in ("wide ended after 1 set-up and 9 runs", "explore must be a number", "^ orphan_tool_result"):
        assert said in result.stdout.str()


def test_a_time_limit_is_not_hidden(pytester):
    pytest.importorskip("pytest_timeout")
    hanging = """
@pytest.mark.timeout(600)
@pytest.mark.turngate(explore=25)
def test_hangs(strict_provider, runs=[]):
    runs.append(talk(strict_provider, []))
    if len(runs) == 2:
        signal.raise_signal(signal.SIGALRM)  # The time is up.
"""
    pytester.makepyfile(AGENT + hanging)
    pytester.runpytest_subprocess().assert_outcomes(failed=1)


def test_the_printed_script_replays_the_failure(pytester):
    pytester.makepyfile(AGENT + TRIMMER.format(mark="@pytest.mark.turngate(explore=25)", script=""))
    printed = pytester.runpytest_subprocess().stdout.str()
    script = re.search(r"^strict_provider\.script\($.*?^\)$", printed, re.MULTILINE | re.DOTALL)[0]
    assert len(script.splitlines()) <= 2 + 3
    pasted = TRIMMER.format(mark="", script=textwrap.indent(script, "    "))
    pytester.makepyfile(test_pasted=AGENT + pasted, test_plain=AGENT + TRIMMER.format(mark="", script=""))
    result = pytester.runpytest_subprocess("test_pasted.py", "test_plain.py")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*^ orphan_tool_result*", "FAILED test_pasted.py*"])


def test_a_request_that_the_guard_rejects_is_found(pytester):
    guarded = """
import openai, turngate

@pytest.mark.turngate(explore=1)
def test_answers_only_the_first_call(strict_provider, request):
    assert request.node.user_properties == [("ticket", "7")]
    history = [{"role": "user", "content": "Is it raining?"}]
    with turngate.guard(openai.OpenAI(base_url=strict_provider.base_url, api_key="k")) as client:
        asked = client.chat.completions.create(model="m", messages=history, tools=TOOLS).choices[0].message
        history += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "rain"}]
        try:
            client.chat.completions.create(model="m", messages=history, tools=TOOLS)
        except ValueError as error:
            raise RuntimeError("The turn failed.") from error
"""
    pytester.makeconftest('def pytest_itemcollected(item): item.user_properties.append(("ticket", "7"))')
    pytester.makepyfile(AGENT + guarded)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["turngate.guard rejected it:", "*unanswered_tool_call*", "strict_provider.script("])
    assert "did not lead there again" not in result.stdout.str()
