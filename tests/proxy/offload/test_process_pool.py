"""Promise 9: a large body is decided on in another process."""

import json
import signal

import psutil
import pytest

from tests.support.bodies import GOOD, request
from tests.support.processes import eventually, held_check
from tests.support.wire import connected, raw_request, read_reply

LARGE = request("chat", "u " * 100_000)


def pool_processes(served):
    children = psutil.Process(served.process.pid).children()
    return [child for child in children if not is_gone(child) and "--multiprocessing-fork" in child.cmdline()]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def held(tmp_path):
    """The environment in which a check waits for the file `go`, in whichever process it runs."""
    (tmp_path / "sitecustomize.py").write_text(held_check(tmp_path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
        yield
    (tmp_path / "go").touch()


def messages_of_61_bytes():
    message = b'{"role":"user","content":"%b"},' % (b"x" * 32)
    return b'{"hold":1,"pad":"%b","messages":[%b]}' % (b"x" * 60, (message * 100_000)[:-1])


@pytest.mark.parametrize(
    ("mode", "make"),
    [
        ("enforce", messages_of_61_bytes),
        ("repair", lambda: request("chat", f"u:{'x' * 5_000_000} c:a u", hold=1)),
    ],
)
def test_promise_9_other_requests_go_on_meanwhile(serve, upstream, tmp_path, held, mode, make):
    served = serve("--upstream", upstream.url, "--mode", mode)
    with connected(served, raw_request(body=make())) as peer:
        eventually((tmp_path / "began").exists)
        assert served.post(GOOD).status_code == 200
        (tmp_path / "go").touch()
        assert read_reply(peer).status == 200
    assert served.stop() == 0
    assert "Warning" not in served.stderr


def test_promise_9_a_large_body_gets_a_small_reply(proxy):
    reply = proxy.post(request("chat", " ".join(f"r:{number}" for number in range(60_000))))
    assert reply.headers["x-turngate-rule"] == "orphan_tool_result"
    assert len(reply.content) < 20_000
    assert len(json.dumps(proxy.event("rejected", reply))) < 20_000


def test_a_crashed_pool_process_fails_no_request(serve, upstream, tmp_path, held):
    served = serve("--upstream", upstream.url)
    assert served.post(LARGE).status_code == 200
    pool_processes(served)[0].kill()
    with connected(served, raw_request(body={**LARGE, "hold": 1})) as peer:
        eventually((tmp_path / "began").exists)
        (tmp_path / "go").touch()
        assert read_reply(peer).status == 200


def test_an_idle_pool_process_ends(serve, upstream):
    served = serve(
        "--upstream", upstream.url, prelude="import turngate.proxy.offload.process_pool as h; h._IDLE_SECONDS = 0.1"
    )
    for _ in range(2):
        assert served.post(LARGE).status_code == 200
        eventually(lambda: len(psutil.Process(served.process.pid).children()) == 1)  # Python's resource tracker.


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.sweep
def test_no_pool_process_outlives_its_worker(serve, upstream, tmp_path, held, how):
    served = serve("--upstream", upstream.url, "--drain-timeout", 0.1)
    with connected(served, raw_request(body={**LARGE, "hold": 1})):
        eventually((tmp_path / "began").exists)
        assert served.post(LARGE).status_code == 200
        children = psutil.Process(served.process.pid).children()
        assert len(pool_processes(served)) == 2
        served.stop(how)
    eventually(lambda: all(map(is_gone, children)))
    assert how == signal.SIGKILL or "Warning" not in served.stderr
