"""This module decides what kind an error is: by its status, then by its code, and last by its words."""

import re
from collections.abc import Sequence

from turngate.model.provider_error import CONTENT_STATUSES, Kind, plain
from turngate.providers.errors.unwrapping import Unwrapped
from turngate.providers.errors.wordings import Wording, Wordings

_KIND_OF_STATUS: dict[int, Kind] = {
    **dict.fromkeys((401, 403, 407), "key"),
    **dict.fromkeys((402, 429), "quota"),
    **dict.fromkeys((408, 409, 502, 503, 504, 529), "outage"),
    413: "too_large",
    451: "policy",
}
_USUAL_STATUS: dict[Kind, int] = {"key": 401, "quota": 429, "not_found": 404, "outage": 500}
# These codes, and SDKs' exceptions, say no more than a status does.
_STATUS_OF_CODE = {
    code: status
    for status, codes in {
        400: "invalid_request_error invalid_argument validationexception badrequesterror",
        401: "authentication_error authenticationerror unauthenticated",
        403: "permission_error permission_denied permissiondeniederror accessdeniedexception",
        404: "not_found_error not_found notfounderror resourcenotfoundexception",
        408: "apitimeouterror timeouterror modeltimeoutexception",
        413: "request_too_large",
        429: "rate_limit_error ratelimiterror resource_exhausted throttlingexception",
        500: "server_error api_error internal internalservererror internalserverexception modelstreamerrorexception",
        503: "unavailable serviceunavailableerror serviceunavailableexception apiconnectionerror connectionerror",
        504: "timeout_error deadline_exceeded",
        529: "overloaded_error",
    }.items()
    for code in codes.split()
}
# Where an error has the words of several kinds, the first of these holds. A filter's refusal must never be retried.
_PRECEDENCE: tuple[Kind, ...] = ("policy", "slip", "key", "quota", "too_large", "not_found", "outage", "content")

_WRITTEN_STATUS = re.compile(
    r"(?:\A\W{0,2}|\b(?:error|status|code|http(?:/[\d.]{1,3})?|returned|status_?code)\W{1,4})([45]\d\d)\b(?![.,]\d)"
    r"|\b([45]\d\d) (?:bad |unauthorized|forbidden|not found|too many|internal server|service un|gateway|request ent)",
    re.IGNORECASE,
)
_WRITTEN_CODE = re.compile(
    r"""\b(?:code|type|status)['"]?[:=] ?['"]?(\w+)|(?<![\w'"`])([A-Z]\w{1,60}(?:Error|Exception))\b|\[(\w+_error)\]"""
)
# A quoted word, a path and a word with a digit are the names of things, and say nothing of the kind.
_QUOTED_NAME = re.compile(r"""(?<!\w)(['"`])[^\s'"`]{1,200}+\1""")
_TOKEN = re.compile(r"\w++(?:[./:-]\w++)*+", re.ASCII)


def classify(error: Unwrapped, words: str, rule_matches: Sequence[Wording], wordings: Wordings) -> tuple[int, Kind]:
    """Return the status and the kind. `words` is the error's text without the caller's names."""
    written = (code for match in _WRITTEN_CODE.findall(words) for code in match if code)
    codes = [code.rpartition("#")[2].lower() for code in (*error.codes, *written) if " " not in code]
    status = error.status or _own_status(codes, words)
    prose = _TOKEN.sub(lambda token: "" if re.search(r"[\d./]", token[0]) else token[0], _QUOTED_NAME.sub("", words))
    by_code, by_words = wordings.of_codes(codes), wordings.of_kinds_in(plain(prose))

    if status == 401 and any(entry.status == 401 for entry in rule_matches):
        return status, "content"  # Copilot refuses an item's id with the status of a bad key.
    if status in _KIND_OF_STATUS:
        is_filtered = status in (401, 403) and any(entry.kind == "policy" for entry in (*by_code, *by_words))
        return status, "policy" if is_filtered else _KIND_OF_STATUS[status]
    if error.is_page:
        return status or 502, "outage"

    is_refusal = status in CONTENT_STATUSES or (status is None and not error.in_stream)
    known = [entry for entry in rule_matches if not entry.generic]
    if is_refusal and known:  # A rule's wording outweighs a shorter phrase about a key, a quota or a model.
        outweighed = ("key", "quota", "not_found", "outage")
        by_words = [one for one in by_words if one.kind not in outweighed or len(one.match) > len(known[0].match)]
    said = {entry.kind for entry in by_words if status is None or not entry.generic}
    kinds = said if "policy" in said else {entry.kind for entry in by_code} or said
    kind = next((kind for kind in _PRECEDENCE if kind in kinds), None)
    if kind is None:
        kind = "content" if is_refusal or known else "not_found" if status in (404, 405, 410) else "outage"
    return status or _USUAL_STATUS.get(kind, 400), kind


def _own_status(codes: Sequence[str], words: str) -> int | None:
    """Return the status that an error gives in its leading text, in a field, or by its code."""
    if written := _WRITTEN_STATUS.search(words, 0, 200):
        return int(written[1] or written[2])
    numbers = (int(code) for code in codes if re.fullmatch(r"[45][0-9][0-9]", code))
    return next(numbers, None) or next((_STATUS_OF_CODE[code] for code in codes if code in _STATUS_OF_CODE), None)
