"""The proxy's own verdict on a pasted request, and a preview of its repair. Nothing is forwarded, logged or stored."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from turngate import apis
from turngate.admin import changes, composer
from turngate.admin.messages import without_flags
from turngate.engine import outline
from turngate.engine.check import Checked
from turngate.engine.decide import Decision, Job, decide
from turngate.engine.editor import Edit, Options
from turngate.engine.rescue.offline import repair_refused
from turngate.formats import files, forms, json_values
from turngate.formats.entries import MESSAGES, REQUEST, NotRead, Saved
from turngate.formats.pasted import python
from turngate.model.findings import Api, Json, Report, finding_json, show_path
from turngate.model.json.decoding import MAX_DEPTH, Document, TooDeep, Unreadable, as_object, decode, encode
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.request.view import View
from turngate.model.text import inert
from turngate.providers import GENERIC, Catalogue
from turngate.telemetry import account

_WHOLE_UP_TO = 60  # Entries. A longer transcript is shown around its faults.


class Pasted(NamedTuple):
    """The request that was found in pasted text."""

    data: bytes
    api: Api
    facts: Facts = NO_FACTS
    guessed: bool = False  # The API was guessed from the body.
    not_read: str | None = None  # If no request could be read, the reason.
    origin: Saved | None = None  # The curl command or saved conversation around it, if any.
    not_json: str | None = None  # If `data` is no JSON, the reason.
    slip: str | None = None  # If the text was read as Python, why it is no JSON.

    def profile(self, catalogue: Catalogue) -> str | None:
        """The provider that the text around the request names."""
        address = self.origin.address if self.origin else None
        return name if address and (name := catalogue.profile_of(*address)) != GENERIC else None


def read(data: bytes, api: Api | None) -> Pasted:
    fallback = api or apis.DEFAULT_API.name
    try:
        saved = files.only_request(data, api)
    except NotRead as error:
        return Pasted(data, fallback, not_read=f"{without_flags(error).removesuffix('.')}.")
    if saved is None or isinstance(saved.document, str):
        return _from_bytes(data, api)
    body = saved.document.value
    pasted = Pasted(data, saved.api or apis.detect(as_object(body)), saved.facts, saved.api_is_guessed)
    if saved.form == REQUEST and not saved.label:
        return pasted
    if saved.document.repeated_keys:  # Encoding the body again would hide them from the check.
        place = show_path(saved.document.repeated_keys[0])
        return pasted._replace(not_read=f"In {saved.form}, the key {place} is written twice. Remove one of the two.")
    # A bare list stands for a request that is about to be sent, so it may not end on a call.
    facts = saved.facts._replace(stored=False) if saved.form == MESSAGES else saved.facts
    return pasted._replace(data=encode(body), facts=facts, origin=saved)


def _from_bytes(data: bytes, api: Api | None) -> Pasted:
    """Takes text that no reader knows. With double quotes, a Python dict looks like JSON that is broken."""
    pasted, problem = Pasted(data, api or apis.DEFAULT_API.name), json_values.parsed(data)
    if not isinstance(problem, str) or problem == str(TooDeep(MAX_DEPTH)):  # The check treats a limit differently.
        return pasted
    try:
        values = [value for _, value in python.literals(data.decode("utf-8-sig", "replace"), 1)]
    except NotRead:
        values = []
    if len(values) != 1 or type(values[0]) not in (dict, list) or (meant := read(encode(values[0]), api)).not_read:
        return pasted._replace(not_json=problem)
    return meant._replace(origin=Saved(1, Document(values[0]), meant.api, form="a Python literal"), slip=problem)


def examine(pasted: Pasted, job: Job, error: object = None) -> Json:
    """`job` is the one that the proxy would make of the request, and `error` is what the provider answered."""
    if pasted.origin is not None:
        job = job._replace(checker=pasted.origin.checker(job.checker, on_resume=error is None))
    verdict = _examined(pasted, job)
    if error is None:
        return verdict
    checked = Checked(Report(), job.api) if pasted.not_read else _checked(job, job.data)
    return {**verdict, "ok": False, **_refused(job, checked, error)}


def _refused(job: Job, checked: Checked, said: object) -> Json:
    """The parts of the verdict that the provider's error changes."""
    catalogue = job.checker.catalogue
    error = catalogue.read_error(said, None, checked.view)
    if checked.view is None or error.kind != "content":
        return {"error": account.error_json(error, catalogue)}
    document = decode(job.data, job.checker.max_depth, exact=True)
    checked = job.checker.check_document(document, job.api, job.facts)
    repaired = repair_refused(job.checker, document, checked, said, Options(job.unanswered, lossy=True), job.facts)
    if not repaired.report.ok:
        confirmed = [finding.rule for finding in repaired.report.findings if finding not in checked.report.findings]
        shown = Report(list(dict.fromkeys((*repaired.report.findings, *checked.report.findings))))
        if confirmed:
            return {
                "error": account.error_json(error, catalogue, confirmed),
                **_findings(job, checked.view, shown),
                "repair": None,
            }
    if not repaired.report.ok or not repaired.edits:
        return {"error": {**account.error_json(error, catalogue), "next_step": account.DIAGNOSE_FILE}}
    # Edits that the request needs in any case do not explain the error, unless its words agree.
    own = {finding.rule for finding in checked.report.findings if finding.severity == "reject"}
    rules = [edit.rule for edit in repaired.edits if edit.rule in error.rules or edit.rule not in own]
    repair = _preview(job, document.value, repaired.edits, encode(repaired.body))
    return {
        "error": account.error_json(error, catalogue, rules or [edit.rule for edit in repaired.edits]),
        "repair": repair,
    }


