"""A plugin's rules and fixes, in the library and in rescue."""

import json
import pickle

import openai
import pytest

import turngate
from tests.plugins.conftest import EXAMPLES, REFUSAL, instructed, risky
from tests.support.bodies import request, tool
from tests.support.rescue import new_memory, rescue
from turngate.engine.check import Checker
from turngate.engine.decide import Job, decide
from turngate.model.json.decoding import decode
from turngate.model.request.route import NO_FACTS
from turngate.plugins import loading
from turngate.plugins.sharing import sharing
from turngate.testing import StrictProvider, assert_valid

FIXING = """
def mend(request):
    body = request.body
    {}
    return body

@turngate.rule(fix=mend)
def marked(request):
    if "user" in request.body:
        yield {}, "it is marked."
"""


def found(report):
    return [(one.rule, one.severity, one.param) for one in report.findings]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_rule_holds_on_every_api_and_profile_and_only_where_it_is_named(api):
    report = turngate.check(risky(api), api, profile="vllm", plugins=[EXAMPLES])
    assert list(map(str, report.findings)) == [
        "risky_tool_pair at tools: delete_account and web_fetch are offered together."
    ]
    assert not report.ok
    assert turngate.check(risky(api), api, plugins=[EXAMPLES], rules={"risky_tool_pair": "warn"}).ok
    assert turngate.check(risky(api), api).findings == []


def test_a_provider_file_sets_its_severity_for_one_profile(tmp_path):
    (tmp_path / "acme.toml").write_text('rules.too_many_system_messages.reject = ["chat"]')
    reports = [
        turngate.check(instructed(), profile=one, plugins=[EXAMPLES], providers=tmp_path) for one in ("acme", "xai")
    ]
    assert [found(one) for one in reports] == [
        [("too_many_system_messages", level, "messages[3]")] for level in ("reject", "warn")
    ]


def test_the_guard_and_the_test_tools_apply_it():
    with (
        StrictProvider(plugins=[EXAMPLES]) as provider,
        openai.OpenAI(base_url=provider.base_url, api_key="k") as client,
    ):
        with pytest.raises(turngate.RequestRejected, match="risky_tool_pair"):
            turngate.guard(client, plugins=[EXAMPLES]).with_options(timeout=9).chat.completions.create(**risky())
        assert provider.requests == []
        with pytest.raises(openai.BadRequestError, match="risky_tool_pair"):
            client.chat.completions.create(**risky())
    with pytest.raises(AssertionError, match="risky_tool_pair"):
        assert_valid(risky(), plugins=[EXAMPLES])


@pytest.mark.turngate(plugins=[EXAMPLES])
def test_the_marker_names_plugins(strict_provider):
    with openai.OpenAI(base_url=strict_provider.base_url, api_key="k") as client:
        client.chat.completions.create(**instructed())
    assert [one.rule for one in strict_provider.requests[0].report.findings] == ["too_many_system_messages"]


def refusing_four(body):
    return REFUSAL if sum(one["role"] == "system" for one in body["messages"]) > 3 else None


@pytest.mark.parametrize(("severity", "calls"), [("reject", 1), ("warn", 2), ("off", 2)])
def test_rescue_finds_the_rule_by_its_words_and_remembers(plugin, severity, calls):
    path = plugin(EXAMPLES.read_text().replace('"warn"', repr(severity)))
    options = {"memory": new_memory(), "catalogue": loading.load([path])}
    first = rescue(instructed(), "chat", refusing_four, **options)
    assert (len(first.sent), first.rules) == (calls, {"too_many_system_messages"})
    assert first.final["messages"][0]["content"] == "Rule 0.\n\nRule 1.\n\nRule 2.\n\nRule 3."
    assert len(rescue(instructed(spec="u a u"), "chat", refusing_four, **options).sent) == 1
    assert rescue(instructed(3), "chat", refusing_four, **options).sent == [instructed(3)]


def test_repair_takes_the_error_too():
    assert turngate.repair(instructed(), plugins=[EXAMPLES]).edits == []
    assert list(map(str, turngate.repair(instructed(), plugins=[EXAMPLES], error=REFUSAL).edits)) == [
        "too_many_system_messages at messages[3]: Merges the system messages into one."
    ]


@pytest.mark.parametrize(
    "harm",
    [
        'del body["messages"][0]',
        'del body["messages"][1:3]',
        'body["messages"][2]["content"] = "gone"',
        'body["messages"][0]["content"] = "Other words."',
        'body["model"] = "another"',
        'body["max_tokens"] = 10',
        'del body["tools"][0]',
        'del body["provider"]',
        'body["messages"] = 1',
        "body.clear()",
    ],
)
def test_a_fix_that_breaks_a_bound_is_not_used(plugin, harm):
    body = request("chat", "u c:a r:a u", user="x", max_tokens=5, provider={"zdr": True})
    body["tools"] = [tool("chat", "one"), tool("chat", "two")]
    harmless, harmful = (plugin(FIXING.format(f'del body["user"]; {edit}', '"user"')) for edit in ("pass", harm))
    assert [edit.rule for edit in turngate.repair(body, plugins=[harmless]).edits] == ["marked"]
    repaired = turngate.repair(body, plugins=[harmful], lossy=True)
    assert (repaired.body, repaired.edits, repaired.report.ok) == (body, [], False)


