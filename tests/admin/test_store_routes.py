import json

import pytest

from tests.support import history
from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import Served, eventually

DOUBTFUL = {"model": "m", "messages": [{"role": "user", "content": {"odd": 1}}]}  # It gets a warning.


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def filled(request, tmp_path_factory):
    on_file = request.param == "sqlite"
    store = (
        tmp_path_factory.mktemp("api") / "db" if on_file else request.getfixturevalue("postgres_server").new_database()
    )
    known = history.fill(store)
    with Served("--upstream", "mock", "--store", store, "--capture", "--max-capture-bytes", 1000) as served:
        yield served, known


def get(served, path, **query):
    return served.http.get(f"{served.admin}/api/{path}", params=query).raise_for_status().json()


def test_from_the_report_to_a_cause_to_its_conversations_to_a_record(filled):
    served, known = filled
    (client,) = get(served, "report", client="support-bot", minutes=10_000)["clients"]
    assert (client["share"], client["first"]) == (known.share, known.began)
    cause = get(served, "causes")["items"][0]
    assert (cause["first"], cause["first_version"], cause["conversations"]) == (known.began, "2.4.0", 105)
    assert 0 < cause["in_range"] < cause["count"] == 315
    assert get(served, f"causes/{cause['id']}")["explanation"]
    pages = [get(served, "conversations", cause=cause["id"], offset=offset) for offset in (0, 50, 100)]
    assert {page["total"] for page in pages} == {len({one["fingerprint"] for page in pages for one in page["items"]})}
    assert pages[2]["items"][-1]["first"] == known.began
    records = get(served, "records", fingerprint=pages[0]["items"][0]["fingerprint"], limit=1)
    assert (records["total"], records["items"][0]["request_id"]) == (3, known.broken)
    assert get(served, f"records/{known.broken}")["cause"]["id"] == cause["id"]


@pytest.mark.parametrize("minutes", [60, 1440, 52_560_000])
def test_a_thinned_storm_keeps_its_size(filled, minutes):
    served, where = filled[0], {"client": "batch-runner", "minutes": minutes}
    spans = get(served, "timeline", **where)["spans"]
    assert sum(span["refused"] for span in spans) == get(served, "top/rule", **where)["records"] == history.STORM
    assert sum(span["requests"] for span in spans) > history.STORM > get(served, "summary", **where)["total"]
    (problem,) = get(served, "problems", **where)
    assert problem["count"] == problem["in_range"] == history.STORM > problem["kept"]


def test_a_bad_reply_and_its_sequel_link_both_ways(filled):
    served, known = filled
    assert get(served, f"records/{known.poisoned}")["caused_by"]["request_id"] == known.bad_reply
    assert [link["request_id"] for link in get(served, f"records/{known.bad_reply}")["led_to"]] == [known.poisoned]


def test_search(filled):
    served, known = filled
    reply = served.post(BAD)
    sent, message = reply.headers["x-turngate-request-id"], reply.json()["error"]["message"]
    eventually(lambda: get(served, "search", q=sent)["total"])
    for text, by, found in [
        (reply.text, "request_id", [sent]),
        (f"00-{history.TRACE}-00f067aa0ba902b7-01", "trace_id", [known.broken]),
        (json.dumps(message[:120]), "message", [sent]),
        (message.replace('"a"', '"other"').replace(sent, ""), "message", []),
        ("tg_0", "request_id", []),
        (sent[:-2], "id_start", [sent]),
        (history.TRACE[:9], "id_start", [known.broken]),
        ("\0%' OR 1=1", None, []),
    ]:
        answer = served.http.post(f"{served.admin}/api/search", content=text.encode()).json()
        assert (answer["by"], [one["request_id"] for one in answer["items"]]) == (by, found)
        assert bool(answer["detail"]) != bool(found)


def test_why_a_body_is_missing(filled):
    served, known = filled
    large, warned = (
        served.post(body).headers["x-turngate-request-id"]
        for body in (request("chat", "u r:z", pad="x" * 1000), DOUBTFUL)
    )
    eventually(lambda: get(served, "search", q=warned)["total"])
    states = [
        get(served, f"records/{one}")["capture"]["state"] for one in (known.broken, known.poisoned, large, warned)
    ]
    assert states == ["kept", "off", "too_large", "not_wanted"]
    assert "max_capture_bytes" in served.http.get(f"{served.admin}/api/records/{large}/body").json()["detail"]


def test_sessions_come_in_pages(filled):
    served = filled[0]
    for name in "abc":
        served.http.put(f"{served.admin}/api/sessions/{name}", json=GOOD)
    page = get(served, "sessions", offset=1, limit=1)
    assert (page["total"], page["items"]) == (3, get(served, "sessions")[1:2])


def test_bad_queries_get_a_cause(filled):
    for path, status in [("causes/%00", 404), ("top/data", 422), ("causes?sort=x", 422), ("records?offset=-1", 422)]:
        reply = filled[0].http.get(f"{filled[0].admin}/api/{path}")
        assert (reply.status_code, "detail" in reply.json()) == (status, True)
