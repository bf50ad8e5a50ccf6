import json
import tomllib

import pytest

from tests.support import history
from tests.support.bodies import BAD, GOOD, request, tool
from tests.support.history import body_of, record_of, write
from tests.support.processes import Served
from tests.support.wire import Upstream
from turngate.store.schema import open_store
from turngate.telemetry.record import now

REUSED = request("chat", "u c:a r:a u c:a r:a")
DOUBTFUL = {"model": "m", "messages": [{"role": "user", "content": {"odd": 1}}]}  # It gets a warning.


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """A day in observe mode. The upstream answers with the status that a header asks for."""
    store = tmp_path_factory.mktemp("report") / "db"
    traffic = [
        *[("clean/1.0", GOOD, 200), ("clean/1.1", GOOD, 200), ("clean/1.1", GOOD, 500)],
        *[("broken", GOOD, 200), ("broken", BAD, 400), ("broken", BAD, 422), ("broken", BAD, 429)],
        *[("tolerated", REUSED, 200), ("tolerated", GOOD, 200)],
        *[("warned", DOUBTFUL, 200), ("warned", DOUBTFUL, 400)],
    ]
    with Upstream() as upstream, Served("--upstream", upstream.url, "--store", store, "--mode", "observe") as served:
        upstream.behave = lambda call: call.reply(status=int(*call.values("x-status")))
        for client, body, status in traffic:
            served.post(body, headers={"x-turngate-client": client, "x-status": str(status)})
        served.http.get(f"{served.url}/v1/models", headers={"x-turngate-client": "lister", "x-status": "200"})
        served.stop()
    return store, served.out


def report(cli, *arguments, **options):
    found = json.loads(cli("report", "--format=json", *arguments, **options).stdout)
    return found, {client["client"]: client for client in found["clients"]}


def test_each_request_counts_once_for_its_client(cli, observed):
    _, clients = report(cli, "--store", observed[0])
    assert {name: (one["requests"], one["broken"], one["readiness"]) for name, one in clients.items()} == {
        "clean": (3, 0, "ready"),
        "broken": (4, 3, "ready"),
        "tolerated": (2, 1, "after_rules"),
        "warned": (2, 1, "ready"),
    }
    assert (clients["clean"]["versions"], clients["broken"]["share"]) == (["1.0", "1.1"], 0.75)


def test_the_providers_answer_is_evidence_and_a_rate_limit_is_none(cli, observed):
    rules = report(cli, "--store", observed[0])[0]["rules"]
    assert {one["rule"]: (one["flagged"], one["provider_refused"], one["provider_accepted"]) for one in rules} == {
        "interrupted_tool_group": (3, 2, 0),
        "content_wrong_type": (2, 1, 1),
        "reused_tool_call_id": (1, 0, 1),
    }
    stored = map(json.loads, cli("logs", "--store", observed[0], "--format=json").stdout.splitlines())
    assert [one["upstream_status"] for one in stored] == [400, 422, 429, 200, 200, 400, 400]


def test_it_ends_with_the_lines_to_paste(cli, observed):
    shown = cli("report", "--store", observed[0]).stdout
    assert shown.startswith("11 requests, 5 broken (45.5%).")
    settings = tomllib.loads(shown[shown.index("\n[clients.") :])
    assert settings == {"clients": {"tolerated": {"rules": {"reused_tool_call_id": "warn"}}}}


def test_a_filter_on_faults_changes_neither_the_traffic_nor_the_advice(cli, observed):
    found, clients = report(cli, "--store", observed[0], "--rule", "interrupted_tool_group", "--since", "1h")
    assert (found["requests"], found["broken"], clients["tolerated"]["readiness"]) == (11, 3, "after_rules")
    assert report(cli, "--store", observed[0], "--client", "clean/1.1")[0]["requests"] == 2
    assert cli("report", "--store", observed[0], "--until", "1h").stdout == "No requests match these filters.\n"


def test_a_saved_log_claims_no_share_and_no_readiness(cli, observed):
    found, clients = report(cli, "--from", "-", input="".join(observed[1]))
    assert (found["requests"], found["share"], found["advice"]["ready"]) == (6, None, [])
    assert "is not known" in clients["broken"]["advice"]


