"""`[clients.PATTERN]`: what it changes for a client, and the bounds that it cannot."""

import json
import pickle
import sys

import pytest

from tests.support.bodies import BAD, GOOD, request
from turngate.engine.decide import Job, Pin, decide
from turngate.model.request.route import NO_FACTS
from turngate.rules import shipped
from turngate.settings import Settings, SettingsError
from turngate.settings.loading import load
from turngate.settings.upstreams import resolve_upstreams

LOWERED = {rule.id: "off" for rule in shipped().rules.values() if rule.binding != "always"}


def verdict(body, settings, client, session=None):
    resolved = resolve_upstreams(Settings(upstream="mock", clients={"*": client}, **settings), {})
    own, data = resolved["default"].for_client("bot"), body if isinstance(body, bytes) else json.dumps(body).encode()
    job = Job(own.checker, own.mode, "chat", data, NO_FACTS, session=session)
    assert decide(pickle.loads(pickle.dumps(job))).event == decide(job).event  # As in the process pool.
    return decide(job).event


def test_each_client_gets_its_own_mode_and_rules(serve, upstream, tmp_path):
    (file := tmp_path / "t.toml").write_text(
        f"""mode = "observe"
        upstreams.other = {{ url = "{upstream.url}", mode = "repair" }}
        clients.bot-legacy = {{}}
        clients."bot*" = {{ mode = "enforce" }}
        clients."OpenAI/Python" = {{ mode = "enforce" }}
        clients.lenient = {{ mode = "enforce", rules = {{ interrupted_tool_group = "warn" }} }}"""
    )
    served = serve("--config", file, "--upstream", upstream.url)
    for headers, event in [
        ({"x-turngate-client": "bot-2"}, "rejected"),
        ({"user-agent": "OpenAI/Python 2.8.1"}, "rejected"),
        ({"user-agent": "bot", "x-turngate-client": "someone"}, "would_reject"),
        ({"user-agent": "bot-legacy/1.2 (linux)"}, "would_reject"),
        ({"user-agent": ""}, "would_reject"),
        ({"x-turngate-client": "lenient"}, "warned"),
    ]:
        reply = served.post(BAD, headers=headers)
        assert served.event(event, reply)
        assert reply.status_code == (400 if event == "rejected" else 200)
    for client, event in (("bot", "rejected"), ("bot-legacy", "repaired")):
        assert served.event(
            event, served.post(BAD, path="/u/other/v1/chat/completions", headers={"user-agent": client})
        )


def test_replies_and_the_upstreams_own_rules():
    settings = Settings(
        upstream="mock",
        rules={"empty_tools": "off"},
        clients={"a": {"replies": "enforce", "rules": {"content_null": "warn"}}},
    )
    upstream = resolve_upstreams(settings, {})["default"]
    assert (upstream.for_client("a").replies, upstream.for_client("A").replies) == ("enforce", "observe")
    assert upstream.for_client("a").checker.overrides == {"empty_tools": "off", "content_null": "warn"}


@pytest.mark.parametrize("client", [{"mode": "observe"}, {"rules": LOWERED}, {"mode": "observe", "rules": LOWERED}])
@pytest.mark.parametrize(
    ("settings", "body"),
    [
        ({"policy": {"models": ["other"]}}, GOOD),
        ({"policy": {"models": ["*"]}}, b"{"),
        ({"policy": {"models": ["*"]}}, b'{"model": "a", ' + json.dumps(GOOD).encode()[1:]),
        ({"policy": {"reserved_add": ["service_tier"]}}, request(extra_body={"service_tier": "priority"})),
        ({"history": "public"}, GOOD),
        ({"history": "public"}, request(extra_body={"messages": []})),
    ],
)
def test_no_client_gets_past_a_bound(settings, body, client):
    assert verdict(body, settings, client) == "rejected"
    assert verdict(body, {}, client) != "rejected"


def test_nor_into_a_session_of_another_history_mode():
    assert verdict(request(), {"history": "public"}, {"rules": LOWERED}, Pin("s", "chat", "direct")) == "rejected"


def test_under_a_policy_a_client_is_still_observed_and_no_stricter_than_its_upstream():
    policy = {"policy": {"models": ["*"]}}
    assert verdict(BAD, policy, {"mode": "observe"}) == "would_reject"
    assert verdict(request(extra_body={"seed": 1}), {**policy, "mode": "observe"}, {}) == "would_reject"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('rules.policy_violation = "warn"', "policy_violation cannot be lowered"),
        ('history = "direct"', 'unknown setting "history"'),
        ("policy = {}", 'unknown setting "policy"'),
        ('rules.polcy_violation = "off"', "unknown rule"),
    ],
)
def test_what_a_client_may_not_set(tmp_path, line, cause):
    (file := tmp_path / "t.toml").write_text(f"[clients.bot]\n{line}")
    with pytest.raises(SettingsError, match=rf"^clients\.bot.*{cause}"):
        load({}, {}, file)


def test_a_rule_that_needs_a_missing_extra_stops_the_start(monkeypatch):
    monkeypatch.setitem(sys.modules, "jsonschema", None)
    rules = {"reply_arguments_violate_schema": "warn"}
    for settings in ({"rules": rules}, {"clients": {"bot": {"rules": rules}}}):
        with pytest.raises(SettingsError, match=r"turngate\[schema\]"):
            resolve_upstreams(Settings(upstream="mock", **settings), {})
