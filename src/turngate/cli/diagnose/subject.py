"""Finds the request to diagnose, in a file or among the captured ones."""

import os
from pathlib import Path
from typing import NamedTuple

from turngate import apis
from turngate.cli.common import Failure
from turngate.cli.files import sources, text_files
from turngate.cli.records.store_options import opened
from turngate.formats.entries import Address, NotRead, Saved, Skipped, only_conversation
from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Api, Json
from turngate.model.json.decoding import Unreadable, as_text, decode, without
from turngate.model.request.route import Facts
from turngate.model.text import kind_of, quote
from turngate.store import record_table, search

_ORDINARY_LIMIT = 4096


class Subject(NamedTuple):
    body: Json
    api: WireApi
    facts: Facts
    address: Address | None = None  # The file says that it went there.
    record: Json | None = None  # The proxy's, if it was captured.
    is_partial: bool = False  # It is a saved conversation, to which an agent adds more before it sends it.


def from_file(path: str, api: Api | None, inner_path: str | None, entry: int | None, model: str | None) -> Subject:
    name = text_files.name_of(path)
    try:
        entries = sources.entries(path, sources.options_of(api, inner_path, exact=True))
        found = [one for one in entries if not isinstance(one, Skipped)]
        if entry is not None and entry > len(found):
            raise Failure(f"--entry is {entry}, and {name} holds {len(found)}")
        if entry is None and (number := sum(isinstance(one, Saved) and not one.is_subagent for one in found)) > 1:
            raise Failure(f"{name} holds {number} requests. Choose one with --entry N, counting from 1")
        saved, document = only_conversation(found if entry is None else found[entry - 1 : entry], name)
    except (text_files.UnreadableFile, NotRead) as error:
        raise Failure(str(error)) from None
    subject = _subject(document.value, saved.api, saved.facts, model)
    subject = subject._replace(address=saved.address, is_partial=bool(saved.converted or saved.facts.stored))
    if subject.is_partial and subject.api.least_token_limit == 0:
        # This API wants an output limit, which a saved conversation does not record.
        return subject._replace(body={subject.api.token_limits[0]: _ORDINARY_LIMIT, **subject.body})
    return subject


def request_id_in(source: str) -> str | None:
    return None if source == "-" or os.path.exists(source) else next(iter(search.request_ids(source)), None)


def from_store(request_id: str, store: str | None, config: Path | None, model: str | None) -> Subject:
    with opened(store, config) as database:
        if not (records := record_table.by_request(database, request_id)):
            raise Failure(f"there is no record of {quote(request_id)}. {record_table.WHY_NO_RECORD}")
        if (data := record_table.capture(database, request_id)) is None:
            raise Failure(record_table.capture_state(database, request_id)["detail"])
    try:
        body = decode(data, exact=True).value
    except Unreadable as error:
        raise Failure(f"the captured request cannot be read: {error}") from None
    record = next((one for one in records if one.get("upstream_digest")), records[0])
    if record["api"] not in apis.APIS:
        raise Failure("the captured request is of an API that this release lacks")
    return _subject(body, record["api"], Facts(record["model"]), model)._replace(record=record)


def _subject(body: object, api: Api | None, facts: Facts, model: str | None) -> Subject:
    if type(body) is not dict:
        raise Failure(f"the request is {kind_of(body)}, and not an object")
    wire = apis.named(api or apis.detect(body))
    is_in_path = wire.path_for("a") != wire.path_for("b")
    name = model or as_text(body.get("model")) or as_text(body.get("modelId")) or facts.model
    if not name:
        raise Failure("the request names no model. Name one with --model")
    if "online" in name.split(":")[1:]:
        raise Failure("`:online` makes the provider search the web for each probe. Pass --model with the name alone")
    if is_in_path:
        body = without(body, "modelId")  # boto3 takes it among the fields, and sends it in the path.
    elif model or ("model" not in body and not facts.routed):
        body = {**body, "model": name}
    if body.get("type") == "response.create":  # A WebSocket's frame is probed over HTTP.
        body = without(body, "type")
    return Subject(body, wire, Facts(name, facts.beta, routed=True))
