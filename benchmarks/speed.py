"""CPU, throughput and latency of each target on each kind of work."""

import statistics
import sys
from collections.abc import Iterator

from benchmarks import load
from benchmarks.bodies import series
from benchmarks.load import Result, Work
from benchmarks.report import table
from benchmarks.targets import Target

NAMES = {"turngate": "turngate", "nginx": "nginx", "smg": "SMG", "litellm": "LiteLLM", "portkey": "Portkey"}


def works() -> list[Work]:
    return [
        Work("small", series(2), 64),
        Work("agent", series(200, 20), 64),
        Work("huge", series(4000, 20), 1),
        Work("stream", series(200, 20, stream=True, user="agent"), 16, stream=True),
        Work("small", series(2), 1),
        Work("agent", series(200, 20), 1),
    ]


def _percentile(runs: list[Result], part: float, of: str = "latencies") -> float:
    values = sorted(value for run in runs for value in getattr(run, of))
    return float(1000 * values[int(part * (len(values) - 1))])


def measure(targets: list[Target], chosen: list[Work], seconds: float, rounds: int) -> Iterator[str]:
    """The targets take turns within each round, so that a drift of the machine hits them alike."""
    cpu_rows, detail_rows = [], []
    names = [target.name for target in targets if target.name != "direct"]
    peers = [name for name in ("smg", "litellm", "portkey") if name in names]
    for work in chosen:
        label = f"{work.name} ({len(work.body(2)) / 1000:,.0f} KB) / {work.connections}"
        print(f"measuring {label}", file=sys.stderr)
        able = [target for target in targets if load.run(target, work, 1).latencies]  # Also the warm-up.
        runs: dict[str, list[Result]] = {target.name: [] for target in able}
        for _ in range(rounds):
            for target in able:
                runs[target.name].append(load.run(target, work, seconds))
        cpu = {name: statistics.median(run.cpu_ms for run in own if run.latencies) for name, own in runs.items()}
        ratios = [f"{load.cpu_ratio(runs[peer], runs['turngate']):.2f}" if peer in cpu else "" for peer in peers]
        cpu_rows.append([label, *(f"{cpu[name]:.2f}" if name in cpu else "failed" for name in names), *ratios])
        for name in (name for name in names if name in runs):
            own, direct = runs[name], runs["direct"]
            rate = sum(len(run.latencies) for run in own) / sum(run.seconds for run in own)
            added = [_percentile(own, part) - _percentile(direct, part) for part in (0.5, 0.99)]
            first = f"{_percentile(own, 0.5, 'first_chunks'):.1f}" if work.stream else ""
            errors = sum(run.errors for run in own)
            detail_rows.append(
                [label, NAMES[name], f"{rate:,.0f}", *(f"{ms:,.1f}" for ms in added), first, str(errors)]
            )
    yield "CPU milliseconds for one request:"
    yield table(
        ["Work / connections", *map(NAMES.__getitem__, names), *(f"{NAMES[p]} ÷ turngate" for p in peers)], cpu_rows
    )
    headings = [
        "Work / connections",
        "Target",
        "Requests/s",
        "Added p50 ms",
        "Added p99 ms",
        "First chunk ms",
        "Errors",
    ]
    yield table(headings, detail_rows, text_columns=2)
