"""The report's advice, applied to the traffic on which it was given."""

import contextlib
import json
import tomllib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.bodies import BAD, GOOD, request
from tests.support.history import record_of, write
from turngate.engine.check import Checker
from turngate.settings import Settings
from turngate.settings.upstreams import resolve_upstreams
from turngate.store import counts, record_table, schema
from turngate.store.clients import name_and_version
from turngate.store.filters import Filter
from turngate.store.pool import Pool
from turngate.store.recorder import Recorder, Retention
from turngate.store.report import report
from turngate.telemetry.event import Event
from turngate.telemetry.record import now

REUSED = request("chat", "u c:a r:a u c:a r:a")
FLOOD = request("chat", "u c:call_0 r:call_0 " * 60 + "u c:last u")
MISSHAPEN = request("chat", "u a u c:last u")
MISSHAPEN["messages"][1]["tool_calls"] = "[]"
NAMES = ["bot/1.0", "bot/2.0", 'a "b" [c]*\\', "é.x", "*", ""]


@st.composite
def bodies(draw):
    words = st.sampled_from(["u", "a", "s", "c:a", "c:b", "c:a,a", "r:a", "r:b", "R:a", "u c:k r:k " * 55])
    body = request("chat", " ".join(draw(st.lists(words, min_size=1, max_size=6))))
    odd = st.sampled_from([{"tool_calls": "[]"}, {"Content": "x"}, {"content": ""}, {"role": "robot"}])
    for change in draw(st.lists(odd, max_size=1)):
        draw(st.sampled_from(body["messages"])).update(change)
    return {**body, **draw(st.sampled_from([{}, {}, {}, {"extra_body": {"messages": []}}, {"tools": []}]))}


def observe(database, traffic, profile="generic", **fields):
    """`traffic` holds a client, a body and the provider's status for each request."""
    for number, (client, body, status) in enumerate(traffic):
        if Checker(profile).check(body, "chat").report.ok:
            write(database, [], [(now(), client, "m", 1)])
        else:
            more = {"number": number, "profile": profile, "upstream_status": status, **fields}
            write(database, [record_of(body, now(), client, **more)])


def verdicts(database, **filters):
    found = report(database, Filter(**filters))
    return {one["client"]: (one["readiness"], one["relax"]) for one in found["clients"]}


@given(
    st.lists(st.tuples(st.sampled_from(NAMES), bodies(), st.sampled_from([200, 200, 200, 400, 429])), max_size=4),
    st.sampled_from(["generic", "openai", "mistral"]),
)
@example([("bot/1.0", FLOOD, 200)], "generic")
@example([("bot/1.0", MISSHAPEN, 200)], "generic")
@example([("bot/1.0", request("chat", "u c:a"), 200)], "mistral")
def test_with_the_advice_applied_nothing_that_worked_is_rejected(traffic, profile):
    with contextlib.closing(schema.scratch_store()) as database:
        observe(database, traffic, profile)
        advice = report(database, Filter())["advice"]
    settings = Settings(upstream="mock", profile=profile, **tomllib.loads(advice["toml"]))
    upstream = resolve_upstreams(settings, {})["default"]
    for client, body, status in traffic:
        name = name_and_version(client)[0]
        checker = upstream.for_client(client, name).checker
        if status == 200 and name in advice["ready"] + advice["after_rules"]:
            assert checker.check(body, "chat").report.ok
        worked = [one for other, one, got in traffic if name_and_version(other)[0] == name and got == 200]
        assert set(checker.overrides) <= {
            finding.rule for one in worked for finding in Checker(profile).check(one, "chat").report.findings
        }


