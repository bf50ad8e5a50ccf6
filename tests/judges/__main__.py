"""Measures rescue before real servers that can refuse a request."""

import argparse
import contextlib
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.judges import panel, selection, servers
from tests.judges.report import report
from tests.judges.trial import hold
from tests.support import cases as shared


def _positive(text):
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def _isolate():
    """Starts this command again, in a network namespace that has loopback alone."""
    unshare = ["unshare", *(() if os.geteuid() == 0 else ("--map-root-user",)), "--net"]
    os.execvp("unshare", [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *sys.orig_argv])


def _kill_servers():
    """The servers are in sessions of their own, so a signal to this command does not reach them."""
    for server in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            server.kill()


def main():
    parser = argparse.ArgumentParser(prog="scripts/judges", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a part of a judge's name, such as ollama/ or nemo")
    parser.add_argument("--list", action="store_true", help="print the judges' names")
    parser.add_argument("--limit", type=_positive, metavar="N", help="use only the first N requests")
    parser.add_argument("--case", default="", metavar="TEXT", help="use only the requests whose id holds this text")
    parser.add_argument("--jobs", type=_positive, default=2, metavar="N", help="run N judges at once (default: 2)")
    parser.add_argument("--save", metavar="FILE", help="write each refusal and each rejection as a line of JSON")
    parser.add_argument("--fresh", action="store_true", help="ask the judges again, even where a reply is cached")
    options = parser.parse_args()
    try:
        judges = panel.named(options.names)
        if options.list:
            return print(*judges, sep="\n")
        saved = open(options.save or os.devnull, "w", buffering=1)  # noqa: SIM115 - It is closed below.
    except (ValueError, OSError) as error:
        parser.error(str(error))
    for judge in judges:
        judge.install()
    if not servers.is_isolated() and any(judge.server != "llamacpp" for judge in judges):
        _isolate()
    if not shared.CASES.is_dir():
        print(f"{shared.CASES} is absent, so the judges get only a few requests of our own.", file=sys.stderr)
    if not (cases := [case for case in selection.selected() if options.case in case.id][: options.limit]):
        parser.error(f"no request's id holds {options.case!r}")

    def run(judge):
        began = time.monotonic()
        try:
            trial = hold(judge, cases, options.fresh)
        except Exception as error:  # noqa: BLE001 - One judge's failure must not cost the others' results.
            return print(f"{judge} failed: {error!r}", file=sys.stderr)
        about = {**judge._asdict(), "version": judge.version, "has_tool_role": trial.has_tool_role}
        saved.write("".join(json.dumps(about | one) + "\n" for one in trial.refusals + trial.rejections))
        print(f"{judge} refused {len(trial.refusals)} in {time.monotonic() - began:.0f} s", file=sys.stderr)
        return trial

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with saved, ThreadPoolExecutor(options.jobs) as pool:
        try:
            trials = [trial for trial in pool.map(run, judges) if trial]
        except KeyboardInterrupt:
            pool.shutdown(wait=False, cancel_futures=True)
            _kill_servers()
            return "Interrupted."
    print(report(trials))
    return len(trials) < len(judges)


sys.exit(main())
