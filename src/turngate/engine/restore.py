"""Makes a saved conversation valid to send, whoever wrote it."""

from turngate.apis import as_request
from turngate.engine.check import Checker
from turngate.engine.editor import Edit, Options
from turngate.engine.repair import Mender
from turngate.model.findings import Api, Json, RequestRejected
from turngate.model.json.decoding import Document
from turngate.model.request.route import NO_FACTS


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
    mender = Mender(checker, Document(checked.view.body), checked, Options("drop"), NO_FACTS)
    mender.mend()
    report = checker.check_document(mender.document, checked.api).report
    if not report.ok:
        raise RequestRejected(report)
    return checked.api, mender.document.value, list(mender.edits)
