"""However a reply is framed and encoded, a real SDK gets through the proxy what it would get directly.

Every mode meets every `replies` value, outcome, framing and encoding. A seed deals out the SDKs, streamed and not, and
HYPOTHESIS_PROFILE=long tries all of them on every combination.
"""

import contextlib
import functools
import gzip
import itertools
import json
import os
import random
import re
import secrets
from typing import NamedTuple, get_args

import brotli
import httpx
import pytest

from tests.proxy.inbound.test_keys import NOWHERE_ELSE
from tests.support.bodies import request
from tests.support.faults import CALL, REJECTED
from tests.support.processes import Served, eventually
from tests.support.sdks import SDKS, Sdks, Seen
from tests.support.wire import Call, Upstream
from turngate.model.json.compression import zstd
from turngate.settings import Mode, ReplyMode
from turngate.testing import StrictProvider

SETTINGS = list(itertools.product(get_args(Mode), get_args(ReplyMode)))
CALLERS = list(itertools.product(SDKS, (False, True)))
FRAMINGS = ("length", "chunked", "close")
UNASKED = "br, whatever the request offers"
COMPRESS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "zstd": zstd.compress,
    "br": lambda data: brotli.compress(data, quality=1),
}
GOOD = {"text": "Looking.", "calls": [CALL]}
OUTCOMES = {
    "good": GOOD,
    "broken request": GOOD,
    "cut": GOOD,
    "bad reply": REJECTED["reply_tool_name_invalid"],
    "mendable": {"status": 400, "error": "Unsupported parameter: 'temperature' is not supported with this model."},
    "400": {"status": 400, "error": "Your credit balance is too low."},
    "429": {"status": 429, "error": "Slow down."},
    "500": {"status": 500, "error": "It broke."},
}


class Case(NamedTuple):
    outcome: str
    framing: str
    encoding: str
    mode: str
    replies: str
    sdk: str
    stream: bool


class Hosted:
    """An upstream that frames and encodes the mock provider's replies. It repeats them, so that their ids are equal."""

    def __init__(self, provider, http):
        self._provider, self._http, self._replies = provider, http, {}
        self.case, self.used = None, []

    def _reply(self, call, outcome):
        key = (outcome, self.case.sdk, self.case.stream)
        if key not in self._replies:
            self._provider.script(OUTCOMES[outcome])
            self._replies[key] = self._http.post(self._provider.url + call.target, content=call.body)
        return self._replies[key]

    def __call__(self, call):
        outcome, framing, encoding, *_ = self.case
        is_good = OUTCOMES[outcome] is GOOD or (outcome == "mendable" and b'"temperature"' not in call.body)
        reply = self._reply(call, "good" if is_good else outcome)
        if encoding == UNASKED:
            encoding = "br"
        elif encoding not in "".join(call.values("accept-encoding")):
            encoding = "identity"
        self.used.append(encoding)
        headers = [pair for pair in reply.headers.items() if pair[0] != "transfer-encoding"]
        headers += [("content-encoding", encoding)] * (encoding != "identity")
        call.reply(COMPRESS[encoding](reply.content), reply.status_code, headers, framing, cut=outcome == "cut")


class Bench(NamedTuple):
    upstream: Upstream
    served: Served
    sdks: Sdks
    known: dict

    def direct(self, case):
        """Only a cut makes the result depend on the framing and the encoding, so other calls are not repeated."""
        key = case if case.outcome == "cut" else (case.outcome, case.sdk, case.stream)
        if key not in self.known:
            seen = self.known[key] = self.ask(case, self.upstream.url)[0]
            if error := OUTCOMES[case.outcome].get("error"):
                assert error[:9] in seen.error
            elif case.outcome != "cut":
                assert seen.parts and seen.error is None
        return self.known[key]

    def ask(self, case, url, shape="u"):
        """The key is new each time, so that `rescue` cannot use what an earlier refusal taught it."""
        hosted = self.upstream.behave
        hosted.case, hosted.used = case, []
        headers = {"api-key": secrets.token_hex(8)}
        if case.sdk != "converse":  # boto3 decompresses nothing.
            headers["Accept-Encoding"] = "gzip, deflate, br, zstd"
        parts, error = self.sdks.ask(case.sdk, url, case.stream, shape, headers)
        return Seen(parts, error and re.sub(r"/u/[\w-]+", "", error)), hosted.used  # Anthropic's SDK names the path.


