"""Promises 17 and 18: the log stalls nothing, and leaks nothing."""

import json
import os

from tests.support.bodies import APIS, BAD, GOOD, request
from tests.support.processes import eventually, run


def test_promise_17_a_blocked_stdout_stalls_nothing(serve, upstream):
    reading, writing = os.pipe()
    small_queue = "import turngate.telemetry.log as log; log._MAX_QUEUED = 50_000"
    served = serve("--upstream", upstream.url, stdout=writing, prelude=small_queue)
    assert {served.post(BAD).status_code for _ in range(400)} == {400}
    assert served.metric("lost_records_total", sink="log") > 0
    assert served.stop() == 0
    os.close(reading)
    os.close(writing)


def test_promise_18_keys_and_prompts_appear_nowhere(serve, dead_port, upstream, tmp_path):
    dead = {"dead": {"url": f"http://me:SECRET-PASSWORD@127.0.0.1:{dead_port}/v1?key=SECRET-KEY"}}
    served = serve(
        *("--upstream", f"{upstream.url}?key=SECRET-KEY", "--store", tmp_path / "db", "--mode", "repair"),
        env={"TURNGATE_UPSTREAMS": json.dumps(dead)},
    )
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "SECRET-TEXT"}}', 400)
    options = {"headers": {"authorization": "Bearer SECRET-KEY"}, "params": {"key": "SECRET-KEY"}}
    for api in APIS:
        served.post(request(api, "u c:a u c:a r:a r:z c:b"), api, **options)
    own = [served.post(request(api, "u c:a,a r:a R:a r:a"), api, **options) for api in APIS]
    own.append(served.post(b'{"messages": "SECRET-TEXT" x', **options))
    own.append(served.post(GOOD, path="/u/dead/v1/chat/completions", **options))
    eventually(lambda: served.http.get(f"{served.admin}/api/summary").json()["total"] == 10)
    own += [served.http.get(served.admin + path) for path in ("/metrics", "/api/status", "/api/problems")]
    served.stop()
    assert "SECRET" not in "".join([*served.out, served.stderr, *(reply.text for reply in own)])
    assert all(b"SECRET" not in path.read_bytes() for path in tmp_path.iterdir())


def test_promise_18_callers_strings_are_cut_and_inert(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db")
    nasty = "\x1b]0;x\x07\u202e\x00\ud83d\x9b" + "A" * 100_000
    reply = served.post(request("chat", f"u c:{nasty}", model=nasty), headers={"user-agent": "B" * 5000})
    served.stop()
    shown = run("logs", reply.headers["x-turngate-request-id"], "--store", tmp_path / "db").stdout
    assert "\\x1b" in shown
    for text in (shown, reply.json()["error"]["message"], served.out[-1]):
        assert len(text) < 2000
        assert text.replace("\n", "").isprintable()
