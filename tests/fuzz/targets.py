"""Targets for requests, replies and paths. Each takes bytes, and asserts what must hold for any."""

import json
import posixpath
import re
from urllib.parse import unquote

import turngate
from tests.support import bodies as written
from turngate import apis
from turngate.engine.check import Checker
from turngate.engine.decide import Job, decide
from turngate.mock.answers import answers
from turngate.mock.script import Call, Reply
from turngate.model.json.decoding import Unreadable, decode, encode
from turngate.model.reply.stream import StreamReader
from turngate.model.reply.writer import Author
from turngate.model.request.route import NO_FACTS
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.target import Targets
from turngate.rules import shipped
from turngate.rules.reference import profile_for
from turngate.settings import Settings
from turngate.settings.upstreams import resolve_upstreams

APIS = list(apis.APIS)
_EXAMPLES = [
    rule for rule in shipped().rules.values() if isinstance(rule.bad.body, dict) and len(str(rule.bad.body)) < 1500
]
ASKED = {rule.good.api: rule.good.body for rule in _EXAMPLES}
_CHECKERS = [Checker(profile) for profile in shipped().providers] + [
    Checker(history="projected"),
    Checker(history="public"),
]
_TARGETS = Targets(resolve_upstreams(Settings(upstream="http://provider.example/team/v1"), {}))


def _decoded(data, **options):
    try:
        return decode(data, **options)._replace(size=None)  # Only the quick parser gives the size.
    except Unreadable:
        return None


def bodies(data):
    """The two parsers agree, no body raises, and whatever is forwarded in rescue mode is valid."""
    if len(data) < 2:
        return
    api, checker, body = APIS[data[0] % len(APIS)], _CHECKERS[data[1] % len(_CHECKERS)], data[2:]
    fast, slow, exact = _decoded(body), _decoded(body, max_depth=199), _decoded(body, exact=True)
    assert fast == slow or body.count(b"[") + body.count(b"{") > 199
    assert exact is None or decode(encode(exact.value), exact=True).value == exact.value
    decision = decide(Job(checker, "rescue", api, body, NO_FACTS, {"vendor": 1}))
    assert all(finding.message.isprintable() for finding in decision.report.findings)
    assert decision.event == "rejected" or checker.check(decision.body or body, api).report.ok


def streams(data):
    """In any framing, where the chunks end changes nothing, and no reply makes its check raise."""
    if len(data) < 2:
        return
    api, size, stream = APIS[data[0] % len(APIS)], data[1] % 17 + 1, data[2:]
    replies = apis.named(api).replies
    turngate.check_reply(ASKED[api], stream, api)
    if replies.framing_of(stream) is None:
        return
    whole, pieces = (StreamReader(replies.framing_of(stream), replies.assembly()) for _ in range(2))
    at_once = whole.feed(stream) + whole.finish()
    passed = b"".join(pieces.feed(stream[start : start + size]) for start in range(0, len(stream), size))
    passed += pieces.finish()
    assert whole.complete == pieces.complete
    assert at_once == passed == stream if whole.complete else stream.startswith(passed)
    encode(replies.entries_of_bytes(stream, streamed=True))


def paths(data):
    """However often a server decodes the path, it stays in the base; and if it ends as a checked route, we checked."""
    if not re.fullmatch(rb"[!-~]*", data) or b"?" in data or b"#" in data:  # The HTTP parser lets no others through.
        return
    try:
        target = _TARGETS.resolve(b"/" + data)
    except ProxyError:
        return
    path = target.upstream_path.decode()
    for _ in range(6):
        for reading in (path, re.sub(r";[^/]*", "", path.replace("\\", "/"))):
            resolved = posixpath.normpath(reading)
            assert (resolved + "/").startswith("/team/v1/")
            if resolved.lower() in ("/team/v1/chat/completions", "/team/v1/responses", "/team/v1/messages"):
                assert target.route is not None
        path = unquote(path)


def _replies(api):
    """What the strict provider would answer, whole and in each of the API's framings."""
    view, author = apis.read({**ASKED[api], "stream": True}, api), Author(1, lambda prefix: prefix + "1", {})
    reply = view.api.writer.whole(view, answers(view, Reply(text="Hi", calls=[Call(name="f")]), author), author)
    yield encode(reply)
    for target in (
        "/models/m:streamGenerateContent",
        "/models/m:streamGenerateContent?alt=sse",
        "/model/m/converse-stream",
    ):
        if stream := view.api.writer.streamed(view, reply, target):
            yield b"".join(stream.frames)


def paths_seeds():
    return [b"v1/chat/completions", b"v1/x/../messages/", b"v1/%2e%2e/responses;a", b"v1/chat%252Fcompletions"]


def streams_seeds():
    return [bytes([APIS.index(api), 3]) + reply for api in APIS for reply in _replies(api)]


def bodies_seeds():
    specs = ("u c:a,b u r:a", "u c:a u c:a r:a c:a r:a")
    made = [(api, "generic", written.request(api, spec)) for api in written.APIS for spec in specs]
    made += [(rule.bad.api, profile_for(rule, rule.bad), rule.bad.body) for rule in shipped().rules.values()]
    return [
        bytes([APIS.index(api), list(shipped().providers).index(profile)]) + json.dumps(body).encode()
        for api, profile, body in made
        if isinstance(body, dict)
    ]
