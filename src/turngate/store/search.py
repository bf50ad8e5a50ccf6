"""Finds records by what somebody pastes: a request id, a trace id, a `traceparent`, or a whole error message."""

import re

from turngate.model.findings import Json
from turngate.store import record_table
from turngate.store.database import Database
from turngate.store.filters import Filter, Page

_REQUEST_ID = re.compile(r"tg_[0-9A-Za-z]+")
_TRACE_ID = re.compile(r"(?<![0-9a-z_])[0-9a-f]{32}(?![0-9a-z_])")
_OUR_MESSAGE = re.compile(r"turngate: ([a-z_]+)(?: at ([^\s:]+))?:")
_MAX_IDS = 50
_MAX_READ = 2000  # How many of a rule's records are compared with a message that has no request id.
_MIN_QUOTED = 24  # Characters. With less of the message than this, only the rule and the path are compared.
_NOT_SEARCHABLE = (
    "Search for a request id (tg_...), a trace id or an error message from turngate. "
    "To look up a provider's error, give its text to `turngate explain`."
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
    if requests or traces:
        by = "request_id" if requests else "trace_id"
        return answer(by, requests or traces, [], f"There is no record with this id. {record_table.WHY_NO_RECORD}")
    return answer(None, [], [], _NOT_SEARCHABLE)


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
