"""Stands between the proxy and a judge, and records what the proxy sends."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextlib.contextmanager
def recording(connection):
    """Gives a server with a `url`, whose list `tried` gains each body that it relays, with the judge's verdict."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
        server.connection, server.tried, server.url = connection, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        verdict, reply = self.server.connection.ask(self.path, body)
        self.server.tried.append((body, verdict))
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
