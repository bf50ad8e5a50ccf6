"""The functions that `import turngate` offers. None changes its argument, and none keeps anything of it."""

from collections.abc import Mapping
from typing import Any

from turngate.engine import rescue
from turngate.engine.check import Checker
from turngate.engine.repair import Options, Repaired
from turngate.model import projection
from turngate.model.decoding import Unreadable, decode, wire_bytes, with_python_numbers
from turngate.model.findings import Api, History, Level, Report, RequestRejected
from turngate.model.refusal import Refusal
from turngate.model.route import Facts
from turngate.model.rule import Unanswered

Body = Mapping[str, Any] | bytes | str


def check(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    model: str | None = None,
) -> Report:
    """Check one request body. Without `api`, the body's own form decides. `model` is one that stood in the path.

    A bad body gives findings. Only a bad `api`, `profile`, `history` or `rules` raises ValueError.
    """
    return Checker(profile, history, rules).check(body, api, Facts(model)).report


def repair(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    repair_unanswered: Unanswered = "answer",
    lossy: bool = False,
    error: Mapping[str, Any] | bytes | str | None = None,
    model: str | None = None,
) -> Repaired:
    """Mend what can be mended without a guess. Send the result's `body` only if its `report.ok`.

    `lossy` also allows fixes that hide something, such as another model's reasoning. `error` is the provider's refusal
    of this body: whatever it confirms is mended too.
    """
    if repair_unanswered not in ("answer", "drop"):
        raise ValueError('repair_unanswered must be "answer" or "drop"')
    checker, facts = Checker(profile, history, rules), Facts(model)
    try:
        document = decode(wire_bytes(body), exact=True)
    except Unreadable as unreadable:
        return Repaired({}, [], checker.unreadable(str(unreadable), api).report)
    checked = checker.check_document(document, api, facts)
    refusal = None if error is None else Refusal(error)
    repaired = rescue.repair_refused(checker, document, checked, refusal, Options(repair_unanswered, lossy), facts)
    return Repaired(with_python_numbers(repaired.body), repaired.edits, repaired.report)


def project(body: Body, api: Api | None = None, *, model: str | None = None) -> dict[str, Any]:
    """The request without calls, results, reasoning and tools. Raises RequestRejected if it cannot be read."""
    checked = Checker().check(body, api, Facts(model), exact=True)
    if checked.view is None or checked.view.shape_faults:
        raise RequestRejected(checked.report)
    projected: dict[str, Any] = with_python_numbers(projection.project(checked.view))
    return projected
