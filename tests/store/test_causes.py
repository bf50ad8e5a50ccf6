import pytest

from tests.support.bodies import APIS, request, tool
from tests.support.history import body_of, record_of, write
from turngate.store import conversations, problems
from turngate.store.clients import name_and_version
from turngate.store.counts import DAY, HOUR
from turngate.store.filters import Filter, Page
from turngate.store.grouping import cause_of
from turngate.telemetry.record import Record, now, timestamp


@pytest.mark.parametrize(
    ("client", "name", "version"),
    [
        ("support-bot/2.4.0", "support-bot", "2.4.0"),
        ("OpenAI/Python 2.8.1", "OpenAI/Python", "2.8.1"),
        ("claude-cli/2.0.14 (external, cli)", "claude-cli", "2.0.14"),
        ("codex_cli_rs/0.5.0-alpha.2 (Mac OS 14.1; arm64) iTerm/3", "codex_cli_rs", "0.5.0-alpha.2"),
        ("@acme/bot@v3", "@acme/bot", "3"),
        ("bot/fa9c1d3", "bot", "fa9c1d3"),
        ("bot v2", "bot", "2"),
        ("bot-1.2", "bot", "1.2"),
        *((plain, plain, "") for plain in ("worker-3", "worker 3", "team/3d-agent", "team/billing", "1.2", "")),
    ],
)
def test_a_name_and_a_version(client, name, version):
    assert name_and_version(client) == (name, version)


def cause(spec, api="chat", tool="weather", client="bot/1", **fields):
    return cause_of(record_of(body_of(spec, tool, api), 0, client, api=api, **fields).as_json())


@pytest.mark.parametrize("api", APIS)
def test_one_bug_is_one_cause_wherever_it_strikes(api):
    one = cause("u c:a u", api)
    assert (one.name, one.rule, one.tool) == ("bot", "unanswered_tool_call", "weather")
    assert cause("u c:x r:x a u c:y r:y c:b u a u", api, client="bot/2", event="rejected", model="other") == one
    assert one not in (cause("u c:a u", api, tool="search"), cause("u c:a u", api, client="other/1"))


def test_the_shape_tells_two_bugs_of_one_rule_apart():
    assert [cause(f"u c:a {between} r:a").shape for between in "us"] == [
        "call > user > result",
        "call > system > result",
    ]


def test_the_tool_is_that_of_the_call_at_fault():
    body = request("chat", "u c:a,b,c r:a r:c u")
    body["messages"][1]["tool_calls"][1]["function"]["name"] = "forgotten"
    assert cause_of(record_of(body, 0, "bot").as_json()).tool == "forgotten"


def test_a_fault_among_the_tools_takes_nothing_from_the_transcript():
    body = request("chat", "u c:a r:a", tools=[tool("chat"), tool("chat", "my tool")])
    found = cause_of(record_of(body, 0, "bot", profile="openai").as_json())
    assert (found.tool, found.place, found.shape) == ("my tool", "tools[].function.name", "")


def test_a_refusal_that_no_rule_names_is_grouped_by_what_the_provider_said():
    said = {"upstream_status": 400, "upstream_code": "too_long", "param": "messages.12.content"}
    found = cause_of(Record(event="upstream_rejected", timestamp=timestamp(0), request_id="tg_1", **said).as_json())
    assert (found.stage, found.place, found.shape) == ("provider", "messages..content", "400 too_long")


def test_a_cause_has_its_true_start_and_the_release_that_began_it(database):
    end = now()
    sent = [(3 * DAY, "2.4", "a"), (2 * DAY, "2.4", "a"), (DAY + 2 * HOUR, "2.4", "b"), (HOUR, "2.5", "c")]
    for ago, version, call in sent:
        write(database, [record_of(body_of(f"u c:{call} u"), end - ago, f"bot/{version}")])
    listed = problems.causes(database, Filter(since=end - DAY, client="bot"), Page())
    (found,) = listed["items"]
    assert (listed["total"], found["count"], found["in_range"], found["conversations"]) == (1, 4, 1, 3)
    assert (found["first"], found["first_version"]) == (timestamp(end - 3 * DAY), "2.4")
    assert [(one["version"], one["count"]) for one in found["versions"]] == [("2.4", 3), ("2.5", 1)]
    listed = conversations.of_cause(database, Filter(), Page(2, 1), found["id"])
    assert [one["count"] for one in listed["items"]] == [1, 2]
    for other in (Filter(model="other"), Filter(event="warned"), Filter(client="bot/2"), Filter(until=end - 4 * DAY)):
        assert problems.causes(database, other, Page())["total"] == 0


def test_a_problem_is_listed_once_though_call_0_puts_it_under_two_causes(database):
    write(database, [record_of(body_of("u c:call_0 u", name), now() + n, "bot") for n, name in enumerate("aab")])
    assert [one["count"] for one in problems.problems(database, Filter(), Page())] == [3]
    assert problems.total(database, Filter()) == 1
    listed = problems.causes(database, Filter(), Page())["items"]
    assert [(one["tool"], one["count"], one["record"]["shape"][1]["calls"][0]["name"]) for one in listed] == [
        ("a", 2, "a"),
        ("b", 1, "b"),
    ]
