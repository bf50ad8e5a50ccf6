"""Each target takes bytes and asserts what must hold for all of them."""

import json
import posixpath
import re
from urllib.parse import unquote

from tests.support.bodies import APIS, request
from turngate import apis
from turngate.engine.check import Checker
from turngate.engine.decide import Job, decide
from turngate.model.decoding import Unreadable, decode, encode
from turngate.model.route import NO_FACTS
from turngate.providers import PROVIDERS
from turngate.proxy.refusal import Refusal
from turngate.proxy.target import Targets
from turngate.rules import RULES
from turngate.rules.reference import profile_for
from turngate.settings import Settings
from turngate.settings.upstreams import resolve_upstreams

_CHECKERS = [Checker(profile) for profile in PROVIDERS] + [Checker(history="projected"), Checker(history="public")]
_TARGETS = Targets(resolve_upstreams(Settings(upstream="http://provider.example/team/v1"), {}))


def _decoded(data, **options):
    try:
        return decode(data, **options)
    except Unreadable:
        return None


def bodies(data):
    """The two parsers agree, no body raises, and whatever is forwarded in repair mode is valid."""
    if len(data) < 2:
        return
    api, checker, body = APIS[data[0] % 3], _CHECKERS[data[1] % len(_CHECKERS)], data[2:]
    fast, slow, exact = _decoded(body), _decoded(body, max_depth=199), _decoded(body, exact=True)
    assert fast == slow or body.count(b"[") + body.count(b"{") > 199
    assert exact is None or decode(encode(exact.value), exact=True).value == exact.value
    decision = decide(Job(checker, "repair", api, body, NO_FACTS, {"vendor": 1}))
    assert all(finding.message.isprintable() for finding in decision.report.findings)
    assert decision.event == "rejected" or checker.check(decision.body or body, api).report.ok


def streams(data):
    """Where the chunks end changes nothing, and no stream makes the assembly of a reply raise."""
    if len(data) < 2:
        return
    api, size, stream = APIS[data[0] % 3], data[1] % 17 + 1, data[2:]
    whole, pieces = apis.named(api).replies.stream_reader(), apis.named(api).replies.stream_reader()
    at_once = whole.feed(stream) + whole.finish()
    passed = b"".join(pieces.feed(stream[start : start + size]) for start in range(0, len(stream), size))
    passed += pieces.finish()
    assert whole.complete == pieces.complete
    assert at_once == passed == stream if whole.complete else stream.startswith(passed)
    encode(apis.named(api).replies.entries_of_bytes(stream, streamed=True))


def paths(data):
    """However often a server decodes the path, it stays in the base; and if it ends as a checked route, we checked."""
    if not re.fullmatch(rb"[!-~]*", data) or b"?" in data or b"#" in data:  # The HTTP parser lets no others through.
        return
    try:
        target = _TARGETS.resolve(b"/" + data)
    except Refusal:
        return
    path = target.upstream_path.decode()
    for _ in range(6):
        for reading in (path, re.sub(r";[^/]*", "", path.replace("\\", "/"))):
            resolved = posixpath.normpath(reading)
            assert (resolved + "/").startswith("/team/v1/")
            if resolved.lower() in ("/team/v1/chat/completions", "/team/v1/responses", "/team/v1/messages"):
                assert target.api is not None
        path = unquote(path)


def seeds(name):
    if name == "paths":
        return [b"v1/chat/completions", b"v1/x/../messages/", b"v1/%2e%2e/responses;a", b"v1/chat%252Fcompletions"]
    if name == "streams":
        events = (
            b'data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"f"}}]},'
            b'"finish_reason":"stop"}]}',
            b'event: response.completed\r\ndata: {"type":"response.completed","response":{"output":[{}]}}',
            b'data: {"type":"content_block_start","index":0,"content_block":{}}\n\n'
            b'data: {"index":0,"delta":{"type":"input_json_delta","partial_json":"{}"}}\n\n'
            b"event: message_stop\ndata: {}",
        )
        return [bytes([api, 3]) + event + b"\n\n" for api, event in enumerate(events)]
    made = [
        (api, "generic", request(api, spec)) for api in APIS for spec in ("u c:a,b u r:a", "u c:a u c:a r:a c:a r:a")
    ]
    made += [(rule.bad.api, profile_for(rule, rule.bad), rule.bad.body) for rule in RULES.values()]
    return [
        bytes([APIS.index(api), list(PROVIDERS).index(profile)]) + json.dumps(body).encode()
        for api, profile, body in made
        if isinstance(body, dict)
    ]
