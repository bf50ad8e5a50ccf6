"""`turngate diagnose`, before a provider on loopback."""

import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.diagnose import BARE, long_request
from tests.support.processes import COMMAND, PATIENCE, eventually, run
from turngate.apis import APIS


def faulty(api="chat"):
    body = long_request(api, messages=8, tools=2)
    body[APIS[api].transcript_key][2] = APIS[api].message("user", "secretaa \x1b[2J secretbb")
    return body


@pytest.fixture
def file(write):
    return write("request.json", faulty())


@pytest.fixture
def diagnose(cli, provider):
    return lambda *arguments, **options: cli("diagnose", "--upstream", f"{provider.url}/v1", *arguments, **options)


def keys(provider, header="authorization"):
    return {tuple(call.values(header)) for call in provider.calls}


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_nothing_is_sent_without_consent(diagnose, provider, file, answer):
    done = diagnose(file, input=answer)
    assert (done.exit_code, provider.connections) == (2, 0)
    for said in ("up to 40 probes", f"{provider.url}/v1/chat/completions", "9 messages, 2 tools", "nothing was sent"):
        assert said in done.stderr


def test_it_ends_with_the_place_the_edit_the_smallest_request_and_the_cost(diagnose, provider, file):
    done = diagnose(file, input="y\n")
    assert done.exit_code == 1
    for said in ("messages[2].content", "U+001B", "took those characters out", '"content": "\\u001b"'):
        assert said in done.stdout
    assert f"Sent {len(provider.calls)} probes. The provider accepted " in done.stdout
    assert f"{len(provider.calls):3}  accepted" in done.stderr
    assert "\x1b" not in done.output
    assert "secretaa" not in done.output


@pytest.mark.parametrize(
    ("api", "variable", "header", "path"),
    [
        ("chat", "OPENAI_API_KEY", "authorization", "/v1/chat/completions"),
        ("responses", "OPENAI_API_KEY", "authorization", "/v1/responses"),
        ("messages", "ANTHROPIC_API_KEY", "x-api-key", "/v1/messages"),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key", "/models/m:generateContent"),
        ("converse", "AWS_BEARER_TOKEN_BEDROCK", "authorization", "/model/m/converse"),
    ],
)
def test_json_and_the_usual_key_on_every_api(diagnose, provider, write, api, variable, header, path):
    file = write("request.json", faulty(api))
    done = diagnose(file, "--yes", "--format=json", "--model=m", "--api", api, env={variable: "made-up-key"})
    found = json.loads(done.stdout)
    assert done.exit_code == 1
    assert [one["param"].partition(".")[0] for one in found["culprits"]] == [f"{APIS[api].transcript_key}[2]"]
    assert found["probes"] == len(provider.calls)
    assert found["accepted"] == sum(not provider.refuses(json.loads(call.body)) for call in provider.calls)
    assert provider.refuses(found["smallest"])
    assert "secret" not in done.stdout
    assert all(call.target.endswith(path) and call.values(header)[0].endswith("made-up-key") for call in provider.calls)
    assert "made-up-key" not in done.output


def test_a_named_key_beats_the_usual_one_and_is_never_shown(diagnose, provider, file):
    provider.behave = lambda call: call.reply(b'{"error": {"message": "Incorrect API key: my-own-key"}}', 401)
    done = diagnose(file, "-y", "--api-key-env=MINE", env={"MINE": "my-own-key", "OPENAI_API_KEY": "other"})
    assert (done.exit_code, keys(provider)) == (2, {("Bearer my-own-key",)})
    assert "refused the key" in done.stdout
    assert "my-own-key" not in done.output


def test_a_secret_in_the_query_or_in_a_header_is_not_shown_either(diagnose, provider, file):
    provider.behave = lambda call: call.reply(f"Bad: {call.target} {call.values('x-token')}".encode(), 401)
    query = "api-version=2024&key=hidden-1&code=hidden-3"
    done = diagnose(file, "-y", f"--upstream={provider.url}/v1?{query}", "--header=X-Token: hidden-2")
    assert ("api-version=2024" in done.stdout, "hidden" in done.output) == (True, False)


def test_a_key_that_no_header_can_carry_is_named_by_its_variable(diagnose, provider, file):
    done = diagnose(file, "-y", env={"OPENAI_API_KEY": "\u201cmade-up-key\u201d"})
    assert (done.exit_code, provider.connections) == (2, 0)
    assert ("OPENAI_API_KEY" in done.stderr, "made-up-key" in done.output) == (True, False)


def test_a_web_page_is_no_sign_that_the_provider_takes_the_request(diagnose, provider, file):
    provider.behave = lambda call: call.reply(b"\n<!doctype html><p>Sign in")
    done = diagnose(file, "-y")
    assert (done.exit_code, "a web page" in done.stdout, "--upstream" in done.stdout) == (2, True, True)


def test_words_that_remain_in_the_smallest_request_are_pointed_out(diagnose, write):
    file = write("request.json", faulty() | {"model": "ft:gpt-4o:acme::1"})
    assert "Your own words may remain in model," in diagnose(file, "-y").stdout
    assert json.loads(diagnose(file, "-y", "--format=json").stdout)["smallest_holds_text"]


def test_a_file_alone_cannot_draw_probes_or_a_key_to_its_own_address(cli, provider, write):
    file = write("call.sh", f"curl {provider.url}/v1/chat/completions -d '{json.dumps(faulty())}'")
    done = cli("diagnose", file, "--yes", env={"OPENAI_API_KEY": "made-up-key"})
    assert (done.exit_code, provider.connections) == (2, 0)
    assert cli("diagnose", file, input="y\n", env={"OPENAI_API_KEY": "made-up-key"}).exit_code == 1
    assert keys(provider) == {()}


def test_a_redirect_is_not_followed(diagnose, provider, file):
    provider.behave = lambda call: call.reply(b"", 307, [("location", f"{provider.url}/elsewhere")])
    assert (diagnose(file, "-y").exit_code, len(provider.calls)) == (2, 1)


def test_a_request_that_works_exits_with_0(diagnose, write):
    done = diagnose(write("request.json", long_request("chat", 4, 1)), "--yes")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "The provider takes this request.")


def test_a_saved_conversation_that_works_is_not_called_the_whole_request(diagnose):
    done = diagnose(Path(__file__).parents[2] / "formats/saved/codex.jsonl", "--yes")
    assert (done.exit_code, "may lack the agent's tools" in done.stdout) == (0, True)


def test_too_few_probes_exit_with_2(diagnose, provider, file):
    done = diagnose(file, "--yes", "--max-probes=3")
    assert (done.exit_code, len(provider.calls)) == (2, 3)
    assert "--max-probes" in done.stdout


@pytest.mark.parametrize(("retry_after", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", 1)])
def test_retry_after(diagnose, provider, file, monkeypatch, retry_after, seconds):
    usual, waits = provider.behave, []
    monkeypatch.setattr("turngate.cli.diagnose.sender.Sender.wait", lambda self, seconds: waits.append(seconds))
    provider.behave = lambda call: (
        call.reply(b"Slow down", 429, [("retry-after", retry_after)]) if len(provider.calls) == 3 else usual(call)
    )
    assert (diagnose(file, "--yes").exit_code, waits) == (1, [seconds])


def test_an_error_that_opens_a_stream_is_a_refusal(diagnose, provider, write):
    provider.behave = lambda call: call.reply(
        b'data: {"error": {"type": "invalid_request_error", "message": "Bad request"}}\n\n'
        if b"\\u001b" in call.body
        else b'data: {"choices": []}\n\n'
    )
    done = diagnose(write("request.json", faulty() | {"stream": True}), "--yes", "--format=json")
    assert [one["param"] for one in json.loads(done.stdout)["culprits"]] == ["messages[2].content"]


def test_a_long_request_is_narrowed_down_on_the_counting_route(diagnose, provider, write):
    body = long_request("messages", 30, 4) | {"system": "secretaa \x1b"}
    found = json.loads(diagnose(write("request.json", body), "--yes", "--format=json").stdout)
    assert [one["param"] for one in found["culprits"]] == ["system"]
    billed = [call for call in provider.calls if call.target == "/v1/messages" and b"\\u001b" not in call.body]
    assert len(billed) == 1
    assert all(b"max_tokens" not in call.body for call in provider.calls if call.target.endswith("/count_tokens"))


def test_ctrl_c_prints_what_is_known(provider, file):
    usual = provider.behave
    provider.behave = lambda call: call.wait_for_hang_up() if len(provider.calls) == 8 else usual(call)
    command = [*COMMAND, "diagnose", file, "--yes", "--upstream", provider.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: len(provider.calls) == 8)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    assert "Traceback" not in err
    for said in ("messages[2]", "Interrupted", "Sent 8 probes", "It still holds your text"):
        assert said in out


def test_the_command_that_logs_shows_works_as_it_stands(cli, serve, provider, tmp_path):
    store = tmp_path / "it's a $store"
    served = serve("--upstream", f"{provider.url}/team/v1?key=hidden", "--store", store, "--capture")
    reply = served.post(faulty(), headers={"authorization": "Bearer callers-key"})
    about = f"{served.admin}/api/records/{reply.headers['x-turngate-request-id']}"
    page = eventually(lambda: served.http.get(about).json().get("accounts"))["upstream_rejected"]
    served.stop()
    assert reply.text == BARE
    assert "hidden" not in "".join(served.out)
    request_id = reply.headers["x-turngate-request-id"]
    shown = cli("logs", request_id, "--store", store).stdout
    command = shlex.split(re.search(r"`turngate (diagnose .*?)`", shown)[1])
    assert any(f"`turngate {shlex.join(command)}`" in note["text"] for note in page["notes"])

    def probed(*arguments, **variables):
        provider.calls.clear()
        done = cli(*command, "--format=json", *arguments, input="y\n", env={"OPENAI_API_KEY": "usual", **variables})
        found = json.loads(done.stdout.splitlines()[-1])
        assert ([one["param"] for one in found["culprits"]], found["notes"]) == (["messages[2].content"], [])
        return {call.target for call in provider.calls}, keys(provider)

    path = "/team/v1/chat/completions"
    assert probed() == probed(TURNGATE_UPSTREAM=f"{provider.url}/other/v1") == ({path}, {()})
    config = tmp_path / "turngate.toml"
    config.write_text(f'upstream = "{provider.url}/team/v1?key=hidden"\napi_key_env = "K"\ncapture = true\n')
    assert probed("--config", config, K="lent-key") == ({f"{path}?key=hidden"}, {("Bearer lent-key",)})
    missing = cli("diagnose", request_id[:-6] + "000000", "--store", store, "--yes")
    assert (missing.exit_code, "there is no record" in missing.stderr) == (2, True)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--sessions"], "Since this session's last accepted request, from messages[1] on: added 2 messages"),
        (["--mode=rescue"], "Since the last accepted request: 2 messages added; the tools are the same"),
        (["--mode=rescue", "--sessions"], "from messages[1] on: added 2 messages"),
    ],
)
def test_a_refusals_record_says_what_changed(cli, serve, provider, tmp_path, options, said):
    store, body, session = tmp_path / "db", faulty(), {"x-turngate-session": "one"}
    provider.refuses = lambda probe: len(probe["messages"]) > 1
    served = serve("--upstream", provider.url, "--store", store, *options)
    assert served.post(body | {"messages": body["messages"][:1]}, headers=session).is_success
    if "--sessions" in options:
        eventually(lambda: cli("sessions", "export", "one", "--store", store).stdout.count("secret"))
    reply = served.post(body | {"messages": body["messages"][:3]}, headers=session)
    served.stop()
    assert said in cli("logs", reply.headers["x-turngate-request-id"], "--store", store).stdout