def test_a_rule_that_the_provider_refuses_at_times_is_not_relaxed(cli, tmp_path):
    database = open_store(str(tmp_path / "db"))
    sent = [("lucky\x1b[2J", 200), ("lucky\x1b[2J", 422), ("unlucky", 400)]
    write(database, [record_of(body_of("u c:a u"), now(), client, number=s, upstream_status=s) for client, s in sent])
    database.close()
    found, clients = report(cli, "--store", tmp_path / "db")
    assert (found["advice"]["rules"], found["advice"]["ready"], clients[sent[0][0]]["would_break"]) == (
        {},
        ["unlucky"],
        1,
    )
    assert "lucky\\x1b[2J  not ready" in cli("report", "--store", tmp_path / "db").stdout


def test_a_rescued_request_counts_once_and_its_warning_has_the_first_answer(cli, serve, upstream, tmp_path):
    refusal = json.dumps({"error": {"message": "Bad request."}}).encode()
    upstream.behave = lambda call: call.reply(refusal, 400) if b'"odd"' in call.body else call.reply()
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--mode", "rescue")
    assert served.post(DOUBTFUL).status_code == 200
    served.stop()
    found, _ = report(cli, "--store", tmp_path / "db")
    assert (found["requests"], found["rescued"]) == (1, {"requests": 1, "conversations": 1})
    assert (found["rules"][0]["provider_refused"], found["clients"][0]["readiness"]) == (1, "not_ready")


@pytest.mark.parametrize(
    ("call_id", "made"), [("call_9fK2mXw81LpZ", "made"), ("call_0", "probably made"), ("", "probably made")]
)
def test_the_model_is_named_for_a_call_that_the_agent_saved(cli, serve, upstream, tmp_path, call_id, made):
    saved = request("chat", f"u c:{call_id},{call_id} r:{call_id}", tools=[tool("chat")])
    answer = {"choices": [{"index": 0, "message": saved["messages"][1], "finish_reason": "tool_calls"}]}
    upstream.behave = lambda call: call.reply(json.dumps(answer).encode(), 200, [("content-type", "application/json")])
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db")
    bodies = ({**saved, "messages": saved["messages"][:1]}, saved)
    first, second = (served.post(body).headers["x-turngate-request-id"] for body in bodies)
    served.stop()
    shown = cli("logs", second, "--store", tmp_path / "db").stdout
    assert (f"The model {made} the call" in shown, f"turngate logs {first}" in shown) == (True, True)
    assert f"turngate logs {second}" in cli("logs", first, "--store", tmp_path / "db").stdout
    (client,) = report(cli, "--store", tmp_path / "db")[0]["clients"]
    assert [client[key] for key in ("requests", "broken", "bad_reply", "readiness")] == [2, 1, 1, "enforced"]


def test_days_of_history(cli, tmp_path):
    known = history.fill(tmp_path / "db")
    found, clients = report(cli, "--store", tmp_path / "db")
    assert (clients["support-bot"]["share"], clients["support-bot"]["first"]) == (known.share, known.began)
    assert clients["batch-runner"]["broken"] == history.STORM
    assert [(one["model"], one["bad_replies"]) for one in found["bad_replies"]] == [("qwen3-32b", 1)]
    shown = cli("report", "--store", tmp_path / "db", "-n", 1).stdout
    assert "interrupted_tool_group  lookup_order  call > user > result  105" in shown
    assert "and 4 more" in shown

    def logs(*arguments):
        return cli("logs", "--store", tmp_path / "db", *arguments).stdout

    assert f"request_id={known.broken}" in logs("--trace", f"00-{history.TRACE.upper()}-00f067aa0ba902b7-01")
    assert "has affected 105 conversations" in logs(f"Error code: 400 - turngate: ... [{known.broken}]")
    assert "The model made the call" in logs("--rule", "duplicate_tool_call_id")
    assert f"turngate logs {known.bad_reply}" in logs(known.poisoned)
    assert f"turngate logs {known.poisoned}" in logs(known.bad_reply)
    assert json.loads(logs(known.poisoned, "--format=json"))["caused_by"]["request_id"] == known.bad_reply
    assert "The newest 20 of 120 problems." in logs()
    assert cli("logs", "--store", tmp_path / "db", "--trace", "x").exit_code == 2


def test_a_cause_that_the_provider_refused_differs_from_its_warning(cli, observed):
    shown = cli("report", "--store", observed[0], "--client", "warned").stdout
    rows = shown.partition("Causes\n")[2].partition("\n\n")[0].splitlines()[1:]
    assert sorted("(refused by the provider)" in row for row in rows) == [False, True]
