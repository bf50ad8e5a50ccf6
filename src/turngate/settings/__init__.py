"""The operator's settings: what there is, and which values each may take."""

import ipaddress
import json
from pathlib import Path
from typing import Annotated, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    model_validator,
)

from turngate.apis import APIS, named
from turngate.model.decoding import MAX_DEPTH
from turngate.model.findings import Api, History, Level
from turngate.model.policy import RESERVED_FIELDS
from turngate.model.rule import Unanswered
from turngate.model.text import unknown
from turngate.providers import PROVIDERS
from turngate.rules import RULES

Mode = Literal["enforce", "observe", "repair", "rescue"]
ReplyMode = Literal["off", "observe", "enforce"]
MOCK = "mock"
DEFAULT_UPSTREAM = "default"
TABLES = ("rules", "profiles", "policy", "extra_body", "upstreams", "clients")
MIB = 1024 * 1024


class SettingsError(Exception):
    """One line that tells the operator what to change."""


def _url(value: str) -> str:
    value = value.strip()
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise ValueError("the URL's host or port is not valid") from None
    if not valid:
        raise ValueError("the URL needs a scheme and a host, as in https://api.openai.com/v1")
    if not value.isascii() or not value.isprintable() or " " in value:
        raise ValueError("the URL has a space or a character that must be percent-encoded")
    return value


def _profile(value: str) -> str:
    if value not in PROVIDERS:
        raise ValueError(unknown("profile", value, PROVIDERS))
    return value


def _rules(value: dict[str, Level]) -> dict[str, Level]:
    for rule_id in value:
        if rule_id not in RULES:
            raise ValueError(unknown("rule", rule_id, RULES))
    return value


