"""Measures the figures in docs/trim.md. Run it as `python -m tests.engine.trim.measure`."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

import turngate
from tests.support.bodies import PATHS
from tests.support.long_talks import PROFILES, compact, loop
from tests.support.processes import Served
from tests.support.wire import Upstream

EVENT = b'data: {"choices": [{"index": 0, "delta": {"content": "a"}}]}\n\n'
END = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'
JSON = {"content-type": "application/json"}


def growth():
    """The limit is so low that results become notes, and then groups are dropped."""
    for api, (profile, model) in PROFILES.items():
        for calls in (500, 2000, 8000):
            body, began = loop(api, calls, 1000), time.process_time()
            assert turngate.trim(body, api, max_tokens=calls * 30, profile=profile, model=model).report.ok
            print(f"{api}, {calls} calls: {(time.process_time() - began) / calls * 1000:.2f} ms of CPU a call")


def stall():
    """A stream gets an event every 10 ms, first alone and then while a request of 30 MB is trimmed."""
    large, over, ticks = compact(loop("chat", 3000, 10_000)).encode(), threading.Event(), []

    def behave(call):
        if len(call.body) > 1000:
            return call.reply(b"", 413) if len(call.body) > 20_000_000 else call.reply()
        call.start_stream()
        while not over.wait(0.01):
            call.chunk(EVENT)
        call.chunk(END)
        return call.chunk()

    def listen():
        server, body = psutil.Process(served.process.pid), {**loop("chat", 0), "stream": True}
        with httpx.stream("POST", url, json=body, trust_env=False, timeout=60) as reply:
            ticks.extend((time.perf_counter(), sum(server.cpu_times()[:2])) for _ in reply.iter_raw())

    def longest(name, seen):
        gaps = [(later[0] - one[0], later[1] - one[1]) for one, later in itertools.pairwise(seen)]
        wall, busy = (max(column) * 1000 for column in zip(*gaps, strict=True))
        print(f"{name}: the longest gap is {wall:.0f} ms, and the server's most CPU in one gap is {busy:.0f} ms")

    options = ("--mode", "rescue", "--trim", "always", "--store", "none")
    with Upstream() as upstream, Served("--upstream", upstream.url, *options) as served, ThreadPoolExecutor() as pool:
        upstream.behave, url = behave, served.url + PATHS["chat"]
        listening = pool.submit(listen)
        try:
            time.sleep(5)
            alone, began = len(ticks), time.perf_counter()
            httpx.post(url, content=large, headers=JSON, trust_env=False, timeout=300).raise_for_status()
            print(f"{len(large):,} bytes were trimmed in {time.perf_counter() - began:.1f} s")
        finally:
            over.set()
        listening.result()
    longest("Alone", ticks[1:alone])
    longest("Beside the trim", ticks[alone:])


if __name__ == "__main__":
    stall()
    growth()
