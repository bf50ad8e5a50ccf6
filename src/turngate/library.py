"""The functions that `import turngate` offers. None changes its argument, and none keeps anything of it."""

from collections.abc import Mapping
from typing import Any

from turngate.engine import repair as repairing
from turngate.engine.check import Checker
from turngate.engine.repair import Repaired
from turngate.model import projection
from turngate.model.decoding import Unreadable, decode, wire_bytes, with_python_numbers
from turngate.model.findings import Api, History, Level, Report, RequestRejected
from turngate.model.rule import Unanswered

Body = Mapping[str, Any] | bytes | str


def check(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
) -> Report:
    """Check one request body. Without `api`, the body's own form decides.

    A bad body gives findings. Only a bad `api`, `profile`, `history` or `rules` raises ValueError.
    """
    return Checker(profile, history, rules).check(body, api).report


def repair(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    repair_unanswered: Unanswered = "answer",
) -> Repaired:
    """Mend what can be mended without a guess. Send the result's `body` only if its `report.ok`."""
    if repair_unanswered not in ("answer", "drop"):
        raise ValueError('repair_unanswered must be "answer" or "drop"')
    checker = Checker(profile, history, rules)
    try:
        document = decode(wire_bytes(body), exact=True)
    except Unreadable as error:
        return Repaired({}, [], checker.unreadable(str(error), api).report)
    repaired = repairing.repair(checker, document, checker.check_document(document, api), repair_unanswered)
    return Repaired(with_python_numbers(repaired.body), repaired.edits, repaired.report)


def project(body: Body, api: Api | None = None) -> dict[str, Any]:
    """The request without calls, results, reasoning and tools. Raises RequestRejected if it cannot be read."""
    checked = Checker().check(body, api, exact=True)
    if checked.view is None or checked.view.shape_faults:
        raise RequestRejected(checked.report)
    projected: dict[str, Any] = with_python_numbers(projection.project(checked.view))
    return projected
