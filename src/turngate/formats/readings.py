"""Checks a request as other APIs would read it, when its form does not settle which API it is for."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from turngate.apis import APIS, DEFAULT_API, api_of_transcript, read, transcript_key
from turngate.engine.check import Checked, Checker
from turngate.formats import forms
from turngate.formats.entries import Saved
from turngate.model.findings import Api, Json, Report
from turngate.model.json.decoding import Document
from turngate.providers import GENERIC


class OtherReading(NamedTuple):
    api: Api
    report: Report
    unread: bool  # The body holds this API's calls or results, which the first reading passed over.


def outcome(report: Report) -> str:
    return "would be rejected" if not report.ok else "has warnings" if report.findings else "passes"


def others(request: Saved, checked: Checked, checker: Checker) -> Iterator[OtherReading]:
    """Yields each reading that sees calls which `checked` did not, or that fits as well and has another verdict."""
    if isinstance(request.document, str) or type(body := request.document.value) is not dict:
        return
    unread = forms.unread_protocols(body, checked.api)
    is_open = request.api_is_guessed and request.conversation is None
    rivals = [api for api in _fitting(body) if _speaks(checker, api)] if is_open else []
    for api in dict.fromkeys((*unread, *rivals)):
        if api != checked.api:
            own, wanted = transcript_key(checked.api), transcript_key(api)
            moved = body if wanted in body else {wanted if key == own else key: value for key, value in body.items()}
            if api not in unread and _starts_malformed(moved, api):
                continue
            document = Document(moved, request.document.repeated_keys)
            other = replace(request, document=document, api=api).check(checker)
            fits = other.view is not None and not other.view.shape_faults
            if api in unread or (fits and outcome(other.report) != outcome(checked.report)):
                yield OtherReading(api, other.report, api in unread)


def _starts_malformed(body: Json, api: Api) -> bool:
    """The first entry often rules an API out, which saves checking all the others."""
    key = transcript_key(api)
    return type(body.get(key)) is list and bool(read({**body, key: body[key][:1]}, api).shape_faults)


def _fitting(body: Json) -> list[Api]:
    """Returns the APIs whose transcript field the body has. If it has some APIs' own marks, only those count."""
    if type(body.get(DEFAULT_API.transcript_key)) is not list:
        return []
    sharing = [api for api in APIS.values() if api.transcript_key == DEFAULT_API.transcript_key]
    shown = api_of_transcript(body[DEFAULT_API.transcript_key])
    marked = [api for api in sharing if api is shown or api.has_own_mark(body)]
    apart = [api for api in APIS.values() if api not in sharing and api.has_own_mark(body)]
    return [api.name for api in (*(marked if marked or shown else sharing), *apart)]


def _speaks(checker: Checker, api: Api) -> bool:
    """Tells whether the provider has rules for this API. If not, a request would pass there only for lack of rules."""
    named = ((*table.get("reject", ()), *table.get("warn", ())) for table in checker.provider.rules.values())
    return api == DEFAULT_API.name or checker.profile == GENERIC or any(api in names for names in named)
