"""Finds records by what somebody pastes: an id or its start, a `traceparent`, a name, or a whole error message."""

import json
import re
from collections.abc import Sequence

from turngate.model.findings import Json
from turngate.providers import Catalogue, errors
from turngate.rules import shipped
from turngate.store import record_table
from turngate.store.database import Database
from turngate.store.filters import Filter, Page, trace_tag
from turngate.store.record_table import newest_where
from turngate.telemetry import account

_REQUEST_ID = re.compile(r"tg_[0-9A-Za-z]+")
_TRACE_ID = re.compile(r"(?<![0-9a-z_])[0-9a-f]{32}(?![0-9a-z_])")
_TRACE_START = re.compile(r"[0-9a-f]{8,31}")
_UPSTREAM_ID = re.compile(r"[\w.:=+/-]{1,200}", re.ASCII)
_MIN_ID_START = 8  # The start of an id must have this many characters.
_MAX_NAME = 400
_OUR_MESSAGE = re.compile(r"turngate: ([a-z_]+)(?: at ([^\s:]+))?:")
_MAX_IDS = 50
_MAX_READ = 2000  # This many of a rule's records are compared with a message that has no request id.
_MIN_QUOTED = 24  # With fewer characters of the message than this, only the rule and the path are compared.
_NO_SUCH_ID = f"There is no record with this id. {record_table.WHY_NO_RECORD}"
_NOT_SEARCHABLE = (
    "No record fits. Search for a request id (tg_...), a trace id, a client, a rule, a model or an error message."
)


def request_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_REQUEST_ID.findall(text)))[:_MAX_IDS]


def trace_ids(text: str) -> list[str]:
    return list(dict.fromkeys(_TRACE_ID.findall(text.lower())))[:_MAX_IDS]


def search(database: Database, text: str, page: Page, catalogue: Catalogue | None = None) -> Json:
    """`error` explains the text, if that is a rule's id or may be a provider's error."""
    found = _by_our_words(database, text, page) or _by_name(database, text.strip()[:_MAX_NAME], page)
    if found and found["by"] != "rule":
        return {**found, "error": None}
    catalogue = catalogue or shipped()
    error = catalogue.read_error(text)
    explained = account.error_json(error, catalogue, [text.strip()] if text.strip() in catalogue.rules else None)
    found = (
        found
        or by_upstream_request_id(database, text, page)
        or _by_error(database, text, account.rules_of(error), page)
    )
    if found and explained["next_step"] and found["by"] != "rule":  # The proxy had the request too, and so knew more.
        rules = [record["rule"] for record in found["items"] if record["rule"]]
        explained = account.error_json(error, catalogue, rules)
    if not found and (traces := trace_ids(text)) and explained["next_step"]:
        return {**_nothing(page, "trace_id", traces, _NO_SUCH_ID), "error": None}
    is_error = explained["next_step"] is None or " " in text.strip()
    return {**(found or _nothing(page, None, [], _NOT_SEARCHABLE)), "error": explained if is_error else None}


def _nothing(page: Page, by: str | None, terms: list[str], detail: str) -> Json:
    return {**page.of([], 0), "by": by, "terms": terms, "detail": detail}


def _found(listed: Json, by: str, *terms: str) -> Json | None:
    return {**listed, "by": by, "terms": list(terms), "detail": None} if listed["total"] else None


def _paged(records: list[Json], page: Page) -> Json:
    return page.of(records[page.offset : page.offset + page.limit], len(records))


def _by_our_words(database: Database, text: str, page: Page) -> Json | None:
    """Looks for our request ids, a trace id, or one of our own error messages."""
    requests = request_ids(text)
    records = [record for one in requests for record in record_table.by_request(database, one)]
    if found := _found(_paged(records, page), "request_id", *requests):
        return found
    for trace in trace_ids(text):
        if found := _found(record_table.newest(database, Filter(trace=trace), page), "trace_id", trace):
            return found
    if said := _OUR_MESSAGE.search(text):  # The id ends the message, so a log may have cut it off.
        terms, detail = requests or [said[1]], f"There is no record with this message. {record_table.WHY_NO_RECORD}"
        listed = _paged(_with_message(database, said, text), page)
        return _found(listed, "message", *terms) or _nothing(page, "message", terms, detail)
    if not requests:
        return None
    start = requests[0]
    if len(start) >= _MIN_ID_START:
        found = _found(
            newest_where(database, page, "substr(request_id, 1, ?) = ?", len(start), start), "id_start", start
        )
    return found or _nothing(page, "request_id", requests, _NO_SUCH_ID)


def _by_name(database: Database, name: str, page: Page) -> Json | None:
    """Looks for a rule, a client, a model, or a trace id that was cut off."""
    for kind, where in (("rule", Filter(rule=name)), ("client", Filter(client=name)), ("model", Filter(model=name))):
        if name and (found := _found(record_table.newest(database, where, page), kind, name)):
            return found
    if not _TRACE_START.fullmatch(start := name.lower().rstrip(".…")):
        return None
    clause = "request_id IN (SELECT request_id FROM turngate_tags WHERE substr(tag, 1, ?) = ?)"
    return _found(newest_where(database, page, clause, len(trace_tag(start)), trace_tag(start)), "id_start", start)


def by_upstream_request_id(database: Database, text: str, page: Page) -> Json | None:
    """`text` is the provider's request id, or an error that holds it."""
    wanted = text.strip() if _UPSTREAM_ID.fullmatch(text.strip()) else errors.parse(text).request_id
    if not wanted:
        return None
    return _found(_refusals_with(database, "upstream_request_id", [wanted], page), "upstream_request_id", wanted)


def _by_error(database: Database, text: str, rules: Sequence[str], page: Page) -> Json | None:
    for rule_id in rules:
        if found := _found(record_table.newest(database, Filter(rule=rule_id), page), "rule", rule_id):
            return found
    error = errors.parse(text[max(0, text.find("{")) :])  # An SDK puts words of its own before the provider's body.
    if not error.text:
        return None
    whole = _found(_refusals_with(database, "upstream_digest", [error.digest], page), "error")
    return whole or _found(
        _refusals_with(database, "upstream_message_digest", errors.message_digests(error), page), "error"
    )


def _refusals_with(database: Database, field: str, values: Sequence[str], page: Page) -> Json:
    """The field has no column, so this reads the text of every refusal on record."""
    written = [re.sub(r"[!%_]", r"!\g<0>", f'"{field}":{json.dumps(value)}') for value in values]
    has_one = " OR ".join(["data LIKE ? ESCAPE '!'"] * len(written)) or "FALSE"
    clause = f"event IN ('upstream_rejected', 'rescued') AND ({has_one})"
    return newest_where(database, page, clause, *(f"%{one}%" for one in written))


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
