"""Makes a saved conversation valid to send, whoever wrote it."""

from turngate.core.checking import Checker
from turngate.core.decoding import Document
from turngate.core.findings import Api, Json, RequestRejected
from turngate.core.readers import as_request
from turngate.core.repairing import Edit, mend


def restore(body: object, api: Api | None) -> tuple[Api, Json, list[Edit]]:
    """Drop incomplete groups and orphan results, and mend what else repair can. Raises RequestRejected otherwise."""
    if isinstance(body, list):
        body, api = as_request(body, api)
    checker = Checker()
    checked = checker.check_document(Document(body), api)
    if checked.view is None or checked.view.shape_faults or checked.view.misplaced:
        raise RequestRejected(checked.report)
    if checked.report.ok:
        return checked.api, checked.view.body, []
    mended, edits = mend(checker, checked.view.body, checked, "drop")
    report = checker.check_document(Document(mended), checked.api).report
    if not report.ok:
        raise RequestRejected(report)
    return checked.api, mended, edits
