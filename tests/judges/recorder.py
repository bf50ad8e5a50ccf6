"""Asks a judge for its verdict, directly or on behalf of the proxy."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx

from tests.judges.servers import KEY

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_STREAM_ERROR = re.compile(r'^(event: (error|response\.failed)|error:|(data: )?\{"error":)', re.MULTILINE)
# llama.cpp says this of the tiny model's reply, which it asks for only once it has taken the request.
_ABOUT_THE_REPLY = "Failed to parse input at pos"


class Verdict(NamedTuple):
    """`status` is 0 where the server dropped the connection. `error` is None where it gave none."""

    status: int
    error: str | None

    @property
    def unparsed_reply(self):
        return _ABOUT_THE_REPLY in (self.error or "")

    @property
    def accepted(self):
        return self.error is None or self.unparsed_reply


def verdict_of(reply):
    if not reply.is_success:
        return Verdict(reply.status_code, reply.text)
    found = _STREAM_ERROR.search(reply.text)
    return Verdict(reply.status_code, reply.text[found.start() :] if found else None)


class Line:
    """A connection to a judge that is running. `tried` gains each body that the recorder relays, with its verdict."""

    def __init__(self, judge, url, http):
        self.judge, self.url, self.http, self.tried = judge, url, http, []

    def ask(self, path, body):
        """A grammar can keep the tiny model talking up to the output limit, so a valid limit is lowered to 2."""
        if self.judge.generates:
            body = body | {key: 2 for key in _LIMITS if type(body.get(key)) is int and body[key] > 2}
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", "connection": "close"}
        try:
            reply = self.http.post(self.url + path + self.judge.route_suffix, content=json.dumps(body), headers=headers)
        except (httpx.RemoteProtocolError, httpx.ReadError) as error:
            return Verdict(0, str(error)), httpx.Response(502, text=str(error))
        return verdict_of(reply), reply

    @contextlib.contextmanager
    def recorder(self):
        """Gives the origin of a server that relays to the judge, for the proxy to use as its upstream."""
        with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
            server.line = self
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        verdict, reply = self.server.line.ask(self.path, body)
        self.server.line.tried.append((body, verdict))
        if verdict.unparsed_reply:
            reply = httpx.Response(200, json={})
        self.send_response(reply.status_code)
        self.send_header("content-type", reply.headers.get("content-type", "text/plain"))
        self.send_header("connection", "close")
        content = reply.content
        if "transfer-encoding" in reply.headers:
            self.send_header("transfer-encoding", "chunked")
            content = (b"%x\r\n%b\r\n" % (len(content), content) if content else b"") + b"0\r\n\r\n"
        else:
            self.send_header("content-length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The proxy may hang up once it has seen an error.
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass
