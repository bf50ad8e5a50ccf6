"""Reads a request that comes with its URL and headers, as in a HAR export or a curl command."""

import base64
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlsplit

from turngate import apis
from turngate.formats.entries import Address, Saved, Skipped
from turngate.formats.json_values import parsed
from turngate.model.findings import Json
from turngate.model.json.decoding import as_list, as_object, as_text, wire_bytes


def sent_to(saved: Saved, address: str, headers: Iterable[tuple[str, str]]) -> Saved | None:
    """Adds what its URL and headers say to `saved`. Returns None if the URL is not a route of an API."""
    try:
        url = urlsplit(address)
        route, parts = apis.route(url.path), Address(url.hostname or "", url.port, url.path)
    except ValueError:
        return None
    if route is None:
        return None
    pairs = list(headers)
    facts = route.facts(lambda wanted: ",".join(value for name, value in pairs if name.lower() == wanted))
    return replace(saved, api=saved.api or route.api.name, facts=facts, address=parts, wrapped=True)


def from_har(outer: Saved, position: int, exchange: Json) -> Saved | Skipped:
    request = as_object(exchange.get("request"))
    text = as_object(request.get("postData")).get("text")
    if as_text(request.get("method")).upper() != "POST" or type(text) is not str:  # An export may leave bodies out.
        return Skipped()
    headers = (
        (as_text(one.get("name")), as_text(one.get("value"))) for one in map(as_object, as_list(request.get("headers")))
    )
    blank = Saved(outer.line, "", outer.api, f"entry {position}", form="a HAR export")
    if (saved := sent_to(blank, as_text(request.get("url")), headers)) is None:
        return Skipped()
    reply = _reply(as_object(exchange.get("response")))
    return replace(saved, document=parsed(wire_bytes(text), exact=True), reply=reply)


def _reply(response: Json) -> bytes | None:
    content = as_object(response.get("content"))
    if response.get("status") not in range(200, 300) or not (text := as_text(content.get("text"))):
        return None
    try:
        return base64.b64decode(text) if content.get("encoding") == "base64" else wire_bytes(text)
    except ValueError:
        return wire_bytes(text)  # The check will say that it cannot be read.
