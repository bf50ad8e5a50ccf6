"""Asks a judge for its verdict on a request."""

import hashlib
import json
import re
from typing import NamedTuple

import httpx

from tests.judges import install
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


class Connection:
    """A judge gives the same body the same verdict, so its replies are cached by the body's hash.

    The cache holds until the server's version or the way that we start it changes. With `fresh`, it is not read.
    """

    def __init__(self, judge, url, http, fresh=False):
        self.judge, self.url, self.http = judge, url, http
        sources = (install.HERE / f"{name}.py" for name in ("panel", "servers", "mistral_server", "tiny_model"))
        set_up = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
        self._file = install.CACHE / "replies" / f"{judge.server}-{judge.version}-{judge.template}-{set_up}.jsonl"
        self._file.parent.mkdir(exist_ok=True)
        self._file.touch()
        self._replies = {} if fresh else dict(map(json.loads, self._file.read_bytes().splitlines()))

    def ask(self, path, body):
        """A grammar can keep the tiny model talking up to the output limit, so a valid limit is lowered to 2."""
        if self.judge.generates:
            body = body | {key: 2 for key in _LIMITS if type(body.get(key)) is int and body[key] > 2}
        content = json.dumps(body)
        if (digest := hashlib.sha256((path + content).encode()).hexdigest()) not in self._replies:
            headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", "connection": "close"}
            try:
                reply = self.http.post(self.url + path + self.judge.route_suffix, content=content, headers=headers)
            except (httpx.RemoteProtocolError, httpx.ReadError) as error:
                return Verdict(0, str(error)), httpx.Response(502, text=str(error))
            framing = {
                name: reply.headers[name] for name in ("content-type", "transfer-encoding") if name in reply.headers
            }
            self._replies[digest] = {"status_code": reply.status_code, "headers": framing, "text": reply.text}
            with self._file.open("ab", buffering=0) as cache:
                cache.write(json.dumps([digest, self._replies[digest]]).encode() + b"\n")
        reply = httpx.Response(**self._replies[digest])
        return verdict_of(reply), reply
