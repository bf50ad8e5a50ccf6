"""Checks a pasted request and previews its repair. Nothing is forwarded, logged or stored."""

from dataclasses import asdict

from turngate.apis import DEFAULT_API, as_request
from turngate.engine import outline
from turngate.engine.check import Checked, Checker
from turngate.engine.repair import Options, repair
from turngate.formats import forms
from turngate.model.decoding import Unreadable, decode, encode
from turngate.model.findings import Api, Json, Report, finding_json
from turngate.model.rule import Unanswered
from turngate.model.text import inert
from turngate.rules import RULES

_WHOLE_UP_TO = 60  # Entries. A longer transcript is shown around its faults.


def _shape(checked: Checked) -> Json:
    view = checked.view
    length = len(view.items) if view else 0
    if view is not None and length <= _WHOLE_UP_TO:
        return {"shape": outline.entries(view, range(length)), "transcript_length": length}
    return {"shape": outline.shape(view, checked.report.findings), "transcript_length": length}


def examine(data: bytes, api: Api | None, checker: Checker, unanswered: Unanswered) -> Json:
    try:
        document = decode(data, exact=True)
    except Unreadable as error:
        form = forms.foreign_text(data)
        return _not_read(form, api) if form else _verdict(checker.unreadable(str(error), api))
    if form := forms.foreign_form(document.value):
        return _not_read(form, api)
    guessed = api is None
    if type(document.value) is list:
        body, api = as_request(document.value, api)
        document = document._replace(value=body)
    checked = checker.check_document(document, api)
    verdict = _verdict(checked)
    if checked.view is not None and (unread := forms.unread_protocols(checked.view.body, checked.api)):
        own, names = forms.titles(checked.api), forms.titles(*unread)
        verdict["unread"] = f"This was read as {own}, so its calls and results in {names} form were not checked."
        verdict["ok"] = checked.report.ok and not guessed
    if checked.pairing is not None:
        waiting = [*checked.pairing.unanswered, *checked.pairing.pending][:_WHOLE_UP_TO]
        verdict["open_calls"] = [{"id": call.id, "name": inert(call.name), "index": call.index} for call in waiting]
    repaired = repair(checker, document, checked, Options(unanswered))
    if repaired.edits:
        mended = encode(repaired.body)
        verdict["repair"] = {
            "edits": list(map(asdict, repaired.edits)),
            "body": mended.decode(),  # As text: a browser's JSON.parse would round big numbers.
            **_shape(checker.check(mended, checked.api)),
        }
    return verdict


def _not_read(form: str, api: Api | None) -> Json:
    return {
        **_verdict(Checked(Report(), api or DEFAULT_API.name)),
        "ok": False,
        "unread": f"This {forms.not_read(form)}.",
    }


def _verdict(checked: Checked) -> Json:
    findings = checked.report.findings
    return {
        "ok": checked.report.ok,
        "api": checked.api,
        "findings": list(map(finding_json, findings)),
        "explanations": {finding.rule: RULES[finding.rule].explanation for finding in findings},
        "open_calls": [],
        "repair": None,
        "unread": None,
        **_shape(checked),
    }
