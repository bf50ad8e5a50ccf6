"""A closed loop of requests against one target. Every reply is checked."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import aiohttp
import uvloop

from benchmarks.targets import Target
from benchmarks.upstream import ANSWER, CHUNKS


@dataclass(frozen=True)
class Work:
    name: str
    body: Callable[[int], bytes]
    connections: int
    stream: bool = False
    answer: tuple[int, str] = (200, ANSWER)  # The status of a whole reply, and words that it must hold.
    client: str = "benchmark"
    path: str = "/v1/chat/completions"
    session: bool = False  # Each connection is one, for a target that keeps them.
    counted: tuple[str, ...] = ("requests forwarded", "replies clean")  # What turngate's metrics say of each request.


@dataclass
class Result:
    seconds: float = 0
    cpu_seconds: float = 0
    errors: int = 0
    most_open: int = 0
    unjournalled: int = 0  # On a busy machine a request may give up waiting for the store.
    latencies: list[float] = field(default_factory=list)
    first_chunks: list[float] = field(default_factory=list)

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / len(self.latencies)


def cpu_ratio(these: Sequence[Result], those: Sequence[Result]) -> float:
    """The median of each round's own ratio, since the machine's speed drifts from round to round."""
    rounds = zip(these, those, strict=True)
    return statistics.median(one.cpu_ms / other.cpu_ms for one, other in rounds if one.latencies and other.latencies)


def _is_right(work: Work, status: int, reply: bytes) -> bool:
    if work.stream:
        return status == 200 and reply.count(b"tick ") == CHUNKS and b"[DONE]" in reply
    return status == work.answer[0] and work.answer[1].encode() in reply


def run(target: Target, work: Work, seconds: float, requests: int = 10**7) -> Result:
    """Until `seconds` have passed or `requests` were sent, whichever is first."""
    result, numbers, open_now = Result(), itertools.count(), 0

    async def one(session: aiohttp.ClientSession, body: bytes, headers: dict[str, str]) -> bool:
        nonlocal open_now
        began = time.perf_counter()
        async with session.post(target.url + work.path, data=body, headers=headers) as response:
            open_now += 1
            result.most_open = max(result.most_open, open_now)
            try:
                reply = await response.content.readany()
                first = time.perf_counter()
                reply += await response.content.read()
            finally:
                open_now -= 1
        if _is_right(work, response.status, reply):
            result.latencies.append(time.perf_counter() - began)
            result.first_chunks.append(first - began)
            return True
        return False

    async def connection(session: aiohttp.ClientSession, until: float, name: str) -> None:
        headers = {
            **target.headers,
            "user-agent": work.client,
            **({"x-turngate-session": name} if work.session else {}),
        }
        own_numbers = itertools.count()
        while time.monotonic() < until and (number := next(numbers)) < requests:
            try:
                right = await one(session, work.body(next(own_numbers) if work.session else number), headers)
            except (aiohttp.ClientError, TimeoutError):
                right = False
            result.errors += not right

    async def main() -> None:
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=300)
        async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
            began, cpu = time.monotonic(), target.cpu_seconds()
            await asyncio.gather(*(connection(session, began + seconds, f"s{one}") for one in range(work.connections)))
            result.seconds = time.monotonic() - began
            if work.session:
                target.settle()
            result.cpu_seconds = target.cpu_seconds() - cpu

    uvloop.run(main())
    return result


def confirmed(target: Target, work: Work, seconds: float, requests: int = 10**7) -> Result:
    """A run against turngate, whose own counters have to show that the work was what its name says."""
    before = target.counts()
    result = run(target, work, seconds, requests)
    counts, done = target.counts() - before, len(result.latencies)
    result.unjournalled = counts["lost_records journal"]
    if result.errors or any(counts[name] != done for name in work.counted):
        raise SystemExit(f"{work.name}: {done} right replies and {result.errors} errors, counted as {dict(counts)}")
    if work.session:
        kept = [session["length"] for session in target.admin("/api/sessions").json()]
        if not any(kept):
            raise SystemExit(f"{work.name}: the journal has sessions of these lengths: {kept}")
    return result
