"""Promises 2 to 9: what arrives upstream, and what comes back."""

import gzip
import json
import ssl
import threading
import zlib

import pytest
import trustme

from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import PATIENCE
from tests.support.wire import Upstream, connected, exchange, raw_request, read_reply, read_until
from turngate.model.json.compression import zstd
from turngate.proxy.upstream.link import Link
from turngate.settings import Settings
from turngate.settings.upstreams import resolve_upstreams

CHAT = "/v1/chat/completions"


def test_promise_2_body_and_query_arrive_byte_for_byte(proxy, upstream):
    body = '\ufeff{ "z":1.10,\n"messages":[{"role":"user","content":"\\ud83d \u00e9"}],"big":1e999 }\n'.encode()
    target = CHAT + '?b=%2f%zz&a={"x"}|+&a=&'
    assert exchange(proxy, target, body).status == 200
    assert (upstream.calls[0].target, upstream.calls[0].body) == (target, body)


@pytest.mark.parametrize("status", [200, 404, 429, 529])
def test_promise_3_statuses_and_headers_cross_unchanged(proxy, upstream, status):
    kept = [("date", "then"), ("server", "theirs"), ("set-cookie", "a=1"), ("set-cookie", "b=2"), ("retry-after", "7")]
    dropped = [("Connection", "X-Hop"), ("x-hop", "1"), ("keep-alive", "timeout=5"), ("te", "trailers")]
    upstream.behave = lambda call: call.reply(b"\x00raw", status, kept + dropped, "length")
    sent = [("x-twice", "1"), ("x-twice", "2"), ("authorization", "Bearer k")]
    reply = exchange(proxy, CHAT, GOOD, [*sent, *dropped, ("X-Turngate-Client", "me"), ("proxy-authorization", "p")])
    assert (reply.status, reply.body) == (status, b"\x00raw")
    assert reply.getheaders()[:-1] == [*kept, ("content-length", "4")]
    assert reply.getheaders()[-1][0] == "x-turngate-request-id"
    arrived = [header for header in upstream.calls[0].headers if header[0].lower() != "content-length"]
    assert arrived == [("Host", upstream.url[7:]), *sent]


def test_promise_3_a_reply_may_have_many_headers(proxy, upstream):
    upstream.behave = lambda call: call.reply(headers=[(f"x-{number}", "y") for number in range(150)])
    reply = proxy.post(GOOD)
    assert (reply.status_code, reply.headers["x-149"]) == (200, "y")


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("DELETE", 204), ("GET", 304)])
def test_replies_without_a_body_leave_the_connection_usable(proxy, upstream, method, status):
    upstream.behave = lambda call: call.socket.sendall(b"HTTP/1.1 %d X\r\ncontent-length: 0\r\n\r\n" % status)
    with connected(proxy) as peer:
        for _ in range(2):
            peer.sendall(raw_request("/v1/files/f", method=method))
            assert read_reply(peer, method).status == status


def test_promise_4_nothing_is_encoded_or_decoded(proxy, upstream):
    packed = gzip.compress(b'{"ok": true}')
    upstream.behave = lambda call: call.reply(packed, headers=[("content-encoding", "gzip")], framing="length")
    reply = exchange(proxy, CHAT, GOOD)
    assert (reply.body, reply.headers["content-encoding"], reply.length) == (packed, "gzip", 0)
    assert upstream.calls[0].values("accept-encoding") == []


def test_promise_5_no_cookie_jar_and_no_followed_redirect(proxy, upstream):
    upstream.behave = lambda call: call.reply(b"", 307, [("location", "/elsewhere"), ("set-cookie", "who=first")])
    assert [exchange(proxy, CHAT, GOOD).status for _ in range(2)] == [307, 307]
    assert [(call.target, call.values("cookie")) for call in upstream.calls] == [(CHAT, [])] * 2


