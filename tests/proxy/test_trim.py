"""`trim` through the real server."""

import json
import secrets

import psutil
import pytest

from tests.support.bodies import PATHS
from tests.support.long_talks import PROFILES, answer, filler, group, loop, media, noise, talk, user
from tests.support.processes import Served, eventually, run
from turngate.settings import Settings
from turngate.settings.changes import changes


def window(limit):
    def behave(call):
        error = {"error": {"message": f"prompt is too long: {len(call.body) // 4} tokens > {limit} maximum"}}
        call.reply(json.dumps(error).encode(), 400) if len(call.body) // 4 > limit else call.reply()

    return behave


def new_key():
    return {"authorization": f"Bearer {secrets.token_hex(8)}"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("trim") / "turngate.db"


@pytest.fixture(scope="module")
def _trimming(_upstream, store):
    others = {
        "never": {"url": _upstream.url, "trim": "off"},
        **{mode: {"url": _upstream.url, "mode": mode} for mode in ("enforce", "observe", "repair")},
    }
    environment = {"TURNGATE_UPSTREAMS": json.dumps(others), "TURNGATE_CLIENTS": '{"simple": {"trim": "always"}}'}
    options = ("--mode", "rescue", "--trim", "stuck", "--store", store)
    with Served("--upstream", _upstream.url, *options, env=environment) as served:
        yield served


@pytest.fixture
def served(_trimming, upstream):
    upstream.behave = window(10_000)
    return _trimming


@pytest.mark.parametrize("api", PROFILES)
def test_the_second_overflow_is_trimmed_and_later_turns_pay_nothing(served, upstream, api):
    key = new_key()
    first, second, third = (served.post(loop(api, calls), api, headers=key) for calls in (30, 30, 31))
    assert [reply.status_code for reply in (first, second, third)] == [400, 200, 200]
    assert len(upstream.calls) == 4
    rescued = served.event("rescued", second)
    assert (rescued["rule"], rescued["overflow"]["limit"]) == ("request_too_large", 10_000)
    assert served.event("repaired", third)["rule"] == "request_too_large"
    assert "lorem" not in "".join(served.out)


@pytest.mark.parametrize("name", ["never", "enforce", "observe", "repair"])
def test_an_overflow_is_named_in_every_mode(served, upstream, store, name):
    body = loop("chat", 2, then=group("chat", 9, filler("giant", 400_000)))
    reply = served.post(body, path=f"/u/{name}{PATHS['chat']}", headers=new_key())
    record = served.event("upstream_rejected", reply)
    size, message = record["overflow"], record["findings"][0]["message"]
    assert (reply.status_code, len(upstream.calls), record["rule"]) == (400, 1, "request_too_large")
    assert (size["size"], size["largest"][0]["param"]) == (len(upstream.calls[0].body) // 4, "messages[7]")
    assert ('trim = "stuck"' in message, 'mode = "rescue"' in message) == (True, name != "never")
    if name == "never":
        eventually(lambda: message in run("report", "--store", store, "--upstream", name).stdout)
        rules = json.loads(run("report", "--store", store, "--upstream", name, "--format", "json").stdout)["rules"]
        assert [(one["rule"], one["provider_refused"], one["no_answer"]) for one in rules] == [("giant_entry", 1, 0)]


def test_a_bare_refusal_of_much_media_is_named_as_a_possible_overflow(served, upstream):
    upstream.behave = lambda call: call.reply(b'{"detail": "Bad Request"}', 400)
    body = talk("chat", user("chat", "See.", media("chat", noise(600))))
    record = served.event("upstream_rejected", served.post(body, path=f"/u/observe{PATHS['chat']}", headers=new_key()))
    assert (record["rule"], record["overflow"]["unit"], len(upstream.calls)) == ("request_too_large", "bytes", 1)
    assert all(one in record["findings"][0]["message"] for one in ("may be too many", 'trim = "stuck"'))


def test_a_compaction_that_loses_its_connection_is_not_sent_again(served, upstream):
    upstream.behave = lambda call: call.hang_up()
    reply = served.post(loop("responses", 30), path="/v1/responses/compact", headers=new_key())
    assert (reply.status_code, reply.json()["error"]["code"], len(upstream.calls)) == (502, "upstream_unreachable", 1)


def test_a_client_has_its_own_setting(served):
    assert served.post(loop("chat", 30), headers={**new_key(), "x-turngate-client": "simple"}).status_code == 200


def test_a_compaction_gets_through_at_once(served):
    assert served.post(loop("responses", 30), path="/v1/responses/compact", headers=new_key()).status_code == 200


def test_another_replica_makes_the_same_cut(served, serve, upstream, store):
    other, key = serve("--upstream", upstream.url, "--mode", "rescue", "--trim", "stuck", "--store", store), new_key()
    assert served.post(loop("chat", 30), headers=key).status_code == 400
    assert other.post(loop("chat", 30), headers=key).status_code == 200
    earlier = json.loads(upstream.calls[-1].body)["messages"]
    assert served.post(loop("chat", 33), headers=key).status_code == 200
    assert json.loads(upstream.calls[-1].body)["messages"][: len(earlier)] == earlier


def test_the_setting_is_reloadable():
    assert changes(Settings(), Settings(trim="always"), Settings())[1:] == (("trim",), ())


@pytest.mark.parametrize("size", ["30 MB of text", "a small image"])
@pytest.mark.sweep
def test_slow_trimming_is_left_to_the_process_pool(serve, upstream, size):
    """The server's own process can trim nothing here."""
    prelude = "from turngate.engine.trim.cut import Cutter\nfrom turngate.model.edits import shrinking\n" + (
        "Cutter.after_stages = None" if "text" in size else "shrinking._as_jpeg = None"
    )
    served = serve("--upstream", upstream.url, "--mode", "rescue", "--trim", "always", prelude=prelude)
    image = [*user("chat", "See.", media("chat", noise(600))), *answer("chat"), *user("chat", "And?")]
    body, limit = (loop("chat", 300, 100_000), 5_000_000) if "text" in size else (talk("chat", image), 1_000_000)
    upstream.behave = lambda call: call.reply(b"", 413) if len(call.body) > limit else call.reply()
    assert [served.post(body).status_code for _ in "12"] == [200, 200]
    assert upstream.calls[-1].body == upstream.calls[-2].body
    assert (b"image/jpeg" in upstream.calls[-1].body) == ("image" in size)
    assert psutil.Process(served.process.pid).children()
