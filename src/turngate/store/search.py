"""Finds records by what somebody pastes: an id or its start, a `traceparent`, a name, or a whole error message."""

import re

from turngate.model.findings import Json
from turngate.store import record_table
from turngate.store.database import Database, loaded
from turngate.store.filters import Filter, Page, trace_tag

_REQUEST_ID = re.compile(r"tg_[0-9A-Za-z]+")
_TRACE_ID = re.compile(r"(?<![0-9a-z_])[0-9a-f]{32}(?![0-9a-z_])")
_TRACE_START = re.compile(r"[0-9a-f]{8,31}")
_MIN_ID_START = 8  # The start of an id must have this many characters.
_MAX_NAME = 400
_OUR_MESSAGE = re.compile(r"turngate: ([a-z_]+)(?: at ([^\s:]+))?:")
_MAX_IDS = 50
_MAX_READ = 2000  # This many of a rule's records are compared with a message that has no request id.
_MIN_QUOTED = 24  # With fewer characters of the message than this, only the rule and the path are compared.
_NOT_SEARCHABLE = (
    "No record fits. Search for a request id (tg_...), a trace id, a client, a rule, a model or an error message."
)


def request_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_REQUEST_ID.findall(text)))[:_MAX_IDS]


def trace_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_TRACE_ID.findall(text.lower())))[:_MAX_IDS]


def search(database: Database, text: str, page: Page) -> Json:
    def answer(by: str | None, terms: list[str], found: list[Json], detail: str) -> Json:
        shown = page.of(found[page.offset : page.offset + page.limit], len(found))
        return {**shown, "by": by, "terms": terms, "detail": None if found else detail}

    requests, traces = request_ids(text), trace_ids(text)
    if found := [record for one in requests for record in record_table.by_request(database, one)]:
        return answer("request_id", requests, found, "")
    for trace in traces:
        if (listed := record_table.newest(database, Filter(trace=trace), page))["total"]:
            return {**listed, "by": "trace_id", "terms": [trace], "detail": None}
    if said := _OUR_MESSAGE.search(text):  # The id ends the message, so a log may have cut it off.
        detail = f"There is no record with this message. {record_table.WHY_NO_RECORD}"
        return answer("message", requests or [said[1]], _with_message(database, said, text), detail)
    name = text.strip()[:_MAX_NAME]
    start = requests[0] if requests else name.lower().rstrip(".…")
    if begun := _with_id_start(database, start, page):
        return {**begun, "by": "id_start", "terms": [start], "detail": None}
    for kind, where in (("rule", Filter(rule=name)), ("client", Filter(client=name)), ("model", Filter(model=name))):
        if name and (listed := record_table.newest(database, where, page))["total"]:
            return {**listed, "by": kind, "terms": [name], "detail": None}
    if requests or traces:
        by = "request_id" if requests else "trace_id"
        return answer(by, requests or traces, [], f"There is no record with this id. {record_table.WHY_NO_RECORD}")
    return answer(None, [], [], _NOT_SEARCHABLE)


def _with_id_start(database: Database, start: str, page: Page) -> Json | None:
    """Finds the records whose request id or trace id begins with `start`, as when a log has cut the id off."""
    if _REQUEST_ID.fullmatch(start) and len(start) >= _MIN_ID_START:
        clause = "substr(request_id, 1, ?) = ?"
    elif _TRACE_START.fullmatch(start):
        clause = "request_id IN (SELECT request_id FROM turngate_tags WHERE substr(tag, 1, ?) = ?)"
        start = trace_tag(start)
    else:
        return None
    total = database.number(f"SELECT count(*) FROM turngate_records WHERE {clause}", len(start), start)
    sql = f"SELECT data FROM turngate_records WHERE {clause} ORDER BY at DESC, seq DESC LIMIT ? OFFSET ?"
    return page.of([loaded(data) for (data,) in database.run(sql, len(start), start, *page)], total) if total else None


def _with_message(database: Database, said: re.Match[str], text: str) -> list[Json]:
    """Quotes and backslashes are ignored, as the message may have been through JSON or `repr`."""

    def bare(words: str) -> str:
        return re.sub(r"""[\\"'\s]+""", "", words)

    pasted = bare(text[said.end() : said.end() + 4000].partition(" [tg_")[0]).rstrip(".…")
    found = []
    for record in reversed(record_table.latest(database, Filter(rule=said[1]), _MAX_READ)):
        own = bare(record["findings"][0]["message"]) if record["findings"] else ""
        shared = min(len(own), len(pasted))
        if record["param"] == said[2] and (shared < _MIN_QUOTED or own[:shared] == pasted[:shared]):
            found.append(record)
    return found