def test_a_fix_may_remove_the_tool_that_its_rule_points_at(plugin):
    path = plugin(FIXING.format('del body["user"], body["tools"][1]', "request.tools[1].param"))
    assert turngate.repair({**risky(), "user": "x"}, plugins=[path]).body["tools"] == risky()["tools"][:1]


def test_what_a_rule_does_to_the_body_reaches_neither_other_rules_nor_the_provider(plugin):
    vandal = plugin("""
        @turngate.rule()
        def vandal(request):
            request.body["messages"][-1].clear()
            request.body.pop("model")
    """)
    options = {"plugins": [vandal, EXAMPLES], "error": REFUSAL}
    assert turngate.repair(instructed(), **options) == turngate.repair(instructed(), plugins=[EXAMPLES], error=REFUSAL)


def test_a_fix_keeps_the_callers_digits(plugin):
    data = b'{"model":"m","user":"x","top_p":0.1000000000000000000001,"messages":[{"role":"user","content":"Hi"}]}'
    checker = Checker(catalogue=loading.load([plugin(FIXING.format('del body["user"]', '"user"'))]))
    assert decide(Job(checker, "repair", "chat", data, NO_FACTS)).body == data.replace(b'"user":"x",', b"")


def test_a_new_body_shares_all_that_did_not_change():
    old = decode(b'{"a": [{"n": 1.5}, {"n": true}, {"n": 1.5}, {"k": [2], "x": 0}], "b": {"c": []}}', exact=True).value
    wanted = {"b": {"c": []}, "a": ["new", {"n": 1.5}, {"n": 1.5}, {"k": [2]}, {"n": 1}]}
    new = sharing(old, decode(json.dumps(wanted).encode(), exact=True).value)
    assert repr(new["a"][4]) == "{'n': 1}"
    kept = [
        (new["b"], old["b"]),
        (new["a"][1], old["a"][0]),
        (new["a"][2], old["a"][2]),
        (new["a"][3]["k"], old["a"][3]["k"]),
    ]
    assert all(one is other for one, other in kept)


@pytest.mark.parametrize(
    "param", [None, "", "messages[99].x", "messages.x", "[0]", "messages[0][7]", "tools[3]", "a\nb"]
)
def test_any_param_can_be_reported_and_rescued(plugin, param):
    path = plugin(f"""
        @turngate.rule(severity="warn", errors=["odd words"], fix=lambda request: None)
        def odd(request):
            yield {param!r}, "a\\x1b[0m"
    """)
    assert (
        rescue(request("chat"), "chat", lambda body: "Odd words", catalogue=loading.load([path])).attempts.cause.rule
        == "odd"
    )
    with pytest.raises(AssertionError, match=r"a\\x1b"):
        assert_valid(request("chat"), plugins=[path], rules={"odd": "reject"})


@pytest.mark.parametrize(
    ("check", "fix", "says"),
    [
        ("yield request.body['SECRET']", "pass", r"the rule broken raised KeyError \(.*, line 6\)"),
        ("raise SystemExit", "pass", "the rule broken raised SystemExit"),
        ("yield 'ab'", "pass", "the rule broken must yield pairs"),
        ("yield 'a', 'b'", "1 / 0", r"the fix of broken raised ZeroDivisionError \(.*, line 3\)"),
        ("yield 'a', 'b'", "return []", "the fix of broken must return the new body"),
        ("yield 'a', 'b'", "return {'a': {1}}", "the fix of broken raised"),
    ],
)
def test_a_rule_that_raises_is_named_without_the_exceptions_text(plugin, check, fix, says):
    path = plugin(f"def mend(request):\n    {fix}\n@turngate.rule(fix=mend)\ndef broken(request):\n    {check}")
    with pytest.raises(RuntimeError, match=says) as raised:
        turngate.repair(request("chat"), plugins=[path])
    assert "SECRET" not in str(raised.value) == str(pickle.loads(pickle.dumps(raised.value)))


def test_a_rule_runs_once_for_a_request_and_may_yield_without_end(plugin, capsys):
    path = plugin("""
        @turngate.rule()
        def endless(request):
            print("ran")
            while True:
                yield "model", "again."
    """)
    assert not turngate.check(request("chat"), plugins=[path]).ok
    assert capsys.readouterr().out == "ran\n"