def test_from_observe_to_enforce_through_a_real_proxy(serve, upstream, tmp_path):
    store, config = tmp_path / "db", tmp_path / "turngate.toml"

    def run(mode):
        served = serve("--upstream", upstream.url, "--store", store, "--config", config, "--mode", mode)
        began = now()
        sent = [("flood/1.0", FLOOD), ("misshapen", MISSHAPEN), ("clean", GOOD)]
        statuses = [served.post(body, headers={"x-turngate-client": client}).status_code for client, body in sent]
        served.stop()
        with contextlib.closing(schema.open_store(str(store))) as database:
            found = report(database, Filter(since=began))
        config.write_text(found["advice"]["toml"])
        return statuses, {one["client"]: one["readiness"] for one in found["clients"]}

    config.write_text("")
    assert run("observe")[1] == {"flood": "after_rules", "misshapen": "not_ready", "clean": "ready"}
    assert run("enforce") == ([200, 400, 200], dict.fromkeys(("flood", "misshapen", "clean"), "enforced"))


def test_an_empty_account_is_no_proof_of_a_rule(serve, upstream, tmp_path):
    errors = {"poor": "Your credit balance is too low to access the API.", "broken": "The turns are out of order."}
    upstream.behave = lambda call: call.reply(
        json.dumps({"error": {"message": errors[call.values("user-agent")[0]]}}).encode(), 400
    )
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--mode", "observe")
    for client in errors:
        served.post(BAD, headers={"user-agent": client})
    served.stop()
    with contextlib.closing(schema.open_store(str(tmp_path / "db"))) as database:
        assert verdicts(database) == {"poor": ("not_ready", []), "broken": ("ready", [])}
        assert [one["upstream_kind"] for one in record_table.records(database, Filter())] == ["quota", "content"]


def test_a_relaxed_fault_is_rejected_under_another_rule_only_if_the_operator_asks():
    body, relaxed = request("chat", "u c:a"), {"unanswered_tool_call": "warn"}
    assert Checker("mistral", rules=relaxed).check(body, "chat").report.ok
    assert not Checker("mistral", rules={**relaxed, "trailing_assistant": "reject"}).check(body, "chat").report.ok


def test_once_invalid_shape_is_relaxed_the_rule_behind_it_is_advised(scratch):
    observe(scratch, [("bot", MISSHAPEN, 200)])
    assert verdicts(scratch) == {"bot": ("not_ready", ["invalid_shape"])}
    findings = Checker(rules={"invalid_shape": "warn"}).check(MISSHAPEN, "chat").report.findings
    rows = [{"rule": one.rule, "severity": one.severity, "param": one.param, "message": ""} for one in findings]
    later = now() + 120_000
    write(scratch, [record_of(MISSHAPEN, later, "bot", findings=rows, upstream_status=200)])
    assert verdicts(scratch, since=later) == {"bot": ("after_rules", ["unanswered_tool_call"])}


def test_only_requests_that_the_provider_accepted_are_said_to_have_worked(scratch):
    observe(scratch, [("bot", REUSED, 200)] * 12 + [("bot", REUSED, 429)] * 30)
    (client,) = report(scratch, Filter())["clients"]
    assert (client["readiness"], "12 requests that worked" in client["advice"]) == ("after_rules", True)


def test_a_client_has_one_verdict_whatever_the_filter_and_only_its_own_rules(scratch):
    observe(scratch, [("lax/1.0", REUSED, 200), ("strict", REUSED, 400), ("mixed", REUSED, 200)], model="one")
    observe(scratch, [("lax/2.0", GOOD, 200), ("mixed", REUSED, 400)], model="two")
    expected = {"lax": ("after_rules", ["reused_tool_call_id"]), "strict": ("ready", []), "mixed": ("not_ready", [])}
    assert verdicts(scratch) == expected
    for filters in ({"client": "lax/2.0"}, {"client": "strict"}, {"model": "one"}, {"model": "two"}, {"model": "m"}):
        found = verdicts(scratch, **filters)
        assert found == {name: expected[name] for name in found} != {}
    settings = tomllib.loads(report(scratch, Filter())["advice"]["toml"])
    assert settings == {"clients": {"lax": {"rules": {"reused_tool_call_id": "warn"}}}}


def test_a_refusal_is_put_down_to_the_rule_that_the_provider_never_let_pass(scratch):
    both = request("chat", "u c:a r:a u c:a r:a u c:b u")
    observe(scratch, [("bot", REUSED, 200), ("bot", both, 400), ("bot", request("chat", "u c:b u"), 429)])
    assert verdicts(scratch) == {"bot": ("after_rules", ["reused_tool_call_id"])}


