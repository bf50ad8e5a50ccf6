import contextlib
import json

import pytest

from tests.support.bodies import APIS, request
from tests.support.history import body_of, record_of, write
from turngate.model.json.decoding import encode
from turngate.store import conversation_keys, conversations, counts, problems, record_table, retention, schema
from turngate.store.conversation_keys import WaitingBodies, key_of
from turngate.store.filters import Filter, Page
from turngate.store.record_table import Entry, UpstreamStatus
from turngate.store.report import report
from turngate.telemetry.record import now


def key(body, api="chat", client="bot/1", **fields):
    return key_of(record_of(body, 0, client, api=api, **fields).as_json(), encode(body))


@pytest.mark.parametrize("api", APIS)
def test_a_conversation_keeps_its_key_as_it_grows_and_another_has_its_own(api):
    def of(spec, **fields):
        return key(request(api, spec), api, **fields)

    one = of("u:hello a u:first c:call_0 u")
    assert of("u:hello a u:first c:call_0 u a u:more", client="bot/2", event="rejected") == one
    assert one not in (of("u:hello a u:second c:call_0 u"), of("u:other a u:first c:call_0 u"))


def test_what_agents_rewrite_does_not_change_the_key():
    early, late = request("chat", "s:monday u:hi c:a r:a c:b u"), request("chat", "s:tuesday u:hi c:a R:a c:b u")
    late["messages"][1]["content"] = [{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]
    assert key(early) == key(late)


def test_a_random_call_id_or_a_session_outlasts_a_trimmed_history():
    call = "c:call_9fK2mXw81LpZ u"
    assert key(request("chat", f"u:old a u {call}")) == key(request("chat", f"u {call}"))
    assert key(request("chat", "u:old c:a u"), session="s") == key(request("chat", "u:new c:a u"), session="s")


def test_a_fault_outside_the_transcript_goes_by_the_opening():
    def of(spec):
        return key(request("chat", spec, Messages=[]))

    assert of("s u:one") == of("s u:one a u:more") != of("s u:two")


@pytest.mark.parametrize(
    ("refill", "kept"), [(1e18, [None, b"bbbb", b"cccc", None]), (0, [b"aaaa", b"bbbb", None, None])]
)
def test_waiting_bodies_are_limited_in_size_and_in_rate(monkeypatch, refill, kept):
    monkeypatch.setattr(conversation_keys, "_BYTES_PER_SECOND", refill)
    monkeypatch.setattr(conversation_keys, "_MAX_WAITING_BYTES", 8)
    monkeypatch.setattr(conversation_keys, "MAX_BODY_BYTES", 4)
    waiting = WaitingBodies()
    for name, body in enumerate([b"aaaa", b"bbbb", b"cccc", b"too large"]):
        waiting.put(name, body)
    assert list(map(waiting.take, range(4))) == kept


def test_a_proxy_counts_and_lists_conversations_and_not_fingerprints(serve, upstream, location):
    def with_empty_block(opening, more=""):
        body = request("messages", f"u:{opening} a u {more}", model="claude-sonnet-4-5")
        body["messages"][1]["content"] = [{"type": "text", "text": ""}, {"type": "text", "text": "Yes?"}]
        return body

    served = serve("--upstream", upstream.url, "--profile", "anthropic", "--store", location)
    for number in range(30):
        served.post(with_empty_block(f"SECRET-{number}"), "messages", headers={"x-turngate-client": "many"})
    for version in range(40):
        body = with_empty_block("SECRET", "a u " * version)
        served.post(body, "messages", headers={"x-turngate-client": f"one/1.{version % 3}"})
    served.stop()
    with contextlib.closing(schema.open_store(location)) as database:
        causes = problems.causes(database, Filter(), Page())["items"]
        assert [(one["client"], one["conversations"], one["count"]) for one in causes] == [
            ("many", 30, 30),
            ("one", 1, 40),
        ]
        many, one = (conversations.of_cause(database, Filter(), Page(), cause["id"]) for cause in causes)
        assert many["total"] == len({item["record"]["request_id"] for item in many["items"]}) == 30
        assert [(item["count"], item["record"]["client"]) for item in one["items"]] == [(40, "one/1.0")]
        assert "SECRET" not in repr(database.run("SELECT * FROM turngate_conversations"))


def test_a_repaired_conversation_counts_once_over_three_versions(database):
    body = body_of("u c:call_9fK2mXw81LpZ u")
    write(database, [record_of(body, now() + n, f"bot/{n}", "repaired") for n in range(3)])
    assert report(database, Filter())["repaired"] == {"requests": 3, "conversations": 1}


def test_retention_bounds_the_conversations_and_keeps_their_number(database, monkeypatch):
    monkeypatch.setattr(retention, "MIN_CONVERSATIONS", 4)
    record, at = record_of(body_of("u c:a u"), 0, "bot"), now()
    made = [record_of(body_of("u c:a u"), at + n, "bot", fingerprint=record.fingerprint) for n in range(10)]
    write(database, [Entry(one, conversation=one.request_id) for one in made])
    retention.prune(database, 0, 3)
    (cause,) = problems.causes(database, Filter(), Page())["items"]
    assert (cause["conversations"], conversations.total(database, Filter())) == (10, 4)
    listed = conversations.of_cause(database, Filter(), Page(), cause["id"])
    assert [one["record"]["request_id"] for one in listed["items"]] == [made[9].request_id, made[8].request_id]


def test_the_timeline_has_a_refusal_whether_it_comes_with_its_record_or_later(database):
    made = [record_of(body_of("u c:a u"), now(), "bot", number=n) for n in range(3)]
    codes = zip(made, (400, 422, 200), strict=True)
    statuses = [UpstreamStatus(one.request_id, one.event, status) for one, status in codes]
    record_table.insert(database, map(Entry, made), statuses[:1], [])
    record_table.insert(database, [], statuses[1:], [])
    (cause,) = problems.causes(database, Filter(), Page())["items"]
    spans = counts.timeline(database, Filter(since=now() - counts.HOUR), cause["id"])["spans"]
    assert [sum(span[name] for span in spans) for name in ("refused", "passed")] == [2, 1]


def test_different_errors_under_one_code_are_different_causes(serve, upstream, tmp_path):
    def refuse(call):
        call.reply(json.dumps({"error": {"code": 400, "message": call.values("x-say")[0]}}).encode(), 400)

    upstream.behave = refuse
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db")
    for words in ("The moon is full at 3.", "The moon is full at 17.", "The tide is out."):
        served.post(request(), headers={"x-say": words})
    served.stop()
    with contextlib.closing(schema.open_store(str(tmp_path / "db"))) as database:
        causes = problems.causes(database, Filter(), Page(), "count")["items"]
    assert [(one["count"], one["shape"][:5]) for one in causes] == [(2, "400 #"), (1, "400 #")]


def test_a_conversation_counts_once_when_it_is_refused_and_then_rescued(serve, upstream, tmp_path):
    error = json.dumps({"error": {"message": "Unsupported parameter: 'temperature' is not supported."}}).encode()
    upstream.behave = lambda call: call.reply(error, 400) if b"temperature" in call.body else call.reply()
    (config := tmp_path / "turngate.toml").write_text('[clients."bot/2"]\nmode = "rescue"\n')
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--config", config)
    for client, status in (("bot/1", 400), ("bot/2", 200)):
        for name in "abc":  # Each has its own key, so that no lesson spares it the refusal.
            headers = {"x-turngate-client": client, "authorization": f"Bearer {name}"}
            assert served.post(request("chat", f"u:{name}", temperature=1), headers=headers).status_code == status
    served.stop()
    with contextlib.closing(schema.open_store(str(tmp_path / "db"))) as database:
        causes = problems.causes(database, Filter(), Page())["items"]
        assert [(one["conversations"], one["count"]) for one in causes] == [(3, 6)]
        assert report(database, Filter())["rescued"] == {"requests": 3, "conversations": 3}
