"""An upstream and a client on bare sockets, free to misbehave in any way."""

import contextlib
import http.client
import json
import socket
import socketserver
import threading
from dataclasses import dataclass

from tests.support.processes import PATIENCE

STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n%b\r\n"


@dataclass
class Call:
    """One request as the upstream got it, and the means to answer."""

    method: str
    target: str
    headers: list
    socket: socket.socket
    file: object
    body: bytes = b""

    def values(self, name):
        return [value for key, value in self.headers if key.lower() == name]

    def read_body(self):
        if self.values("transfer-encoding"):
            while size := int(self.file.readline() or b"0", 16):
                self.body += self.file.read(size + 2)[:-2]
            self.file.readline()
        else:
            self.body = self.file.read(int(*self.values("content-length") or "0"))

    def reply(self, body=b'{"ok": true}', status=200, headers=(), framing="chunked", cut=False):
        """Hosted providers send nearly every reply in chunks, streamed or not, and so that is the default."""
        lines = [f"HTTP/1.1 {status} X", *(f"{name}: {value}" for name, value in headers)]
        if framing == "length" or status in (204, 304) or self.method == "HEAD":
            lines.append(f"content-length: {len(body)}")
        elif framing == "chunked":
            lines.append("transfer-encoding: chunked")
            halves = body[: len(body) // 2], body[len(body) // 2 :]
            body = b"".join(b"%x\r\n%b\r\n" % (len(half), half) for half in halves if half) + b"0\r\n\r\n"
        else:
            lines.append("connection: close")
        self.socket.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + (body[: len(body) // 2] if cut else body))
        if cut or framing == "close":
            self.hang_up()

    def start_stream(self, headers=b""):
        self.socket.sendall(STREAM_HEAD % headers)

    def chunk(self, data=b""):
        """Without data, the clean end."""
        self.socket.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    def hang_up(self):
        self.socket.shutdown(socket.SHUT_RDWR)

    def wait_for_hang_up(self):
        with contextlib.suppress(ConnectionError):
            while self.socket.recv(65536):
                pass


class Upstream(socketserver.ThreadingTCPServer):
    """`behave` gets each Call. `connections` counts every connection, with a request or not."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.tls = tls
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.calls, self.connections, self.behave, self.reads_body = [], 0, Call.reply, True

    def finish_request(self, request, client_address):
        self.connections += 1
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer = stack.enter_context(self.tls.wrap_socket(request, server_side=True)) if self.tls else request
            file = stack.enter_context(peer.makefile("rb"))
            while line := file.readline():
                call = Call(*line.decode("latin-1").split()[:2], http.client.parse_headers(file).items(), peer, file)
                if self.reads_body:
                    call.read_body()
                self.calls.append(call)
                self.behave(call)

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


def raw_request(target="/v1/chat/completions", body=b"", headers=(), method="POST", host="localhost"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    framed = any(name.lower() in ("content-length", "transfer-encoding") for name, _ in headers)
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", *(f"{name}: {value}" for name, value in headers)]
    return "\r\n".join(lines + [f"Content-Length: {len(body)}"] * (not framed)).encode() + b"\r\n\r\n" + body


@contextlib.contextmanager
def connected(served, data=b""):
    with socket.create_connection(served.address, PATIENCE) as peer:
        peer.sendall(data)
        yield peer


def read_reply(peer, method="POST"):
    with http.client.HTTPResponse(peer, method=method) as reply:
        reply.begin()
        reply.body = reply.read()
        return reply


def exchange(served, *arguments, method="POST", **options):
    with connected(served, raw_request(*arguments, method=method, **options)) as peer:
        return read_reply(peer, method)


def read_until(peer, marker):
    data = b""
    while marker not in data:
        more = peer.recv(65536)
        assert more, f"closed after {data!r}"
        data += more
    return data


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]