def _examined(pasted: Pasted, job: Job) -> Json:
    if pasted.not_read:
        verdict = _verdict(job, Decision(None, Report()), None)
        return {**verdict, "ok": False, "is_read": False, "unread": pasted.not_read}
    decision = decide(job._replace(unreadable=pasted.not_json))
    checked = _checked(job, job.data)
    verdict = _verdict(job, decision, checked.view)
    if checked.view is None:
        return verdict
    document = decode(job.data, job.checker.max_depth, exact=True)
    own = apis.read(document.value, job.api)  # Before any projection.
    waiting = composer.open_calls(own)[:_WHOLE_UP_TO]
    verdict["open_calls"] = [{"id": call.id, "name": inert(call.name), "index": call.index} for call in waiting]
    verdict["editable"] = pasted.origin is None and not document.repeated_keys
    if pasted.origin is not None:
        verdict |= _about_origin(pasted, pasted.origin, own.body, job.checker.catalogue)
    if unread := forms.unread_protocols(own.body, job.api):
        names = forms.titles(*unread)
        verdict["unread"] = (
            f"This was read as {forms.titles(job.api)}, so its calls and results in {names} form were not checked."
        )
        verdict["ok"] = verdict["ok"] and not pasted.guessed
    if pasted.slip:
        verdict["not_json"] = pasted.slip
        verdict["ok"] = False
    if decision.event != "repaired" and decision.body is not None:
        verdict["sent"] = _rewritten(job, own.body, decision.body)
    verdict["repair"] = _repair(job, own.body, decision)
    return verdict


def _about_origin(pasted: Pasted, origin: Saved, body: Json, catalogue: Catalogue) -> Json:
    notes = [f"Read from {origin.form}."]
    if pasted.facts.stored:
        notes.append("As a saved conversation, it may end with an unanswered call.")
    skipped = origin.conversation.unread if origin.conversation else []
    first = f"Line {skipped[0][0]} was not read: {skipped[0][1]}" if skipped else None
    model = pasted.facts.model
    route = {
        "api": None if pasted.guessed else pasted.api,
        "model": model,
        "profile": pasted.profile(catalogue),
    }
    return {
        "source": {"note": " ".join(notes), "text": changes.indented(body), "model": model, "route": route},
        "unread": f"{first} In all, {len(skipped):,} lines were not read." if len(skipped) > 1 else first,
    }


def _checked(job: Job, data: bytes) -> Checked:
    try:
        return job.checker.check_document(decode(data, job.checker.max_depth), job.api, job.facts)
    except Unreadable:
        return Checked(Report(), job.api)


def _shape(view: View | None, report: Report) -> Json:
    length = len(view.items) if view else 0
    if view is not None and length <= _WHOLE_UP_TO:
        return {"shape": outline.entries(view, range(length)), "transcript_length": length}
    return {"shape": outline.shape(view, report.findings), "transcript_length": length}


def _findings(job: Job, view: View | None, report: Report) -> Json:
    return {
        "findings": list(map(finding_json, report.findings)),
        "explanations": {one.rule: job.checker.rule_set[one.rule].explanation for one in report.findings},
        **_shape(view, report),
    }


def _verdict(job: Job, decision: Decision, view: View | None) -> Json:
    return {
        "ok": decision.report.ok,
        "event": decision.event,
        "api": job.api,
        "model": decision.model,
        "mode": job.mode,
        "profile": decision.profile or job.checker.profile,
        "history": job.checker.history,
        "open_calls": [],
        "is_read": True,
        "editable": False,
        "repair": None,
        "sent": None,
        "source": None,
        "unread": None,
        "not_json": None,
        "error": None,
        **_findings(job, view, decision.report),
    }


def _repair(job: Job, body: Json, decision: Decision) -> Json | None:
    """What `repair` mode would send, or failing that `rescue` mode, without the operator's `extra_body`."""
    if not decision.broken and decision.event != "repaired":
        return None
    for mode in (job.mode,) if decision.event == "repaired" else ("repair", "rescue"):
        mended = decide(job._replace(mode=mode, extra_body=None))
        if mended.edits and mended.body is not None:
            return _preview(job, body, mended.edits, mended.body)
    return None


def _preview(job: Job, body: Json, edits: Sequence[Edit], edited: bytes) -> Json:
    checked = _checked(job, edited)
    return {
        "edits": list(map(asdict, edits)),
        "body": edited.decode(),  # As text: a browser's JSON.parse would round big numbers.
        **_rewritten(job, body, edited),
        **_shape(checked.view, checked.report),
    }


def _rewritten(job: Job, body: Json, data: bytes) -> Json:
    text = changes.indented(decode(data, job.checker.max_depth, exact=True).value)
    return {"text": text, "changes": changes.difference(changes.indented(body), text)}
