"""Finds the line that OpenAI's and Anthropic's Python SDKs log for each request, among any other lines."""

from collections.abc import Iterable, Iterator

from turngate.formats import exchanges
from turngate.formats.entries import Entry, NotRead, Saved, Skipped
from turngate.formats.json_values import parsed
from turngate.formats.pasted import python
from turngate.model.findings import Api
from turngate.model.json.decoding import as_object, as_text, encode

_MARK = b"Request options: {"
_FORM = "an SDK's debug log"


def fits(head: bytes) -> bool:
    return _MARK in head


def requests(lines: Iterable[bytes], api: Api | None, first: int) -> Iterator[Entry]:
    for number, line in enumerate(lines, first):
        if (start := line.find(_MARK)) >= 0:
            end = line.rfind(b"}") + 1 or len(line)
            text = line[start + len(_MARK) - 1 : end].decode(errors="surrogateescape")
            yield _request(text or "{", api, number)


def _request(text: str, api: Api | None, number: int) -> Entry:
    try:
        options = as_object(python.literals(text, number)[0][1])
    except NotRead as error:
        return Saved(number, f"the request {error}.", api, wrapped=True, form=_FORM, converted=True)
    if type(options.get("json_data")) is not dict:
        return Skipped()
    body = {**options["json_data"], **as_object(options.get("extra_json"))}
    saved = Saved(number, parsed(encode(body), exact=True), api, form=_FORM, converted=True)
    headers = ((name, as_text(value)) for name, value in as_object(options.get("headers")).items())
    return exchanges.sent_to(saved, as_text(options.get("url")), headers) or Skipped()
