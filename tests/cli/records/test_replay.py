"""The command that `logs ID` prints gives the verdict that the proxy gave."""

import json
import shlex

import pytest

from tests.support.bodies import BAD, GOOD, PATHS, request, transcript
from tests.support.processes import Served


@pytest.fixture
def hint(cli, tmp_path):
    def hint(settings, api, body, *options):
        store, config = tmp_path / "it's a $store", tmp_path / "turngate.toml"
        config.write_text(settings)
        with Served("--upstream", "mock", "--store", store, "--capture", "--config", config) as served:
            reply = served.http.post(served.url + PATHS[api], content=body if type(body) is bytes else json.dumps(body))
            served.stop()
        shown = cli("logs", reply.headers["x-turngate-request-id"], "--store", store, *options).stdout
        return reply.json()["error"]["findings"], shown.partition("The body was captured: ")[2]

    return hint


@pytest.mark.parametrize(
    ("settings", "api", "body"),
    [
        ('profile = "openai"', "chat", request(temperature=9)),
        ('profile = "anthropic"', "messages", request("chat", "s u")),
        ("", "chat", {"messages": transcript("chat", "u c:a")}),
        ("", "chat", json.dumps(GOOD).encode("utf-16")),
        ('history = "public"', "chat", GOOD),
        (
            '[rules]\nsampling_out_of_range = "reject"\ninterrupted_tool_group = "warn"',
            "chat",
            {**BAD, "tool_choice": "required"},
        ),
        ('[rules]\ninterrupted_tool_group = "off"', "chat", {**BAD, "tool_choice": "required"}),
    ],
)
@pytest.mark.sweep
def test_the_hint_gives_the_same_findings(cli, hint, settings, api, body):
    findings, command = hint(settings, api, body)
    printing, checking = (shlex.split(part)[1:] for part in command.split(" | "))
    done = cli(*checking, "--format=json", input=cli(*printing).stdout_bytes)
    assert (done.exit_code, json.loads(done.stdout)["findings"]) == (1, findings)


def test_a_verdict_of_the_policy_gets_no_check_command(hint):
    _, text = hint('[policy]\nmodels = ["other"]', "chat", GOOD)
    assert "cannot repeat this verdict, which depends on the proxy's policy" in text
    assert "|" not in text


def test_a_plugins_finding_is_replayed_once_the_settings_name_the_plugin(cli, hint, tmp_path):
    plugin = tmp_path / "house rules.py"
    plugin.write_text('import turngate\n@turngate.rule()\ndef no(request):\n    """No."""\n    yield "model", "no."\n')
    settings = f"plugins = [{json.dumps(str(plugin))}]"
    assert "Give `turngate logs` the proxy's --config" in hint(settings, "chat", GOOD)[1]
    findings, command = hint(settings, "chat", GOOD, "--config", tmp_path / "turngate.toml")
    printing, checking = (shlex.split(part)[1:] for part in command.split(" | "))
    done = cli(*checking, "--format=json", input=cli(*printing).stdout_bytes)
    assert (done.exit_code, json.loads(done.stdout)["findings"]) == (1, findings)
