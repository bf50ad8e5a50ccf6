import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.support.bodies import BAD, GOOD
from tests.support.processes import COMMAND, PATIENCE, run
from turngate.cli.run.variables import routing
from turngate.proxy.inbound.target import Targets
from turngate.settings import Settings, SettingsError
from turngate.settings.upstreams import resolve_upstreams

POST = """
import os, signal, sys, time, urllib.error, urllib.request
def post(body):
    try:
        return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode()).status
    except urllib.error.HTTPError as error:
        return error.code
"""
COUNTS_SIGNALS = f"""{POST}
got = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: got.append(number))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
print(post({json.dumps(GOOD)!r}), got, "end")
sys.exit(7)
"""


def posting(*bodies, then=""):
    return [sys.executable, "-c", f"{POST}print(*map(post, sys.argv[1:]))\n{then}", *map(json.dumps, bodies)]


def test_a_variable_goes_on_to_what_it_held_and_the_streams_are_the_commands(upstream):
    command = posting(GOOD, BAD, BAD, then="print(input())")
    done = run("run", "--", *command, input="typed\n", env={"OPENAI_BASE_URL": f"{upstream.url}/gateway"})
    assert (done.returncode, done.stdout) == (0, "200 400 400\ntyped\n")
    assert [call.target for call in upstream.calls] == ["/gateway/chat/completions"]
    total, cause = done.stderr.splitlines()
    assert total == "turngate: 3 requests, 2 broken (2 rejected, 1 forwarded)"
    assert cause.startswith("  2 x rejected: interrupted_tool_group at messages[2]")


def test_the_summary_tells_of_a_refusal_and_of_its_cure(upstream, tmp_path):
    error = b'{"error": {"message": "Unsupported parameter: \'temperature\' is not supported with this model."}}'
    upstream.behave = lambda call: call.reply(error, 400) if b"temperature" in call.body else call.reply()
    options = ("run", "--upstream", upstream.url, "--store", tmp_path / "my db")
    done = run(*options, "--check", *posting({**GOOD, "temperature": 1}))
    total, cause, outcome, hint = done.stderr.splitlines()
    assert (done.returncode, total) == (0, "turngate: 1 request, 1 refused by the provider (1 forwarded)")
    assert cause.startswith("  1 x upstream_rejected: field_refused at temperature")
    assert outcome.endswith("Rescue mode would edit it and send it again.")
    assert hint.startswith(f"`turngate logs --store '{tmp_path}/my db'`")
    done = run(*options, "--mode", "rescue", *posting({**GOOD, "temperature": 1}))
    assert done.stderr.startswith("turngate: 1 request, 1 broken (1 rescued)\n")


def test_the_summary_tells_of_failures_that_leave_no_record(upstream, tmp_path):
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "Incorrect API key provided"}}', 401)
    done = run("run", "--upstream", upstream.url, "--store", tmp_path / "db", *posting(GOOD, GOOD))
    assert done.stderr.splitlines()[1:] == ["  2 x the provider answered 401."]
    plugin = tmp_path / "mine.py"
    plugin.write_text('import turngate\n@turngate.rule()\ndef mine(request):\n    "Fails."\n    yield 1 / 0\n')
    done = run("run", "--upstream", upstream.url, "--plugin", plugin, *posting(GOOD))
    assert all(word in done.stderr for word in ("1 x internal_error:", "ZeroDivisionError", "mine.py"))


@pytest.mark.parametrize(("body", "own", "code"), [(GOOD, 0, 0), (BAD, 0, 1), (BAD, 5, 5)])
def test_check_fails_only_a_run_that_would_have_passed(upstream, body, own, code):
    command = posting(body, then=f"sys.exit({own})")
    assert run("run", "--check", "--mode", "observe", "--upstream", upstream.url, *command).returncode == code


@pytest.mark.parametrize(
    ("flag", "command", "code"),
    [
        ("--check", ["true"], 0),
        ("--require-requests", ["true"], 1),
        ("--require-requests", ["sh", "-c", "exit 5"], 5),
        ("--require-requests", posting(then="urllib.request.urlopen(os.environ['OPENAI_BASE_URL'] + '/models')"), 1),
        ("--require-requests", posting(GOOD), 0),
    ],
)
@pytest.mark.sweep
def test_a_run_can_be_required_to_check_a_request(upstream, flag, command, code):
    assert run("run", flag, "--upstream", upstream.url, "--", *command).returncode == code


def test_no_request_no_command_and_a_killed_one():
    done = run("run", "sh", "-c", "kill -9 $$")
    assert (done.returncode, "no request came" in done.stderr) == (137, True)
    done = run("run", "--", "no-such-program")
    assert (done.returncode, 'cannot run "no-such-program"' in done.stderr) == (127, True)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_reaches_the_command_once_and_the_proxy_stays(upstream, send, number):
    command = [*COMMAND, "run", "--upstream", upstream.url, sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (f"200 [{int(number)}] end\n", 7)


def test_ctrl_c_on_a_terminal_is_the_commands(upstream):
    ours, theirs = pty.openpty()
    on_terminal = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    command = [*on_terminal, *COMMAND, "run", "--upstream", upstream.url, sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdin=theirs) as process, open(ours, "r+b", buffering=0) as terminal:
        os.close(theirs)
        assert terminal.readline() == b"ready\r\n"
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"200 [2] end\r\n")
        assert process.wait(PATIENCE) == 7


