"""The report, the causes and the chart in headless Chromium, after some traffic in observe mode."""

import json
import re
import tomllib

import pytest
from playwright.sync_api import expect

from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import Served, eventually
from tests.support.wire import Upstream

REUSED = request("chat", "u c:a r:a u c:a r:a")
TRAFFIC = [
    *[("lax <b>", REUSED, "")] * 5,
    *[("bot/1.0", request("chat", f"u:{n} c:call_0 u", model="large"), "No result.") for n in range(3)],
    ("bot/2.0", request("chat", "u:other c:call_0 u", model="small"), "No result."),
    *[("plain", GOOD, words) for words in ("", "The moon is full.", "The tide is out.")],
]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    def answer(call):
        words = "".join(call.values("x-say"))
        return (
            call.reply(json.dumps({"error": {"code": 400, "message": words}}).encode(), 400) if words else call.reply()
        )

    store = tmp_path_factory.mktemp("report") / "db"
    with Upstream() as upstream, Served("--upstream", upstream.url, "--store", store, "--mode", "observe") as served:
        upstream.behave = answer
        for client, body, words in TRAFFIC:
            served.post(body, headers={"x-turngate-client": client, "x-say": words})
        eventually(lambda: served.http.get(f"{served.admin}/api/report").json()["requests"] == len(TRAFFIC))
        yield served


def charted(page):
    """The numbers of refused and of forwarded requests, summed over the bars."""
    expect(page.locator(".bars")).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)
    titles = page.locator(".bars > div").evaluate_all("bars => bars.map(bar => bar.title)")
    found = [re.search(r"(\d+) rejected or refused, (\d+) forwarded", title).groups() for title in titles]
    return [sum(map(int, column)) for column in zip(*found, strict=True)]


def test_the_chart_shows_what_the_provider_refused_as_refused(served, page):
    page.goto(served.admin)
    assert charted(page) == [6, 5]


def test_a_refusal_after_a_warning_is_one_refused_request(serve, upstream, page, tmp_path):
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "No."}}', int(call.values("x-status")[0]))
    options = ("--mode", "observe", "--rule", "reused_tool_call_id=warn")
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", *options)
    for body, status in [(REUSED, "400"), (REUSED, "400"), (REUSED, "200"), (GOOD, "400"), (BAD, "400"), (BAD, "429")]:
        served.post(body, headers={"x-status": status})
    eventually(lambda: served.http.get(f"{served.admin}/api/report").json()["requests"] == 6)
    for query, counted in [("", [4, 2]), ("event=warned", [2, 1]), ("rule=reused_tool_call_id", [2, 1])]:
        page.goto("about:blank")
        page.goto(f"{served.admin}/#/?{query}")
        spans = served.http.get(f"{served.admin}/api/summary?{query}").json()["timeline"]
        assert charted(page) == [sum(span[name] for span in spans) for name in ("refused", "passed")] == counted


def test_a_refusal_after_a_repair_is_one_refused_request(serve, upstream, page, tmp_path):
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "No."}}', int(call.values("x-status")[0]))
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--mode", "repair")
    for body, status in [(BAD, "400"), (BAD, "400"), (BAD, "200"), (GOOD, "400")]:
        served.post(body, headers={"x-status": status})
    eventually(lambda: served.http.get(f"{served.admin}/api/report").json()["requests"] == 4)
    for query, counted in [("", [3, 1]), ("event=repaired", [2, 1]), ("event=upstream_rejected", [3, 0])]:
        page.goto("about:blank")
        page.goto(f"{served.admin}/#/?{query}")
        spans = served.http.get(f"{served.admin}/api/summary?{query}").json()["timeline"]
        assert charted(page) == [sum(span[name] for span in spans) for name in ("refused", "passed")] == counted


def test_each_error_is_a_cause_and_no_rule_is_a_filter_with_its_own_totals(served, page):
    page.goto(served.admin)
    page.locator("#rules").get_by_text("(none)").click()
    expect(page.locator("#causes a.rule")).to_have_text([re.compile(r"^Provider error 400 #\w{6}$")] * 2)
    expect(page.locator("#clients")).to_contain_text("2 of 12 requests broken")
    page.locator("#causes a.rule").first.click()
    page.locator("#conversations a.rule").click()
    expect(page.locator("h1")).to_have_text("Provider error 400")


def test_a_cause_follows_the_filter_in_its_address(served, page):
    page.goto(f"{served.admin}/#/?model=large")
    page.locator("#causes a.rule").click()
    expect(page.locator('#conversations td[data-title="Model"]')).to_have_text(["large"] * 3)
    expect(page.locator("dl")).to_contain_text("Conversations3 of 4 match")
    assert charted(page) == [3, 0]
    page.get_by_text("model: large").click()
    expect(page.locator("#conversations tbody tr")).to_have_count(4)
    assert charted(page) == [4, 0]


def test_causes_can_be_sorted_on_a_phone(served, page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(served.admin)
    first = page.locator("#causes a.rule").first
    expect(first).to_have_text("unanswered_tool_call")
    page.get_by_label("Sort by").select_option("Requests")
    expect(first).to_have_text("reused_tool_call_id")


def test_the_settings_relax_a_rule_for_one_client(served, page):
    page.goto(f"{served.admin}/#/report")
    settings = tomllib.loads(page.locator("#advice pre").inner_text())
    assert settings == {"clients": {"lax <b>": {"rules": {"reused_tool_call_id": "warn"}}}}


def test_the_report_does_not_advise_what_is_on_already(serve, page, tmp_path):
    served = serve("--upstream", "mock", "--store", tmp_path / "db")
    served.post(GOOD)
    page.goto(f"{served.admin}/#/report")
    expect(page.locator("#advice")).to_contain_text("enforce is on already")