@pytest.fixture(scope="module")
def bench():
    with (
        pytest.MonkeyPatch.context() as patch,
        StrictProvider() as provider,
        httpx.Client() as http,
        Upstream() as upstream,
        Sdks() as sdks,
    ):
        for name, value in NOWHERE_ELSE.items():
            patch.setenv(name, value)
        upstream.behave = Hosted(provider, http)
        named = {f"{mode}-{how}": {"url": upstream.url, "mode": mode, "replies": how} for mode, how in SETTINGS}
        with Served("--upstream", upstream.url, env={"TURNGATE_UPSTREAMS": json.dumps(named)}) as served:
            yield Bench(upstream, served, sdks, {})


def cases(outcome, framing):
    """Each encoding meets each caller. A reply that the proxy cannot read is tried only with the usual framing."""
    seeded = random.Random(f"{outcome} {framing}")
    for encoding in (*COMPRESS, UNASKED) if framing == "chunked" else COMPRESS:
        pairs = zip(SETTINGS, itertools.cycle(seeded.sample(CALLERS, len(CALLERS))), strict=False)
        if os.environ.get("HYPOTHESIS_PROFILE") == "long":
            pairs = itertools.product(SETTINGS, CALLERS)
        every = (Case(outcome, framing, encoding, *settings, *caller) for settings, caller in pairs)
        yield from (case for case in every if (case.sdk, encoding) != ("converse", UNASKED))


def compare(bench, case):
    outcome, readable = case.outcome, case.encoding != UNASKED
    direct, whole = bench.direct(case), bench.direct(case._replace(outcome="good"))
    shape = "u c:weather u" if outcome == "broken request" else "u"
    seen, used = bench.ask(case, f"{bench.served.url}/u/{case.mode}-{case.replies}", shape)
    offered = case.sdk != "converse" and case.encoding != "br"
    assert set(used) <= {case.encoding.partition(",")[0] if offered else "identity"}
    if outcome == "broken request" and case.mode == "enforce":
        assert (seen.parts, used, "unanswered_tool_call" in seen.error) == ([], [], True)
    elif outcome == "mendable" and case.mode == "rescue" and readable:
        assert (seen, len(used)) == (whole, 2)
    elif outcome == "bad reply" and case.replies == "enforce" and readable:
        assert "reply_tool_name_invalid" in seen.error
        assert seen.parts == direct.parts[: min(len(seen.parts), len(direct.parts) - 1)]
    elif outcome == "cut":
        assert seen.error if direct.error or (case.stream and readable) else seen == direct
        assert not case.stream or seen.parts == whole.parts[: len(seen.parts)]
    else:
        assert (seen, len(used)) == (direct, 1)


@pytest.mark.sweep
@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_an_sdk_gets_what_a_direct_call_gets_unless_a_setting_says_otherwise(bench, outcome, framing):
    def counted():
        return bench.served.metric("replies_total", verdict="would_withhold")

    before, noted = counted(), 0
    for case in cases(outcome, framing):
        try:
            compare(bench, case)
        except Exception as error:
            error.add_note(repr(case))
            raise
        noted += outcome == "bad reply" and case.replies == "observe" and case.encoding != UNASKED
    eventually(lambda: counted() == before + noted)


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_reply_of_any_size_is_read_ahead_and_passed_on_whole_or_plainly_cut(bench, monkeypatch, encoding, framing):
    """The sizes lie on both sides of what is read of an error, and of what a socket's buffers hold."""
    for status, size, cut in itertools.product((200, 400, 503), (0, 1, 70_000, 3_000_000), (False, True)):
        if cut and (size < 2 or framing == "close"):  # Nothing marks such a cut.
            continue
        data = random.Random(size).randbytes(size)
        sent = gzip.compress(data, 0) if encoding == "gzip" else data
        answer = {"status": status, "headers": [("content-encoding", encoding)], "framing": framing, "cut": cut}
        monkeypatch.setattr(bench.upstream, "behave", functools.partial(Call.reply, body=sent, **answer))
        with pytest.raises(httpx.RemoteProtocolError) if cut else contextlib.nullcontext():
            reply = bench.served.post(request(), path="/u/rescue-enforce/v1/chat/completions")
            assert (reply.status_code, reply.content == data) == (status, True), size