@pytest.mark.sweep
def test_the_command_in_the_summary_of_run_works_as_it_stands(provider, file, tmp_path):
    agent = "import os, sys, httpx; httpx.post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', "
    agent += "content=open(sys.argv[1]).read(), trust_env=False)"
    options = ["--capture", "--store", tmp_path / "db", "--upstream", f"{provider.url}/v1", "--mode=enforce"]
    summary = run("run", *options, "--", sys.executable, "-c", agent, file).stderr
    done = run(*shlex.split(re.search(r"`turngate (diagnose .*?)`", summary)[1]), input="y\n")
    assert (done.returncode, "messages[2].content" in done.stdout) == (1, True), done.stderr


def test_a_profile_of_your_own(diagnose, provider, file, tmp_path):
    (tmp_path / "acme.toml").write_text('extends = "openai"\nkey_header = "x-acme-key"\n')
    done = diagnose(file, "-y", "--providers", tmp_path, "--profile=acme", "--api-key-env=K", env={"K": "made-up-key"})
    assert (done.exit_code, keys(provider, "x-acme-key")) == (1, {("made-up-key",)})


@pytest.mark.parametrize(
    ("content", "arguments", "said"),
    [
        ([faulty(), faulty()], ["-y"], "--entry"),
        ([faulty()], ["-y", "--entry=2"], "holds 1"),
        ([{"messages": [{"role": "user", "content": "Hi"}]}], ["-y"], "--model"),
        (['{"messages": ['], ["-y"], "request.json"),
        ([faulty()], ["-y", "--api-key-env=NOT_SET"], "must hold the key"),
        ([faulty()], ["-y", "--model=openai/gpt-4o:online"], "search the web"),
        ([faulty()], ["-y", "--header=no colon"], "NAME: VALUE"),
        ([faulty()], ["-y", "--plugin=absent.py"], "absent.py"),
        ([faulty()], ["-y", "--upstream=mock"], "turngate check"),
    ],
)
def test_bad_input_sends_nothing(diagnose, provider, write, content, arguments, said):
    done = diagnose(write("request.json", *content), *arguments)
    assert (done.exit_code, provider.connections) == (2, 0)
    assert said in done.stderr


def test_an_overflow_leads_to_trim(diagnose, provider, file):
    error = b'{"error": {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}}'
    provider.behave = lambda call: call.reply(*((error, 400) if len(call.body) > 600 else ()))
    assert "turngate trim FILE" in diagnose(file, "--yes").stdout
