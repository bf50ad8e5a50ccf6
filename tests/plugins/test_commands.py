"""Plugins and provider files in the commands, and in a running proxy."""

import json
import os
import signal

import pytest
from click.testing import CliRunner

from tests.plugins.conftest import EXAMPLES, REFUSAL, instructed, risky
from tests.support.bodies import GOOD, request
from tests.support.processes import eventually
from turngate.cli import main
from turngate.telemetry import metrics

RAISING = """
@turngate.rule()
def fragile(request):
    if request.model == "odd":
        raise KeyError(request.texts[0].text)
"""
WHERE = """
import os

@turngate.rule()
def where(request):
    if request.model == "where":
        yield "model", f"process {os.getpid()}."
"""


def command(*arguments, body=None):
    done = CliRunner().invoke(main, list(map(str, arguments)), json.dumps(body), catch_exceptions=False)
    return done.exit_code, done.output


def test_the_commands_take_plugins():
    own = ("--plugin", EXAMPLES)
    code, said = command("check", "-", *own, body=risky())
    assert (code, "risky_tool_pair" in said) == (1, True)
    assert "Rule 0.\\n\\nRule 1." in command("repair", "-", *own, "--error", REFUSAL, body=instructed())[1]
    assert ["risky_tool_pair", *["reject"] * 5] in map(str.split, command("rules", *own)[1].splitlines())
    assert command("explain", REFUSAL, *own)[1].startswith("too_many_system_messages: warns on every API")


def test_a_provider_file_is_selected_by_the_host_in_a_saved_request(tmp_path):
    folder = tmp_path / "providers"
    folder.mkdir()
    (folder / "acme.toml").write_text('hosts = ["acme.example"]\nextends = "openai"\nrules.too_many_tools.limit = 1')
    (file := tmp_path / "sent.sh").write_text(
        f"curl https://acme.example/v1/chat/completions -d '{json.dumps(risky())}'"
    )
    assert command("check", file)[0] == 0
    assert "too_many_tools" in command("check", file, "--providers", folder)[1]
    (folder / "acme.toml").write_text("host = 1")
    code, said = command("check", file, "--providers", folder)
    assert (code, f"{folder / 'acme.toml'}: host: unknown key" in said) == (2, True)


def test_a_command_names_a_rule_that_raises(plugin):
    path = plugin(RAISING)
    code, said = command("check", "-", "--plugin", path, body=request("chat", model="odd"))
    assert (code, f"the rule fragile raised KeyError ({path}, line 5)" in said) == (2, True)


def test_the_proxy_rejects_by_one_example_and_rescues_by_the_other(serve, upstream, tmp_path):
    def behave(call):
        refuses = call.body.count(b'"system"') > 3
        call.reply(*((json.dumps({"error": {"message": REFUSAL}}).encode(), 400) if refuses else ()))

    upstream.behave = behave
    served = serve("--upstream", upstream.url, "--mode", "rescue", "--plugin", EXAMPLES, "--store", tmp_path / "db")
    rejected = served.post(risky())
    assert (rejected.status_code, rejected.headers["x-turngate-rule"], upstream.calls) == (400, "risky_tool_pair", [])
    rescued = served.post(instructed())
    assert (rescued.status_code, len(upstream.calls)) == (200, 2)
    assert [edit["rule"] for edit in served.event("rescued", rescued)["edits"]] == ["too_many_system_messages"]
    assert served.metric("findings_total", rule="risky_tool_pair") == 1

    record = f"{served.admin}/api/records/{rejected.headers['x-turngate-request-id']}"
    explained = eventually(lambda: served.http.get(record).json().get("explanations"))
    assert explained["risky_tool_pair"].startswith("A tool that deletes")
    assert served.http.post(f"{served.admin}/api/check", json=risky()).json()["explanations"] == explained
    eventually(lambda: "risky_tool_pair" in command("report", "--store", tmp_path / "db")[1])
    assert "unknown" not in command("logs", "--store", tmp_path / "db", "--rule", "risky_tool_pair")[1]


def test_a_large_body_meets_the_same_rules_in_the_process_pool(serve, upstream, plugin):
    where, raising = plugin(WHERE), plugin(RAISING)
    served = serve("--upstream", upstream.url, "--mode", "repair", "--plugin", where, "--plugin", raising)
    where.unlink()
    messages = [{"role": "user", "content": "SECRET"}] * 20_000
    here, there = (served.post({"model": "where", "messages": some}).text for some in (messages[:1], messages))
    assert f"process {served.process.pid}." in here
    assert "where at model: process" in there
    assert f"process {served.process.pid}." not in there
    for some in (messages[:1], messages):
        failed = served.post({"model": "odd", "messages": some})
        assert (failed.status_code, "the rule fragile raised KeyError" in failed.text) == (500, True)
        assert str(raising) not in failed.text
    eventually(lambda: "".join(served.out).count(f"{raising}, line 5") == 2)
    assert ("SECRET" not in "".join(served.out), upstream.calls) == (True, [])


def test_observe_forwards_a_request_on_which_a_rule_raises(serve, upstream, plugin):
    served = serve("--upstream", upstream.url, "--mode", "observe", "--plugin", plugin(RAISING))
    assert served.post(request("chat", model="odd")).status_code == 200
    eventually(lambda: "the rule fragile raised" in "".join(served.out))


def test_a_reload_brings_new_rules_to_every_worker_and_to_the_metrics(serve, upstream, plugin):
    path = plugin("@turngate.rule()\ndef first(request): pass")
    served = serve("--upstream", upstream.url, "--plugin", path, "--workers", 2)

    def reload(text, event):
        before = len(served.events(event))
        path.write_text(text)
        os.kill(served.process.pid, signal.SIGHUP)
        eventually(lambda: len(served.events(event)) == before + 2)

    def statuses(body):
        return [served.post(body, headers={"connection": "close"}).status_code for _ in range(8)]

    assert statuses(risky()) == [200] * 8
    reload(EXAMPLES.read_text(), "reloaded")
    assert (statuses(risky()), served.post(GOOD).status_code) == ([400] * 8, 200)
    reload("def (:", "reload_failed")
    assert statuses(risky()) == [400] * 8
    eventually(lambda: f"{path}, line 1" in served.stderr and "plugins changed" in served.stderr)
    assert served.metric("findings_total", rule="risky_tool_pair") == 16


@pytest.mark.parametrize(("rules", "fits"), [(["a", "b", "c"], True), (["b", "c", "d"], False)])
def test_the_metrics_say_when_they_have_no_room_for_more_rules(monkeypatch, rules, fits):
    monkeypatch.setattr(metrics, "_SPARE_RULES", 2)
    counters = metrics.Metrics(["default"], rules=["a"])
    assert (counters.add_rules(["b"]), counters.add_rules(rules)) == (True, fits)


@pytest.mark.parametrize("advice", ["risky_tool_pair=warn", "too_many_system_messages=off"])
def test_explain_offers_a_lower_severity_than_the_rule_has(advice):
    done = CliRunner().invoke(main, ["explain", advice.partition("=")[0], "--plugin", str(EXAMPLES)])
    assert f"--rule {advice}," in done.stdout