def reached(variable, added, environ=(), **settings):
    """The URL that a request goes on to, or None if the variable is left alone. Nothing is sent."""
    made = routing(Settings(**settings), dict(environ))
    if variable not in made.paths:
        return None
    target = Targets(resolve_upstreams(made.settings, {})).resolve((made.paths[variable] + added).encode())
    return "/".join(target.upstream.url.split("/")[:3]) + target.upstream_path.decode()


@pytest.mark.parametrize(
    ("variable", "added", "environ", "url"),
    [
        ("OPENAI_API_BASE", "/responses", {}, "https://api.openai.com/v1/responses"),
        ("OPENAI_API_BASE", "/responses", {"OPENAI_BASE_URL": "http://a"}, "http://a/responses"),
        (
            "OPENAI_API_BASE",
            "/models",
            {"OPENAI_BASE_URL": "http://a", "OPENAI_API_BASE": "http://b/v1/"},
            "http://b/v1/models",
        ),
        ("OPENAI_BASE_URL", "/models", {"OPENAI_BASE_URL": "nonsense"}, None),
        ("ANTHROPIC_BASE_URL", "/v1/messages", {}, "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/messages", {}, "https://api.anthropic.com/v1/messages"),
        ("ANTHROPIC_BASE_URL", "/v1/messages", {"ANTHROPIC_BASE_URL": "http://a/x"}, "http://a/x/v1/messages"),
        ("GOOGLE_GEMINI_BASE_URL", "/v1beta/models", {}, "https://generativelanguage.googleapis.com/v1beta/models"),
        ("GOOGLE_VERTEX_BASE_URL", "/v1/x", {}, None),
        (
            "GOOGLE_VERTEX_BASE_URL",
            "/v1/x",
            {"GOOGLE_CLOUD_LOCATION": "global"},
            "https://aiplatform.googleapis.com/v1/x",
        ),
        (
            "ANTHROPIC_VERTEX_BASE_URL",
            "/x",
            {"CLOUD_ML_REGION": "us-east5"},
            "https://us-east5-aiplatform.googleapis.com/v1/x",
        ),
        ("GEMINI_API_BASE", "/models/m", {}, "https://generativelanguage.googleapis.com/v1beta/models/m"),
        ("GEMINI_API_BASE", "/v1beta/files", {}, "https://generativelanguage.googleapis.com/v1beta/files"),
        ("GEMINI_API_BASE", "/models/m", {"GEMINI_API_BASE": "http://a/v1alpha"}, "http://a/v1alpha/models/m"),
        ("ANTHROPIC_BASE_URL", "/messages", {"ANTHROPIC_BASE_URL": "http://a"}, "http://a/v1/messages"),
        ("ANTHROPIC_FOUNDRY_BASE_URL", "/v1/messages", {}, None),
        ("ANTHROPIC_AWS_BASE_URL", "/v1/messages", {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"}, None),
        ("AZURE_OPENAI_ENDPOINT", "/openai", {}, None),
        ("AZURE_OPENAI_ENDPOINT", "/openai/v1/x", {"AZURE_OPENAI_ENDPOINT": "http://a/"}, "http://a/openai/v1/x"),
        ("ANTHROPIC_BEDROCK_BASE_URL", "/x", {"AWS_REGION": "eu-west-1"}, None),
        (
            "ANTHROPIC_BEDROCK_BASE_URL",
            "/x",
            {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"},
            "https://bedrock-runtime.eu-west-1.amazonaws.com/x",
        ),
    ],
)
def test_where_each_variable_leads(variable, added, environ, url):
    assert reached(variable, added, environ) == url


def test_the_settings_come_before_the_variables():
    held, named = {"OPENAI_BASE_URL": "http://held"}, {"openai": {"url": "http://named/v1"}}
    assert reached("OPENAI_BASE_URL", "/x", held, upstream="http://given/v1") == "http://given/v1/x"
    assert reached("OPENAI_BASE_URL", "/x", held, upstream="http://given", upstreams=named) == "http://named/v1/x"
    with pytest.raises(SettingsError, match="would go to every vendor"):
        routing(Settings(api_key_env="KEY"), {})


def test_the_commands_environment():
    environ = {"HTTP_PROXY": "http://corporate", "NO_PROXY": "intranet", "OPENAI_API_KEY": "own"}
    made = routing(Settings(upstream="mock"), environ).environment("http://127.0.0.1:9", environ)
    assert (made["OPENAI_BASE_URL"], made["no_proxy"]) == ("http://127.0.0.1:9/v1", "intranet,127.0.0.1")
    assert (made["OPENAI_API_KEY"], made["ANTHROPIC_API_KEY"]) == ("own", "turngate-mock")
    assert "--aws-sign" in routing(Settings(), {"CLAUDE_CODE_USE_BEDROCK": "1"}).left_out[0]
    made = routing(Settings(), {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"})
    assert ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME" in made.paths, "only over HTTPS" in made.left_out[0]) == (False, True)


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_check_fails_a_run_in_which_a_rule_crashed(upstream, tmp_path, mode):
    (plugin := tmp_path / "theirs.py").write_text(
        'import turngate\n@turngate.rule()\ndef crashes(request):\n    """It has a bug."""\n    yield request.nothing\n'
    )
    done = run("run", "--upstream", upstream.url, "--mode", mode, "--plugin", plugin, "--check", *posting(GOOD))
    total, cause = done.stderr.splitlines()
    assert (done.returncode, total) == (1, "turngate: 1 request, 1 that could not be checked (1 internal_error)")
    assert "theirs.py" in cause


def test_trim_without_rescue_draws_a_warning():
    done = run("run", "--upstream", "mock", "--trim", "stuck", "true")
    assert "nothing will be trimmed" in done.stderr
