"""What the proxy knows about one request while it handles it, and the records that it makes of that."""

import os
import re
from dataclasses import asdict

from turngate.core.decoding import encode
from turngate.core.findings import Api, Json, finding_json
from turngate.core.text import inert
from turngate.proxy.body import Share
from turngate.proxy.decision import Decision
from turngate.proxy.headers import for_browser, header_text, joined
from turngate.proxy.target import Target
from turngate.records.record import Event, Record, fingerprint, now, timestamp
from turngate.serving.listener import Headers, Receive, Scope, Send, respond

MAX_EDITS = 1000  # In one record.
# By W3C Trace Context neither id is all zeros, and only a version after 00 may add fields.
_TRACEPARENT = re.compile(
    rb"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-[^,]*)?"
)


class Exchange:
    __slots__ = (
        *("api", "counted", "header", "id", "own_headers", "receive", "replying"),
        *("scope", "send", "share", "started", "target"),
    )

    def __init__(self, scope: Scope, receive: Receive, send: Send, share: Share) -> None:
        self.scope, self.receive, self.send, self.share = scope, receive, send, share
        self.header: dict[bytes, bytes] = dict(scope["headers"])
        self.started = now()
        # Ids sort by time.
        raw_id = b"tg_%012X%014X" % (self.started, int.from_bytes(os.urandom(7)))
        self.id = raw_id.decode()
        self.own_headers: Headers = [(b"x-turngate-request-id", raw_id)]
        self.target: Target | None = None
        self.api: Api | None = None  # Set if the body is to be checked.
        self.counted = False
        self.replying = False

    @property
    def dialect(self) -> Api:
        """Whose error envelope the caller expects."""
        if self.api is None and b"anthropic-version" in self.header:
            return "messages"
        return self.target.dialect if self.target else "chat"

    @property
    def labels(self) -> tuple[str, str]:
        kind = self.api or ("other" if self.scope["type"] == "http" else "websocket")
        return kind, self.target.upstream.name if self.target else "none"

    @property
    def has_body(self) -> bool:
        return b"transfer-encoding" in self.header or int(self.header.get(b"content-length", 0)) > 0

    def text(self, name: bytes) -> str | None:
        value = self.header.get(name)
        return header_text(value) if value else None

    async def reply(self, status: int, body: Json, *headers: tuple[bytes, bytes]) -> None:
        self.replying = True
        sent = [*self.own_headers, *headers]
        if status == 408 or b"expect" in self.header:  # Whether more of the body will come is now unknown.
            sent.append((b"connection", b"close"))
        if self.scope["type"] == "http":
            if status != 403:  # That one says that the page is not welcome.
                sent += for_browser(self.header)
            await respond(self.send, status, encode(body), sent)
        else:
            await self.deny_upgrade(status, encode(body), [(b"content-type", b"application/json"), *sent])

    async def deny_upgrade(self, status: int, body: bytes, headers: Headers) -> None:
        await self.send({"type": "websocket.http.response.start", "status": status, "headers": headers})
        await self.send({"type": "websocket.http.response.body", "body": body})

    def record(self, event: Event, decision: Decision, subject: str = "", **more: object) -> Record:
        assert self.target is not None
        upstream, findings = self.target.upstream, decision.report.findings
        client = self.text(b"x-turngate-client") or self.text(b"user-agent")
        client = client and inert(client)
        first = findings[0] if findings else None
        session = self.text(b"x-turngate-session")
        trace = _TRACEPARENT.fullmatch(joined(self.scope["headers"], b"traceparent"))
        fields = {
            "event": event,
            "timestamp": timestamp(now()),
            "request_id": self.id,
            "api": self.api,
            "upstream": upstream.name,
            "profile": upstream.checker.profile,
            "model": decision.model,
            "client": client,
            "trace_id": trace[1].decode() if trace else None,
            "session": session and inert(session),
            "rule": first and first.rule,
            "param": first and first.param,
            "findings": list(map(finding_json, findings)),
            "shape": decision.shape,
            "transcript_length": decision.transcript_length,
            "edits": [asdict(edit) for edit in decision.edits[:MAX_EDITS]] or None,
            # Not the model, which a fallback changes, nor the place, which moves when a history is trimmed.
            "fingerprint": fingerprint(
                *(event, upstream.name, self.api, client), *((first.rule, first._subject) if first else (subject,))
            ),
        }
        return Record.model_validate({**fields, **more})
