"""What turngate's other APIs and modes cost, each beside the plain Chat request of the same size."""

import contextlib
import json
import statistics
from collections.abc import Callable
from typing import Any

from benchmarks import load, other_apis
from benchmarks.bodies import series, with_a_lost_result, with_images
from benchmarks.load import Work
from benchmarks.report import table
from benchmarks.targets import Target
from benchmarks.upstream import STALE

REPAIRED = ("requests repaired", "replies clean")
RESCUED = ("second_tries rescued", "replies clean")
_ON_MESSAGES = "agent on Messages"
_LATER_TURN = "agent on Messages in `rescue`, a later turn"
Start = Callable[..., contextlib.AbstractContextManager[Target]]  # From turngate's options.


def with_stale_thinking(chat: dict[str, Any]) -> dict[str, Any]:
    body = other_apis.messages(chat)
    body["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": STALE})
    return body


def each_a_new_conversation(body: Callable[[int], bytes]) -> Callable[[int], bytes]:
    """`rescue` knows a conversation by how it opens."""
    opening = json.dumps(json.loads(body(0))["messages"][0]["content"][0]["text"]).encode()[:40]
    numbers = iter(range(10**9))
    return lambda number: body(number).replace(opening, b'"%d ' % next(numbers) + opening[1:], 1)


def _cases() -> list[tuple[str, Work]]:
    """turngate's options, and the work."""

    def agent(name: str, written: Callable[[Any], Any] = dict, **options: Any) -> Work:
        return Work(name, series(200, 20, written=written), 16, **options)

    stale, messages = series(200, 20, written=with_stale_thinking), "/v1/messages"
    streamed = series(200, 20, stream=True, user="agent")
    return [
        ("", agent("agent")),
        ("", agent("agent on Responses", other_apis.responses, path="/v1/responses")),
        ("--profile anthropic", agent(_ON_MESSAGES, other_apis.messages, path=messages)),
        (
            "--profile gemini",
            agent("agent on Gemini", other_apis.gemini, path="/v1beta/models/gemini-2.5-pro:generateContent"),
        ),
        (
            "--profile bedrock",
            agent("agent on Converse", other_apis.converse, path="/model/anthropic.claude-opus-4-6-v1/converse"),
        ),
        ("--sessions", agent("agent with `sessions`", session=True)),
        ("--mode rescue", agent("agent in `rescue`, clean")),
        ("--mode repair", agent("agent with a lost result, in `repair`", with_a_lost_result, counted=REPAIRED)),
        (
            "--profile anthropic --mode rescue",
            Work(
                "agent on Messages in `rescue`, refused and sent again",
                each_a_new_conversation(stale),
                16,
                path=messages,
                counted=RESCUED,
            ),
        ),
        (
            "--profile anthropic --mode rescue",
            Work(_LATER_TURN, stale, 16, path=messages, counted=REPAIRED),
        ),
        ("", Work("stream", streamed, 16, stream=True)),
        (
            "--replies off",
            Work('stream with `replies = "off"`', streamed, 16, stream=True, counted=("requests forwarded",)),
        ),
        ("", Work("20 MB of images", series(2, written=with_images), 1)),
    ]


def measure(start: Start, seconds: float, rounds: int) -> str:
    cases = _cases()
    with contextlib.ExitStack() as stack:
        targets = {options: stack.enter_context(start(*options.split())) for options in dict(cases)}
        for options, work in cases:  # The warm-up, in which `rescue` also learns what a later turn needs.
            load.run(targets[options], work, seconds)
        runs = [[load.confirmed(targets[options], work, seconds) for options, work in cases] for _ in range(rounds)]
    by_name = {work.name: own for (_, work), own in zip(cases, zip(*runs, strict=True), strict=True)}
    rows = [
        [name, f"{statistics.median(run.cpu_ms for run in own):.2f}", f"{load.cpu_ratio(own, by_name['agent']):.2f}"]
        for name, own in by_name.items()
    ]
    later = f"{load.cpu_ratio(by_name[_LATER_TURN], by_name[_ON_MESSAGES]):.2f}"
    missed = sum(run.unjournalled for one in runs for run in one)
    note = f"\n\n{missed} requests with `sessions` were not journalled, so that figure is too low." if missed else ""
    return table(["Work", "CPU ms", "÷ agent"], rows) + f"\n\nThe later turn ÷ {_ON_MESSAGES}: {later}{note}"
