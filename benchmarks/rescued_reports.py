"""How many reported faults come back through `rescue`, before a mock that refuses for as long as the fault is there."""

import re
import statistics
from collections.abc import Callable

import turngate
from benchmarks.report import table
from tests.support import cases
from tests.support.rescue import BARE, rescue
from turngate.model.findings import Json
from turngate.model.json.decoding import value_at


def _element(param: str | None) -> tuple[str | int, ...]:
    """Reduce a place to the message, the tool or the top-level field that holds it."""
    name, index = re.match(r"([^.\[]*)(?:\[(\d+)\])?", param or "").groups()
    return (name,) if index is None else (name, int(index))


def _has_the_fault(case: Json) -> Callable[[Json], bool]:
    """Where a rule finds the fault, that rule tells. Otherwise the fault is there while its element is unchanged."""
    place = _element(case["param"])

    def findings(body: Json) -> list[turngate.Finding]:
        return turngate.check(body, case["api"], profile=case["profile"], model=case["model"]).findings

    if rules := {one.rule for one in findings(case["body"]) if _element(one.param) == place}:
        return lambda body: any(one.rule in rules for one in findings(body))
    faulty = value_at(case["body"], place)
    return lambda body: faulty in body.get(place[0], ()) if place[1:] else body.get(place[0]) == faulty


def _row(label: str, chosen: list[Json], *, worded: bool, known: bool) -> list[str]:
    calls, dead = [], []
    for case in chosen:
        has_the_fault, error = _has_the_fault(case), (worded and case.get("error")) or BARE
        status = case.get("status") if worded and case.get("status") not in (None, 200) else 400
        body = case["body"] if known or "model" not in case["body"] else {**case["body"], "model": "unknown"}

        def provider(sent: Json, case=case, has_the_fault=has_the_fault, refusal=(status, error)) -> object:
            as_named = {**sent, "model": case["body"]["model"]} if "model" in sent else sent
            return refusal if has_the_fault(as_named) else None

        profile, model = (case["profile"], case["model"]) if known else ("generic", None)
        done = rescue(body, case["api"], provider, profile, model=model)
        calls.append(len(done.sent)) if done.accepted else dead.append(case["id"])
    print(f"{label}, dead: {', '.join(dead)}\n")
    return [label, str(len(chosen)), f"{len(calls)} ({len(calls) / len(chosen):.0%})", f"{statistics.median(calls):g}"]


def report() -> str:
    chosen = [case for name in ("reports", "missed") for case in cases.field(name) if case.get("repairable")]
    rows = [
        _row("The provider's words, where the report quotes them", chosen, worded=True, known=True),
        _row('A bare "Bad request"', chosen, worded=False, known=True),
        _row("The same, with the host and the model's name hidden", chosen, worded=False, known=False),
    ]
    return table(["The mock answers", "Reports", "Brought back", "Median calls"], rows)