@pytest.mark.parametrize("by_flag", [True, False])
def test_promise_5_a_forward_proxy(serve, upstream, by_flag):
    with Upstream() as forward:
        url = forward.url.replace("//", "//me:pw@")
        options = (("--forward-proxy", url), {}) if by_flag else ((), {"HTTP_PROXY": url})
        assert serve("--upstream", upstream.url, *options[0], env=options[1]).post(GOOD).status_code == 200
    assert (forward.calls[0].target, upstream.connections) == (upstream.url + CHAT, 0)
    assert forward.calls[0].values("proxy-authorization") == ["Basic bWU6cHc="]


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("127.0.0.1", "example.org, 127.0.0.0/8", True),
        ("127.0.0.1", "10.0.0.0/8,::1", False),
        ("[::1]", "::1", True),
        ("[::1]", "[::1]", True),
        ("[::1]", "::/127", True),
        ("localhost", "127.0.0.0/8", False),
    ],
)
def test_promise_5_no_proxy_takes_ranges_and_ipv6(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    settings = Settings(upstream=f"http://{host}:8000")
    assert (Link(resolve_upstreams(settings, {})["default"], settings).proxy is None) is direct


def test_promise_5_a_private_ca(serve, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(path := str(tmp_path / "ca.pem"))
    with Upstream(context) as secure:
        assert serve("--upstream", secure.url, "--ca-file", path).post(GOOD).status_code == 200
        assert serve("--upstream", secure.url, env={"SSL_CERT_FILE": path}).post(GOOD).status_code == 200
        assert "certificate is not trusted" in serve("--upstream", secure.url).post(GOOD).text


def test_promise_6_nothing_leaves_the_origin_or_the_base_path(serve, upstream):
    served = serve("--upstream", f"{upstream.url}/team/v1?tenant=1")
    with Upstream() as other:
        there = other.url[7:]
        for target, expected in {
            "/v1/models?a=b": "/team/v1/models?tenant=1&a=b",
            "/v1/models/org%2Fname": "/team/v1/models/org%2Fname?tenant=1",
            "/v1/../../../admin": "/team/v1/admin?tenant=1",
            "/%2e%2e/.%2E/admin/": "/team/v1/admin/?tenant=1",
            f"//{there}/x": f"/team/v1/{there}/x?tenant=1",
            f"/@{there}/x": f"/team/v1/@{there}/x?tenant=1",
            f"{other.url}/v1/models": "/team/v1/models?tenant=1",
        }.items():
            assert exchange(served, target, method="GET", host=there).status == 200
            assert upstream.calls.pop().target == expected
        for target in (
            "/..%2fadmin",
            "/%252e%252e/admin",
            "/..;/admin",
            "/..%5cadmin",
            "/..\\admin",
            "/x%3f%2f..%2f..%2fa",
        ):
            assert exchange(served, target, method="GET").status == 400
        assert (other.connections, upstream.calls) == (0, [])


@pytest.mark.parametrize(
    "target",
    [
        *("//v1//chat/completions/", "/v1/x/../chat/./completions", "/v1/chat/%63ompletions", "/v1/chat%2Fcompletions"),
        *("/V1/Chat/COMPLETIONS", "/chat/completions", "/v1/chat/completions;x", "/v1/chat/%2563ompletions"),
        *("/openai/deployments/d/chat/completions?api-version=1", "/v1/chat/completions%20", "/v1\\chat\\completions"),
        *(
            "/responses",
            "/openai/v1/responses",
            "/openai/responses/",
            "/v1/messages?beta=true",
            "/anthropic/v1/Messages",
        ),
        "http://localhost/v1/chat/completions",
    ],
)
def test_promise_7_no_spelling_dodges_the_check(proxy, upstream, target):
    api = next((api for api in ("responses", "messages") if api in target.lower()), "chat")
    reply = exchange(proxy, target, request(api, "u r:a"), [("content-type", "text/plain")])
    assert (reply.headers["x-turngate-rule"], upstream.connections) == ("orphan_tool_result", 0)


@pytest.mark.parametrize(
    "target",
    [
        "/v1/threads/t/messages",
        "/v1/messages/count_tokens",
        "/v1/responses/r/cancel",
        "/v1/chat/completions/c",
        "/metrics",
    ],
)
def test_promise_7_other_routes_pass(proxy, upstream, target):
    assert exchange(proxy, target, b"not json").status == 200
    assert (upstream.calls[0].target, upstream.calls[0].body) == (target, b"not json")


def test_promise_7_other_routes_are_not_buffered(proxy, upstream):
    began = threading.Event()

    def behave(call):
        call.body = call.file.read(5)
        began.set()
        call.reply(call.body + call.file.read(5))

    upstream.reads_body, upstream.behave = False, behave
    with connected(proxy, raw_request("/v1/files", b"first", [("content-length", 10)])) as peer:
        assert began.wait(PATIENCE)
        peer.sendall(b"later")
        assert read_reply(peer).body == b"firstlater"


@pytest.mark.parametrize("target", [CHAT, "/v1/files"])
@pytest.mark.parametrize("extra", [[], [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", "h2c")]])
def test_chunked_bodies_also_with_the_upgrade_that_java_offers(proxy, upstream, target, extra):
    body = json.dumps(GOOD).encode()
    framed = b"5\r\n%b\r\n%x\r\n%b\r\n0\r\nx-trailer: 1\r\n\r\n" % (body[:5], len(body) - 5, body[5:])
    with connected(proxy) as peer:
        for _ in range(2):
            peer.sendall(raw_request(target, framed, [("transfer-encoding", "chunked"), *extra]))
            assert read_reply(peer).status == 200
    assert [(call.body, call.values("x-trailer")) for call in upstream.calls] == [(body, [])] * 2


def test_expect_100_continue(proxy, upstream):
    body = json.dumps(GOOD).encode()
    with connected(proxy, raw_request(headers=[("expect", "100-continue"), ("content-length", len(body))])) as peer:
        assert read_until(peer, b"\r\n\r\n").startswith(b"HTTP/1.1 100")
        peer.sendall(body)
        assert read_reply(peer).status == 200


PACKERS = [
    ("gzip", gzip.compress),
    ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", zstd.compress),
    ("gzip, zstd", lambda data: zstd.compress(gzip.compress(data))),
    ("identity", bytes),
]


@pytest.mark.parametrize(("name", "pack"), PACKERS)
def test_promise_8_compressed_bodies_are_checked_and_sent_as_they_came(proxy, upstream, name, pack):
    good, bad = (pack(b"\xef\xbb\xbf" + json.dumps({**body, "pad": "x" * 600_000}).encode()) for body in (GOOD, BAD))
    assert proxy.post(bad, headers={"content-encoding": name}).headers["x-turngate-rule"] == "interrupted_tool_group"
    assert proxy.post(good[:-3], headers={"content-encoding": name}).headers["x-turngate-rule"] == "invalid_json"
    assert proxy.post(good, headers={"content-encoding": name}).status_code == 200
    assert [(call.body, call.values("content-encoding")) for call in upstream.calls] == [(good, [name])]


def test_promise_8_an_unknown_encoding_gets_415(proxy, upstream):
    assert (proxy.post(GOOD, headers={"content-encoding": "br"}).status_code, upstream.connections) == (415, 0)


def test_promise_9_too_large_gets_413_at_once(proxy, upstream):
    over = 64 * 1024 * 1024 + 1
    assert exchange(proxy, CHAT, b"", [("content-length", over)]).status == 413
    for name, pack in (("gzip", lambda data: gzip.compress(data, 1)), ("zstd", zstd.compress)):
        assert proxy.post(pack(b" " * over), headers={"content-encoding": name}).status_code == 413
    assert upstream.connections == 0


def test_promise_9_both_limits_are_settings(serve, upstream):
    served = serve("--upstream", upstream.url, "--max-body-bytes", 1000, "--max-depth", 3)
    assert exchange(served, CHAT, b"3e9\r\n" + b" " * 1001, [("transfer-encoding", "chunked")]).status == 413
    assert served.post(request(x=[[1]])).status_code == 200
    assert "more than 3 levels" in served.post(request(x=[[[1]]])).text
    assert served.post(b" " * 5000, path="/v1/files").status_code == 200
