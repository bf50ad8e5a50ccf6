"""Decides which headers cross the proxy, and reads and replaces credentials."""

import functools
import re
from collections.abc import Mapping

from turngate.apis import APIS
from turngate.engine.rescue.idempotency import idempotency_key
from turngate.model.api.wire_api import WireApi
from turngate.model.json.compression import ENCODINGS
from turngate.providers import Provider
from turngate.runtime.asgi import Headers

_HOP_BY_HOP = frozenset(
    (
        *(b"connection", b"keep-alive", b"proxy-connection", b"proxy-authenticate", b"proxy-authorization"),
        *(b"te", b"trailer", b"transfer-encoding", b"upgrade"),
    )
)
_OURS_TO_SET = _HOP_BY_HOP | {b"host", b"content-length", b"expect"}
_NOT_RETURNED = _HOP_BY_HOP | {b"x-turngate-request-id"}
CREDENTIALS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
_API_KEY_HEADERS = tuple(api.key_header for api in APIS.values() if api.key_header)
_KEY_PARAMETERS = (b"key", b"api_key", b"api-key")
# This matches SigV4 or SigV4a, up to the access key's id.
_SIGNATURE = re.compile(rb"AWS4-[\w-]+ +Credential=([^/,]*)")
_WITH_A_SIGNATURE = (b"x-amz-date", b"x-amz-security-token", b"x-amz-content-sha256", b"x-amz-region-set")
ABOUT_THE_BYTES = (b"content-encoding", b"content-md5", b"content-digest", b"repr-digest", b"digest")
_READABLE = frozenset(name.encode() for name in ENCODINGS)
MAX_REPLY_HEADERS = 1000
MAX_REPLY_HEADER_BYTES = 64 * 1024
# By the Fetch standard, a page may send only these to another origin without a preflight.
_FORM_TYPES = (b"", b"text/plain", b"multipart/form-data", b"application/x-www-form-urlencoded")


def for_browser(received: Mapping[bytes, bytes]) -> Headers:
    """Returns the CORS headers that let a page read our error, if the upstream admits that page.

    A browser sends JSON only after a preflight, and that is the upstream's to answer. So the request's arrival is the
    proof, and no worker has to remember anything.
    """
    origin = received.get(b"origin")
    media_type = received.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if origin is None or (media_type in _FORM_TYPES and b"x-api-key" not in received and not _has_bearer(received)):
        return []
    return [
        (b"access-control-allow-origin", origin),
        (b"access-control-allow-credentials", b"true"),
        (b"access-control-expose-headers", b"x-turngate-request-id, x-turngate-rule, x-should-retry, retry-after"),
        (b"vary", b"origin"),
    ]


def _has_bearer(received: Mapping[bytes, bytes]) -> bool:
    """A key needs a preflight too. Other schemes prove nothing, as a browser adds those by itself."""
    return received.get(b"authorization", b"")[:7].lower() == b"bearer "


def _dropped(headers: Headers, always: frozenset[bytes]) -> frozenset[bytes]:
    named = [token.strip() for name, value in headers if name == b"connection" for token in value.lower().split(b",")]
    # Framing and encoding describe the bytes that we pass on, whatever Connection says of them.
    return always.union(set(named) - {b"content-length", b"content-encoding"}) if named else always


def for_upstream(headers: Headers) -> Headers:
    dropped = _dropped(headers, _OURS_TO_SET)
    return [header for header in headers if header[0] not in dropped and not header[0].startswith(b"x-turngate-")]


def for_client(headers: Headers) -> Headers:
    headers = [(name.lower(), value) for name, value in headers]
    dropped = _dropped(headers, _NOT_RETURNED)
    return [header for header in headers if header[0] not in dropped]


def with_readable_encodings(headers: Headers) -> Headers:
    """The upstream is offered only the encodings that we can undo. Browsers and Node also offer Brotli."""
    if (narrowed := _narrowed(joined(headers, b"accept-encoding"))) is None:
        return headers
    return [*without(headers, b"accept-encoding"), (b"accept-encoding", narrowed)]


@functools.lru_cache(maxsize=16)
def _narrowed(accepted: bytes) -> bytes | None:
    """None means that nothing has to go. A refusal of `identity` goes too, as it could leave the upstream no choice."""
    offers = {offer.partition(b";")[0].strip().lower(): offer.strip() for offer in accepted.split(b",")}
    if offers.keys() - _READABLE <= {b"", b"identity"}:
        return None
    return b", ".join(offer for name, offer in offers.items() if name in _READABLE) or b"identity"


def without(headers: Headers, *names: bytes) -> Headers:
    return [header for header in headers if header[0] not in names]


def joined(headers: Headers, name: bytes) -> bytes:
    """Returns all the values of a header that may be repeated."""
    return b",".join([value for key, value in headers if key == name])


def credentials(headers: Headers) -> list[bytes]:
    """Returns the caller's keys, in whichever headers they came."""
    return [
        _key_in(value) if name == b"authorization" else value
        for name, value in headers
        if name in CREDENTIALS and value
    ]


def _key_in(authorization: bytes) -> bytes:
    if signature := _SIGNATURE.match(authorization):
        return signature[1]  # The rest changes with each request.
    return authorization[7:].strip() if authorization[:7].lower() == b"bearer " else authorization


def is_signed(received: Mapping[bytes, bytes]) -> bool:
    return _SIGNATURE.match(received.get(b"authorization", b"")) is not None


def keys_in_query(query: bytes) -> list[bytes]:
    pairs = (pair.partition(b"=") for pair in query.split(b"&"))
    return [value for name, _, value in pairs if name in _KEY_PARAMETERS]


def query_without_keys(query: bytes) -> bytes:
    return b"&".join(pair for pair in query.split(b"&") if pair.partition(b"=")[0] not in _KEY_PARAMETERS)


def without_credentials(headers: Headers) -> Headers:
    return without(headers, *CREDENTIALS, *_WITH_A_SIGNATURE)


def with_key(headers: Headers, key: bytes, dialect: WireApi, provider: Provider) -> Headers:
    """Put the operator's key in place of the caller's, in the header that the provider reads."""
    name = _key_header({name.decode() for name, _ in headers}, dialect, provider)
    return [*without_credentials(headers), (name.encode(), key) if name else (b"authorization", b"Bearer " + key)]


def _key_header(sent: set[str], dialect: WireApi, provider: Provider) -> str | None:
    """Returns None for a Bearer token. A provider reads the header of its own API only on that API's routes."""
    if provider.key_header == "authorization":  # It takes nothing else, whichever API it is asked in.
        return None
    if used := sent.intersection(_API_KEY_HEADERS):
        return min(used)
    if dialect.key_header and (provider.key_header == dialect.key_header or "authorization" not in sent):
        return dialect.key_header
    if "api-key" in sent:
        return "api-key"
    return None if provider.key_header in _API_KEY_HEADERS else provider.key_header


def with_own_idempotency_key(sent: Headers, body: bytes) -> Headers:
    return [
        (name, idempotency_key(value, body).encode() if name.endswith(b"idempotency-key") else value)
        for name, value in sent
    ]
