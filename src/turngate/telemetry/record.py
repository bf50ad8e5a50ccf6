"""Defines the record of one decision. Its fields are public, and none holds a caller's text or credentials."""

import hashlib
import time
from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict
from typing_extensions import TypedDict

from turngate.model.findings import Json, Severity

Kind = Literal["rejected", "would_reject", "warned", "repaired", "upstream_rejected", "rescued", "bad_reply"]
EVENTS: tuple[Kind, ...] = get_args(Kind)


class FindingRow(TypedDict):
    rule: str
    severity: Severity
    param: str | None
    message: str


class EditRow(TypedDict):
    rule: str
    param: str
    message: str
    lossy: NotRequired[bool]


class TryRow(TypedDict):
    """Describes one call to the provider in `rescue` mode. `edits` has the first edits, and `edit_count` counts all."""

    strategy: str
    status: int | None  # It is None if no reply came.
    code: str | None
    rules: list[str]  # These are the rules of all its edits.
    edits: list[EditRow]
    edit_count: int


class ChangesRow(TypedDict):
    entries: int  # This many entries were added.
    tools: bool
    options: bool


class PartRow(TypedDict):
    param: str
    size: int


class OverflowRow(TypedDict):
    unit: str  # "tokens", "bytes" or "pages".
    size: int
    estimated: bool  # The provider gave no size, so this one is turngate's own.
    limit: int | None
    output: int | None  # The output limit, if the provider counted that too.
    largest: list[PartRow]


class CallRow(TypedDict):
    id: str
    name: str


class ShapeRow(TypedDict):
    index: int
    role: str
    calls: NotRequired[list[CallRow]]
    results: NotRequired[list[str]]
    more: NotRequired[int]


def now() -> int:
    """Returns the time in milliseconds since the epoch."""
    return time.time_ns() // 1_000_000


def timestamp(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def milliseconds(text: str) -> int:
    moment = datetime.fromisoformat(text)
    return round((moment if moment.tzinfo else moment.astimezone()).timestamp() * 1000)


def _normal_timestamp(text: str) -> str:
    try:
        return timestamp(milliseconds(text))
    except OverflowError as error:
        raise ValueError(error) from None


class Record(BaseModel):
    model_config = ConfigDict(extra="allow")  # A later release's fields survive being read by this one.

    event: Kind
    timestamp: Annotated[str, AfterValidator(_normal_timestamp)]
    request_id: str
    api: str | None = None
    upstream: str = ""
    model: str | None = None
    rule: str | None = None
    param: str | None = None
    findings: list[FindingRow] = []
    shape: list[ShapeRow] = []
    transcript_length: int = 0
    client: str | None = None
    trace_id: str | None = None
    fingerprint: str = ""
    profile: str | None = None
    edits: list[EditRow] | None = None
    session: str | None = None
    session_change: str | None = None
    upstream_status: int | None = None
    upstream_code: str | None = None
    upstream_param: str | None = None
    upstream_digest: str | None = None  # This distinguishes the provider's errors without storing their text.
    upstream_message_digest: str | None = None  # Search finds the record by this, from the message without its body.
    upstream_kind: str | None = None  # This is the `Kind` of the provider's error.
    upstream_request_id: str | None = None
    upstream_url: str | None = None  # The refused request went here. It has no password and no query.
    rescue_would_mend: bool | None = None
    tries: list[TryRow] | None = None
    since_accepted: ChangesRow | None = None  # This is what has changed since the conversation's last accepted request.
    overflow: OverflowRow | None = None
    reply_calls: list[CallRow] | None = None  # These are the faulty calls of a bad reply.
    reply_withheld: bool | None = None

    def as_json(self) -> Json:
        """The fields that only some events have are left out of the others."""
        return self.model_dump(exclude={name for name in _OCCASIONAL if getattr(self, name) is None})


_OCCASIONAL = (
    "edits",
    "session",
    "session_change",
    "upstream_status",
    "upstream_code",
    "upstream_param",
    "upstream_digest",
    "upstream_message_digest",
    "upstream_kind",
    "upstream_request_id",
    "upstream_url",
    "rescue_would_mend",
    "tries",
    "since_accepted",
    "overflow",
    "reply_calls",
    "reply_withheld",
)


def fingerprint(*parts: str | None) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