def test_counts_from_format_2_promise_nothing_about_requests_that_worked(scratch):
    observe(scratch, [("bot", REUSED, 200)])
    scratch.run("UPDATE turngate_request_counts SET flagged = 'reused_tool_call_id:reject'")
    assert verdicts(scratch) == {"bot": ("not_ready", [])}


def test_a_client_is_not_ready_if_its_flagged_requests_may_have_lost_its_name(scratch, monkeypatch):
    monkeypatch.setattr(counts, "MAX_ROWS", 2)
    monkeypatch.setattr(counts, "MAX_CLIENTS", 1)
    earlier = now() - 2 * counts.HOUR
    write(scratch, [record_of(REUSED, earlier, "bot", upstream_status=200)])
    write(scratch, [], [(earlier, "busy", "m", 9), (earlier, "third", "m", 1)])
    observe(scratch, [("bot", GOOD, 200)])
    assert verdicts(scratch)["bot"] == ("not_ready", [])
    assert verdicts(scratch, since=now() - counts.MINUTE) == {"bot": ("ready", [])}


def test_more_rules_than_are_counted_promise_nothing(scratch, monkeypatch):
    monkeypatch.setattr(counts, "_MAX_FLAGGED", 1)
    observe(scratch, [("bot", request("chat", "u c:a r:a u c:a r:a u c:b u"), 200)])
    assert verdicts(scratch) == {"bot": ("not_ready", [])}


@pytest.mark.parametrize(
    ("status", "kind", "readiness"),
    [(400, "quota", "not_ready"), (400, "content", "ready"), (500, "content", "ready"), (400, None, "ready")],
)
def test_only_a_refusal_of_the_content_proves_a_rule(tmp_path, status, kind, readiness):
    class NoLosses:
        def left_at_exit(self, sink, number):
            assert number == 0

    with contextlib.closing(Pool(str(tmp_path / "db"))) as pool:
        recorder = Recorder(pool, NoLosses(), Retention(30, 100, 100), None, lambda upstream, client: "observe")
        record = record_of(BAD, now(), "bot")
        event = Event(record.request_id, now(), "chat", record=record)
        recorder.decided(event)
        event.upstream_status, event.record = status, record.model_copy(update={"upstream_kind": kind})
        recorder.finished(event)
        recorder.close(lambda: True)
        found = pool.use(lambda database: report(database, Filter()))
    assert found["clients"][0]["readiness"] == readiness
    assert found["rules"][0]["provider_refused"] == (readiness == "ready")


def test_a_client_is_not_told_to_enforce_where_that_is_on(serve, location, tmp_path):
    (config := tmp_path / "turngate.toml").write_text('mode = "observe"\n[clients."strict-*"]\nmode = "enforce"\n')
    served = serve("--upstream", "mock", "--store", location, "--config", config)
    for client in ("strict-bot/1.0", "other"):
        served.post(GOOD, headers={"x-turngate-client": client})
    served.stop()
    with contextlib.closing(schema.open_store(location)) as database:
        assert verdicts(database) == {"strict-bot": ("enforced", []), "other": ("ready", [])}


def test_the_filter_for_no_rule_finds_only_the_refusals_that_no_rule_explains(scratch):
    observe(scratch, [("bot", GOOD, 200), ("bot", BAD, 400), ("bot", REUSED, 200)])
    warned = record_of(REUSED, now(), "bot", "warned", number=8).as_json()
    refusal = {**warned, "event": "upstream_rejected", "rule": None, "findings": []}
    with scratch.transaction():
        fates = [counts.fate_of(records, 400, measured=True) for records in ([refusal], [warned, refusal])]
        counts.add(scratch, counts.Fate, [(fate, counts.Seen(1, now(), now())) for fate in fates])
    found = report(scratch, Filter(rule=""))
    assert (found["requests"], found["broken"]) == (5, 2)