def _names(value: object) -> object:
    """A list may also be written as JSON or with commas, for flags and the environment."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [name.strip() for name in value.split(",") if name.strip()]


def _apis(value: object) -> object:
    for name in value if isinstance(value, dict) else ():
        if name not in APIS:
            raise ValueError(f"{unknown('API', name, APIS)}. Options go under [extra_body.chat] and its like")
    return value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


UpstreamUrl = Annotated[str, AfterValidator(lambda value: value if value == MOCK else _url(value))]
Profile = Annotated[str, AfterValidator(_profile)]
Rules = Annotated[dict[str, Level], AfterValidator(_rules)]
ApiName = Annotated[Api, AfterValidator(lambda name: named(name).name)]
ExtraBody = Annotated[dict[Api, dict[str, JsonValue]], BeforeValidator(_apis)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(_not_boolean), Field(gt=0, le=10**6)]
Port = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, le=65535)]
Token = Annotated[SecretStr, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object) -> object:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("setting", key, cls.model_fields))
        return value


class PolicySettings(_Table):
    models: tuple[str, ...] | None = None
    max_output_tokens: Count | None = None
    pin: dict[str, JsonValue] = {}
    reserved_add: tuple[str, ...] = ()
    reserved_remove: tuple[str, ...] = ()
    allow_routes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _removes_reserved_fields(self) -> Self:
        for name in self.reserved_remove:
            if name not in RESERVED_FIELDS:
                raise ValueError(unknown("reserved field", name, RESERVED_FIELDS))
        return self


class UpstreamSettings(_Table):
    url: UpstreamUrl
    mode: Mode | None = None
    replies: ReplyMode | None = None
    history: History | None = None
    rules: Rules = {}
    policy: PolicySettings = PolicySettings()
    profile: Profile | None = None
    profiles: dict[str, Profile] = {}
    extra_body: ExtraBody = {}
    api_key_env: str | None = None
    aws_sign: bool = False


class ClientSettings(_Table):
    mode: Mode | None = None
    replies: ReplyMode | None = None
    rules: Rules = {}

    @model_validator(mode="after")
    def _keeps_the_bounds(self) -> Self:
        for rule_id, level in self.rules.items():
            if level != "reject" and RULES[rule_id].binding == "always":
                raise ValueError(f"{rule_id} cannot be lowered for a client, since any caller can take that name")
        return self


class Settings(_Table):
    """Each description is also the help of the setting's flag, and its row in the manual."""

    upstream: UpstreamUrl | None = Field(None, description="The base URL that you would give the SDK, or `mock`.")
    host: str = Field("127.0.0.1", min_length=1, description="The proxy's address.")
    port: Port = Field(8484, description="The proxy's port; 0 takes a free one.")
    admin_host: str = Field("127.0.0.1", min_length=1, description="The address of the page, its API and `/metrics`.")
    admin_port: Port | None = Field(None, description="Their port. By default `port` + 1.")
    mode: Mode = Field(
        "enforce",
        description="Refuse a broken request, only log it, mend it safely, or also try again after a refusal.",
    )
    replies: ReplyMode = Field("observe", description="Leave the model's replies unread, log a bad one, or stop it.")
    profile: Profile | None = Field(
        None, description="Whose provider rules apply. By default the upstream's host says."
    )
    history: History = Field("direct", description="Forward tool protocol, forbid it, or take it out.")
    repair_unanswered: Unanswered = Field("answer", description="Answer a call that has no result, or drop its group.")
    store: str | None = Field(
        None,
        min_length=1,
        description="A file, a `postgresql://` URL or `none`. By default a file in your state folder.",
    )
    capture: bool = Field(False, description="Keep rejected bodies in the store. They hold message text.")
    sessions: bool = Field(False, description="Journal requests that carry `x-turngate-session`. Stores message text.")
    session_scope: Literal["credential", "shared"] = Field("credential", description="Whose a session is.")
    api_key_env: str | None = Field(None, description="The variable that holds the key which the proxy supplies.")
    aws_sign: bool = Field(False, description="Sign requests for Bedrock with the proxy's own AWS credentials.")
    rejection_note: str | None = Field(None, max_length=1000, description="A line of yours, added to each rejection.")
    client_token: Token | None = Field(None, description="What callers give as their API key when the proxy has one.")
    admin_token: Token | None = Field(None, description="The password of the page and its API.")
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        (), description="More names for the `Host` and `Origin` checks, with commas between them."
    )
    workers: Count = Field(1, le=256, description="Processes.")
    forward_proxy: Annotated[str, AfterValidator(_url)] | None = Field(
        None, description="A proxy on the way to the upstream. By default `HTTPS_PROXY` and `NO_PROXY` say."
    )
    ca_file: Path | None = Field(
        None, description="The certificates to trust. By default `SSL_CERT_FILE`, or certifi's."
    )
    connect_timeout: Seconds = Field(5, description="Seconds to connect to the upstream.")
    upstream_timeout: Seconds = Field(900, description="Seconds of upstream silence, or of a client not reading.")
    client_timeout: Seconds = Field(30, description="Seconds for a request's headers, and of silence in its body.")
    keep_alive_timeout: Seconds = Field(75, description="Seconds that an idle client connection stays open.")
    drain_timeout: Seconds = Field(25, description="Seconds that open requests get to finish after SIGTERM.")
    max_body_bytes: Count = Field(64 * MIB, description="The largest checked body, sent or inflated.")
    max_depth: Count = Field(MAX_DEPTH, le=400, description="The deepest nesting of a checked body.")
    max_requests: Count = Field(4096, description="Requests in flight in each worker.")
    max_buffered_bytes: Count = Field(512 * MIB, description="Bytes of checked bodies held in each worker.")
    retention_days: Annotated[Seconds, Field(le=36500)] = Field(30, description="How long records and sessions stay.")
    max_records: Count = Field(100_000, description="How many records stay.")
    max_sessions: Count = Field(10_000, description="How many sessions stay.")
    max_capture_bytes: Count = Field(MIB, description="The largest body that `capture` keeps.")
    rules: Rules = {}
    profiles: dict[str, Profile] = {}
    policy: PolicySettings = PolicySettings()
    extra_body: ExtraBody = {}
    upstreams: dict[str, UpstreamSettings] = {}
    clients: dict[str, ClientSettings] = {}

    @property
    def resolved_admin_port(self) -> int:
        return self.admin_port if self.admin_port is not None else self.port and self.port + 1


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def choices(name: str) -> tuple[str, ...]:
    """The values that a setting can take, where they are few."""
    return tuple(value for value in get_args(Settings.model_fields[name].annotation) if isinstance(value, str))
