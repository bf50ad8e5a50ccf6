"""Measures `turngate diagnose` on the requests that llama.cpp refuses."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import httpx
from click.testing import CliRunner

from benchmarks.report import table
from tests.judges import panel, selection
from tests.judges.connection import Connection
from tests.judges.trial import _set_up
from tests.support.bodies import PATHS
from tests.support.diagnose import BARE
from tests.support.wire import Upstream
from turngate import apis, check
from turngate.cli import main as turngate
from turngate.engine.diagnose.probing import is_same
from turngate.rules import shipped

TEMPLATES = ("Qwen3.5-4B", "mistralai-Mistral-Nemo-Instruct-2407", "meta-llama-Llama-3.3-70B-Instruct")
REQUESTS = 200


class Result(NamedTuple):
    id: str
    is_bare: bool  # Each of the server's errors reached the command as a bare 400.
    error: str
    is_repeated: bool  # The server itself refuses the smallest request in the words that it had for the whole.
    found: dict  # This is the command's JSON.
    falsely_rejected: list  # The saved plugin rejects these requests, which the server takes.


def _diagnose(connection, front, case, is_bare, folder):
    def behave(call):
        verdict, reply = connection.ask(call.target, json.loads(call.body))
        call.reply(*((BARE.encode(), 400) if is_bare and not verdict.accepted else (reply.content, reply.status_code)))

    front.behave = behave
    arguments = ["diagnose", "-", "--yes", "--format=json", "--api", case.api, "--upstream", f"{front.url}/v1"]
    own = {"KEY": "made-up-key", "no_proxy": "*"}
    done = CliRunner().invoke(
        turngate, [*arguments, "--api-key-env=KEY", "--save", folder], json.dumps(case.body), own, False
    )
    return json.loads(done.stdout or json.dumps({"verdict": "unknown", "notes": [done.stderr]}))


def _error(connection, api, body):
    verdict, _ = connection.ask(PATHS[api], body)
    return None if verdict.accepted else shipped().read_error(verdict.error, verdict.status, apis.read(body, api))


def _rejected_by(folder, cases):
    for plugin in Path(folder).glob("refused_*.py"):
        for case in cases:
            findings = check(json.dumps(case.body), case.api, plugins=[plugin]).findings
            yield from {case.id for one in findings if (one.rule, one.severity) == (plugin.stem, "reject")}


def measure(judge, cases, fresh=False):
    """Yield two results for each refusal that the tiny model's set-up has not caused."""
    with judge.start() as url, httpx.Client(timeout=300, trust_env=False, verify=False) as http, Upstream() as front:
        connection = Connection(judge, url, http, fresh)
        errors = [_error(connection, case.api, case.body) for case in cases]
        taken = [case for case, error in zip(cases, errors, strict=True) if error is None]
        for case, error in zip(cases, errors, strict=True):
            if error is None or _set_up(error.text):
                continue
            for is_bare in (False, True):
                with tempfile.TemporaryDirectory() as folder:
                    found = _diagnose(connection, front, case, is_bare, folder)
                    rejected = list(_rejected_by(folder, [one for one in taken if one.api == case.api]))
                again = found["verdict"] == "found" and found["smallest"]
                again = again and _error(connection, case.api, again)
                yield Result(case.id, is_bare, error.text, bool(again and is_same(error, again)), found, rejected)


def _row(name, results):
    found = [one.found for one in results if one.found["verdict"] == "found"]
    counts = [len(found), sum(one.is_repeated for one in results), sum(bool(one["edit"]) for one in found)]
    probes = [one.found.get("probes", 0) for one in results]
    accepted = statistics.median(one.found.get("accepted", 0) for one in results)
    shares = [f"{count} ({count / len(results):.0%})" for count in counts]
    return [name, str(len(results)), *shares, f"{statistics.median(probes):g}", str(max(probes)), f"{accepted:g}"]


def report(results):
    head = ["Errors", "Refusals", "Cause found", "Same error", "Edit found", "Median probes", "Most", "Median accepted"]
    groups = {"As the server words them": False, "Each a bare 400": True}
    rows = [_row(name, [one for one in results if one.is_bare == bare]) for name, bare in groups.items()]
    too_wide = sum(bool(one.falsely_rejected) for one in results)
    return f"{table(head, rows)}\n\nSaved plugins that reject a request which the server takes: {too_wide}"


def main():
    parser = argparse.ArgumentParser(prog="scripts/judges diagnose", description=__doc__)
    parser.add_argument("templates", nargs="*", default=TEMPLATES, metavar="TEMPLATE")
    parser.add_argument("--limit", type=int, default=REQUESTS, metavar="N", help="use the first N requests")
    parser.add_argument("--save", default=os.devnull, metavar="FILE", help="write each result as a line of JSON")
    parser.add_argument("--fresh", action="store_true", help="ask the server again, even where a reply is cached")
    options, results = parser.parse_args(), []
    with open(options.save, "w", buffering=1) as saved:
        for judge in (panel.Judge("llamacpp", template) for template in options.templates):
            judge.install()
            for result in measure(judge, selection.selected()[: options.limit], options.fresh):
                results.append(result)
                saved.write(json.dumps({"judge": str(judge), **result._asdict()}) + "\n")
    return print(report(results)) if results else "The server refused none of the requests."


if __name__ == "__main__":
    sys.exit(main())
