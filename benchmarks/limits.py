"""turngate alone, at the edges: many streams, many requests, long transcripts, a full store and a large file."""

import contextlib
import itertools
import json
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from benchmarks import load
from benchmarks.bodies import conversation, series, with_a_lost_result
from benchmarks.features import REPAIRED, RESCUED, each_a_new_conversation, with_stale_thinking
from benchmarks.load import Work
from benchmarks.targets import Target
from benchmarks.upstream import ANSWER, STALE
from tests.support.processes import COMMAND
from turngate.rules import shipped
from turngate.store import record_table, schema
from turngate.telemetry.record import Record, now, timestamp

Rows = Iterator[list[str]]
_RECORDS = 1_000_000
_REJECTED = (400, "unanswered_tool_call")
MEMORY_SETTINGS = 'mode = "rescue"\n[clients.observed]\nmode = "observe"\n[clients.trimming]\ntrim = "always"\n'


def memory(target: Target, requests: int) -> Rows:
    """`target` has MEMORY_SETTINGS."""
    small, stale = series(2), each_a_new_conversation(series(6, 1, written=with_stale_thinking))
    prefilled = series(2, model="claude-opus-4-6", written=_ending_on_the_assistant)
    broken = series(6, faulty=True, extra_body={"model": "x"})
    fussy = _each_a_new_model(series(2, user="fussy", top_p=0.5))
    cramped = _each_a_new_model(series(60, 1, user="cramped"))

    def work(name: str, body: Callable[[int], bytes], *counted: str, **options: Any) -> Work:
        return Work(name, body, 64, counted=counted or (f"requests {name}",), **options)

    others = [
        work("warned", prefilled),
        work("would_reject", broken, client="observed"),
        work("repaired", series(6, written=with_a_lost_result), *REPAIRED),
        work("rejected", broken, answer=_REJECTED),
        work("rescued", stale, *RESCUED, path="/v1/messages"),
        work("rescued blind", fussy, *RESCUED),
        work("trimmed", cramped, *RESCUED, client="trimming"),
        work("streamed", series(2, stream=True, user="brief"), "requests forwarded", "replies clean", stream=True),
        work("upstream_rejected", series(2, model=STALE), "upstream_rejected", answer=(400, "signature")),
        work("bad_reply", series(2, 1, tool_choice="required"), "replies would_withhold"),
        work("unchecked", small, path="/v1/completions"),
        work("refused", small, path="/u/nobody/v1/chat/completions", answer=(404, "unknown_upstream")),
    ]
    mix = [(200 - 3 * len(others), Work("clean", small, 64)), *((3, one) for one in others)]  # Of every 200.
    load.run(target, mix[0][1], 60, requests // 100)
    sizes = [target.megabytes()]
    for _ in range(5):
        for share, one in mix:
            load.confirmed(target, one, 600, requests * share // 1000)
        sizes.append(target.megabytes())
    shown = ", ".join(f"{size:.0f}" for size in sizes)
    kinds = ", ".join(one.name for _, one in mix)
    yield [f"Memory over {requests:,} requests ({kinds}), every {requests // 5:,}", f"{shown} MB"]


def _each_a_new_model(body: Callable[[int], bytes]) -> Callable[[int], bytes]:
    """`rescue` would mend the later requests to a model before it sent them."""
    numbers = itertools.count()
    return lambda number: body(number).replace(b"gpt-4o", b"model-%d" % next(numbers), 1)


def _ending_on_the_assistant(chat: dict[str, Any]) -> dict[str, Any]:
    return {**chat, "messages": [*chat["messages"], {"role": "assistant", "content": "It is"}]}


def crowd(target: Target, streams: int = 10_000) -> Rows:
    held = load.run(target, Work("", series(2, stream=True, user="crowd"), streams, stream=True), 60, streams)
    result = f"{held.most_open:,} open at once, {len(held.latencies):,} complete, {held.errors} errors"
    yield [f"{streams:,} streams of 100 s, on two workers", f"{result}; {target.megabytes():.0f} MB"]


def long_transcripts(target: Target) -> Rows:
    for kind, faulty in (("valid", False), ("a fault in every round", True)):
        cost = []
        for messages in (4_000, 40_000):
            work = Work("", series(messages, 20, faulty=faulty), 1, answer=_REJECTED if faulty else (200, ANSWER))
            load.run(target, work, 1)
            runs = [load.run(target, work, 3) for _ in range(3)]
            assert not any(run.errors for run in runs)
            cost.append(statistics.median(run.cpu_ms for run in runs))
        yield [
            f"CPU for 4,000 and 40,000 messages, {kind}",
            f"{cost[0]:.1f} and {cost[1]:.0f} ms: {cost[1] / cost[0]:.1f} times",
        ]


def dead_upstream(target: Target, upstream: Target) -> Rows:
    """Ends `upstream`, which is the one behind `target`."""
    upstream.process.kill()
    body = json.dumps(conversation(2, 0, pad="x" * 5 * 2**20)).encode()
    sizes = [target.megabytes()]
    for _ in range(4):
        assert load.run(target, Work("", lambda _: body, 8), 120, 100).errors == 100
        sizes.append(target.megabytes())
    shown = ", ".join(f"{size:.0f}" for size in sizes)
    yield ["Memory over 400 requests of 5 MiB to a dead upstream, every 100", f"{shown} MB"]


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def _fill(location: str) -> None:
    """The newest fifth is one problem. Of the rest, half belong to 200 problems, and half are each one of a kind."""
    rng, newest, rules = random.Random(1), now(), list(shipped().rules)[:20]
    finding = {"rule": rules[9], "severity": "reject", "param": "messages[6]", "message": "x" * 160}
    shape = [{"index": index, "role": "tool", "results": ["call_" + "0" * 24]} for index in range(6)]
    model = Record.model_validate(
        {"event": "rejected", "timestamp": timestamp(newest), "request_id": "", "findings": [finding], "shape": shape}
    )

    def entry(number: int) -> record_table.Entry:
        problem = 0 if number >= 0.8 * _RECORDS else rng.randrange(200) if number % 2 else number
        own = {
            "request_id": f"tg_{number:024}",
            "timestamp": timestamp(newest - 80 * (_RECORDS - number)),
            "upstream": "default",
        }
        kind = {"rule": rules[problem % 19], "model": f"model-{problem % 7}", "client": f"agent-{problem % 23}"}
        return record_table.Entry(
            model.model_copy(update={**own, **kind, "fingerprint": f"{hash((problem,)) % 2**64:016x}"})
        )

    with contextlib.closing(schema.open_store(location)) as database:
        for start in range(0, _RECORDS, 20_000):
            record_table.insert(database, map(entry, range(start, start + 20_000)))
        if database.postgres:
            database.run("VACUUM ANALYZE")  # Autovacuum would have by now.


def full_store(name: str, location: str) -> Rows:
    _fill(location)
    filters = ("--rule orphan_tool_result", "--client agent-3 --since 12h", "--model unknown")
    for arguments in ("", *filters, "--summary", f"tg_{777:024}"):
        command = [*COMMAND, "logs", "--store", location, *arguments.split()]
        taken = _seconds(lambda command=command: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))  # type: ignore[misc]
        shown = f"turngate logs {'REQUEST_ID' if arguments.startswith('tg_') else arguments}".strip()
        yield [f"A million records in {name}: `{shown}`, start-up included", f"{taken:.2f} s"]


def large_file(folder: Path) -> Rows:
    line, path = json.dumps(conversation(200, 20)) + "\n", folder / "large.jsonl"
    with path.open("w") as file:
        file.writelines(line for _ in range(10**9 // len(line) + 1))
    began, peak = time.perf_counter(), 0
    with psutil.Popen([*COMMAND, "check", "--profile", "openai", str(path)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    yield [
        "`turngate check` on 1 GB of JSON Lines",
        f"{time.perf_counter() - began:.0f} s, {peak / 1e6:.0f} MB at most",
    ]
    path.unlink()
