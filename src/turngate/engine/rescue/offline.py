"""Mends a request, given the error that it drew. With no provider to judge a try, only the evidence is used."""

from turngate.engine.check import Checked, Checker
from turngate.engine.editor import Options, Repaired
from turngate.engine.repair import mended, repair
from turngate.engine.rescue.following import Taught
from turngate.engine.rescue.lessons import Marker, digest
from turngate.engine.rescue.search import Progress, Seeker
from turngate.engine.rescue.strategies import Refusal
from turngate.model.findings import Report
from turngate.model.json.decoding import Document
from turngate.model.request.route import Facts


def repair_refused(
    checker: Checker, document: Document, checked: Checked, error: object, options: Options, facts: Facts
) -> Repaired:
    """`error` may be None. A fault that it confirms, and that no fix mends, rejects."""
    if error is None or checked.view is None:
        return repair(checker, document, checked, options, facts)
    start = Taught(mended(checker, document, checked, options, facts), Marker())
    refusal = Refusal(start, start.mender.original, checker.catalogue.read_error(error, None, checked.view))
    seeker = Seeker(start, Progress(tried=frozenset([digest(document.value)])), may_go_blind=False)
    if candidate := seeker.next_after(refusal, [refusal]):
        return candidate.repaired
    repaired, cause = start.mender.result(), seeker.progress.cause
    if cause is None or repaired.edits or not repaired.report.ok:
        return repaired
    others = [one for one in checked.report.findings if (one.rule, one.param) != (cause.rule, cause.param)]
    return Repaired(checked.view.body, [], Report([cause, *others]))
