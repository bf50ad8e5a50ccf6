"""Runs the parts of the benchmark and prints their tables."""

import argparse
import contextlib
import functools
import os
import platform
import re
import resource
import signal
import statistics
import tempfile
from pathlib import Path

from benchmarks import features, limits, speed
from benchmarks.report import table
from benchmarks.targets import started
from tests.support import postgres

PARTS = ("speed", "features", "limits", "crowd", "memory", "store", "file")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--against", nargs="*", choices=list(speed.NAMES)[1:], default=list(speed.NAMES)[1:])
    parser.add_argument("--work", nargs="+", help="only these kinds of work, such as agent/64")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--requests", type=int, default=1_000_000, help="how many the part `memory` sends")
    parser.add_argument("--peers", type=Path, default=Path(".cache/peers"), help="where the peers are installed")
    return parser.parse_args()


def main() -> None:
    arguments = _arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{processor[1] if processor else platform.machine()}, {os.cpu_count()} cores"
    print(f"{hardware}, Python {platform.python_version()}\n")
    rows: list[list[str]] = []
    with tempfile.TemporaryDirectory() as name, started("direct", "", arguments.peers, Path(name)) as direct:
        place = (direct.url, arguments.peers.absolute(), Path(name))
        if "speed" in arguments.parts:
            with contextlib.ExitStack() as stack:
                targets = [stack.enter_context(started(one, *place)) for one in ("turngate", *arguments.against)]
                idle = [
                    [speed.NAMES[one.name], f"{one.ready_seconds:.2f}", f"{one.megabytes():.0f}"] for one in targets
                ]
                works = [
                    w for w in speed.works() if not arguments.work or f"{w.name}/{w.connections}" in arguments.work
                ]
                print(*speed.measure([direct, *targets], works, arguments.seconds, arguments.rounds), sep="\n\n")
            print(f"\n{table(['Target', 'Ready after, s', 'Idle MB'], idle)}\n", flush=True)
        start = functools.partial(started, "turngate", *place)
        if "features" in arguments.parts:
            print(features.measure(start, arguments.seconds, arguments.rounds), end="\n\n", flush=True)
        if "crowd" in arguments.parts:
            with start("--max-requests", "20000", "--workers", "2") as target:
                rows += limits.crowd(target)
        if "memory" in arguments.parts:
            (settings := Path(name, "memory.toml")).write_text(limits.MEMORY_SETTINGS)
            with start("--config", str(settings), "--profile", "generic") as target:
                rows += limits.memory(target, arguments.requests)
        if "limits" in arguments.parts:
            ready = []
            for _ in range(5):
                with start() as target:
                    ready.append(target.ready_seconds)
            rows.append(["From launch to a first completion, median of 5", f"{statistics.median(ready):.2f} s"])
            with start() as target:
                rows += limits.long_transcripts(target)
            with started("direct", *place) as doomed, started("turngate", doomed.url, *place[1:]) as target:
                rows += limits.dead_upstream(target, doomed)
        if "store" in arguments.parts:
            rows += limits.full_store("SQLite", f"{name}/million.db")
            if postgres.programs():
                with postgres.Postgres() as server:
                    rows += limits.full_store("PostgreSQL", server.new_database())
        if "file" in arguments.parts:
            rows += limits.large_file(Path(name))
    if rows:
        print(table(["Measure", "Result"], rows, text_columns=2))


main()
