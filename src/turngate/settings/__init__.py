"""Defines the operator's settings, and the values that each may take."""

import ipaddress
import json
import re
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
    PrivateAttr,
    SecretStr,
    model_validator,
)

from turngate.apis import APIS, named
from turngate.engine.decide import RESCUE_ATTEMPTS
from turngate.engine.trim.overflow import Trim
from turngate.model.findings import Api, History, Level
from turngate.model.json.decoding import MAX_DEPTH
from turngate.model.request.policy import RESERVED_FIELDS
from turngate.model.rule import Unanswered
from turngate.model.text import unknown
from turngate.plugins.loading import Sources, read_sources
from turngate.providers import Catalogue
from turngate.providers.files import CatalogueError
from turngate.settings.names import require_known_names

Mode = Literal["enforce", "observe", "repair", "rescue"]
ReplyMode = Literal["off", "observe", "enforce"]
MOCK = "mock"
DEFAULT_UPSTREAM = "default"
TABLES = ("rules", "profiles", "policy", "extra_body", "upstreams", "clients")
MIB = 1024 * 1024
_WITH_NAMES = {"profile", "profiles", "rules", "upstreams", "clients"}


class SettingsError(Exception):
    """A setting is wrong. The message tells the operator in one line what to change."""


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


def _names(value: object) -> object:
    """A list may also be written as JSON or with commas, for flags and the environment."""
    if not isinstance(value, str):
        return value
    if re.match(r'\[\s*["\]]', value):  # An IPv6 address also begins with a bracket.
        return json.loads(value)
    return [name.strip() for name in value.split(",") if name.strip()]


def _apis(value: object) -> object:
    for name in value if isinstance(value, dict) else ():
        if name not in APIS:
            raise ValueError(f"{unknown('API', name, APIS)}. Options go under [extra_body.chat] or another API's table")
    return value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


UpstreamUrl = Annotated[str, AfterValidator(lambda value: value if value == MOCK else _url(value))]
Profile = str
Rules = dict[str, Level]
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
    trim: Trim | None = None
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
    trim: Trim | None = None
    replies: ReplyMode | None = None
    rules: Rules = {}


class Settings(_Table):
    """Each description is also the help of the setting's flag, and its row in the manual."""

    upstream: UpstreamUrl | None = Field(
        None,
        description="The provider's base URL, as you would give it to the SDK, or `mock` for the built-in mock "
        "provider.",
    )
    host: str = Field("127.0.0.1", min_length=1, description="The address that the proxy listens on.")
    port: Port = Field(8484, description="The port that the proxy listens on. 0 picks a free port.")
    admin_host: str = Field(
        "127.0.0.1", min_length=1, description="The address that serves the web page, the admin API and `/metrics`."
    )
    admin_port: Port | None = Field(
        None, description="The port for the web page, the admin API and `/metrics`. Defaults to `port` + 1."
    )
    mode: Mode = Field(
        "enforce",
        description="What to do with a broken request: `enforce` rejects it, `observe` only logs it, `repair` "
        "applies safe fixes, and `rescue` also applies lossy fixes and retries after the provider "
        "refuses a request.",
    )
    replies: ReplyMode = Field(
        "observe",
        description="What to do with a faulty model reply: `off` skips the check, `observe` logs the reply, and "
        "`enforce` replaces it with an error.",
    )
    profile: Profile | None = Field(
        None,
        description="Which provider's rules to apply, such as `openai` or `anthropic`. By default it is selected "
        "from the upstream's host.",
    )
    plugins: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        (), description="Python files or modules with rules of your own. The flag is `--plugin`, once for each."
    )
    providers: Path | None = Field(None, description="A folder of provider files, each of which adds a profile.")
    history: History = Field(
        "direct",
        description="What to do with tool calls and results in a request: `direct` forwards them, `public` rejects "
        "them, and `projected` removes them.",
    )
    rescue_attempts: int = Field(
        RESCUE_ATTEMPTS, ge=1, le=50, description="The most calls that `rescue` makes to the provider for one request."
    )
    trim: Trim = Field(
        "off",
        description="Whether `rescue` shortens a request that the provider finds too large: `off` never does, "
        "`stuck` passes a conversation's first overflow on, so that the agent can compact, and `always` trims at once.",
    )
    repair_unanswered: Unanswered = Field(
        "answer",
        description="How to repair a tool call that has no result: `answer` adds a placeholder result, and `drop` "
        "removes that turn's calls and results.",
    )
    store: str | None = Field(
        None,
        min_length=1,
        description="Where to keep records and sessions: a SQLite file, a `postgresql://` URL or `none`. Defaults to "
        "a file in your user state folder (`~/.local/state/turngate` on Linux).",
    )
    capture: bool = Field(
        False, description="Keep the bodies of broken requests in the store. They contain message text."
    )
    sessions: bool = Field(
        False,
        description="Store conversations whose requests have an `x-turngate-session` header. They contain message "
        "text.",
    )
    session_scope: Literal["credential", "shared"] = Field(
        "credential",
        description="Who can use a session: with `credential`, only callers with the same API key; with `shared`, "
        "any caller that sends its id.",
    )
    api_key_env: str | None = Field(
        None,
        description="The name of an environment variable with an API key. The proxy sends that key instead of the "
        "caller's.",
    )
    aws_sign: bool = Field(False, description="Sign requests for Bedrock with the proxy's own AWS credentials.")
    rejection_note: str | None = Field(
        None, max_length=1000, description="Your own text to add to every rejection, such as where to get help."
    )
    client_token: Token | None = Field(
        None, description="The token that callers must send as their API key when the proxy supplies the real key."
    )
    admin_token: Token | None = Field(None, description="The password for the web page and the admin API.")
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(_names)] = Field(
        (), description="Extra host names to accept in the `Host` and `Origin` headers, separated by commas."
    )
    workers: Count = Field(1, le=256, description="The number of worker processes.")
    forward_proxy: Annotated[str, AfterValidator(_url)] | None = Field(
        None,
        description="The URL of a proxy to reach upstreams through. Defaults to `HTTPS_PROXY` and related variables.",
    )
    ca_file: Path | None = Field(
        None,
        description="A file of CA certificates to trust for upstreams. Defaults to `SSL_CERT_FILE`, or certifi's "
        "bundle.",
    )
    connect_timeout: Seconds = Field(5, description="Seconds to wait for a connection to the upstream.")
    upstream_timeout: Seconds = Field(
        900, description="Seconds to wait for more data from the upstream, or for a client that has stopped reading."
    )
    client_timeout: Seconds = Field(30, description="Seconds to wait for a request's headers, or for more of its body.")
    keep_alive_timeout: Seconds = Field(75, description="Seconds to keep an idle client connection open.")
    drain_timeout: Seconds = Field(25, description="Seconds to let open requests finish after SIGTERM.")
    max_body_bytes: Count = Field(
        64 * MIB, description="The maximum size of a checked request body, before and after decompression."
    )
    max_depth: Count = Field(MAX_DEPTH, le=400, description="The maximum JSON nesting depth of a checked request body.")
    max_requests: Count = Field(4096, description="The maximum number of open requests per worker.")
    max_buffered_bytes: Count = Field(
        512 * MIB, description="The maximum total size of the request bodies that a worker holds in memory."
    )
    retention_days: Annotated[Seconds, Field(le=36500)] = Field(30, description="Days to keep records and sessions.")
    max_records: Count = Field(100_000, description="The maximum number of records to keep.")
    max_sessions: Count = Field(10_000, description="The maximum number of sessions to keep.")
    max_capture_bytes: Count = Field(MIB, description="The maximum size of a body that `capture` keeps.")
    rules: Rules = {}
    profiles: dict[str, Profile] = {}
    policy: PolicySettings = PolicySettings()
    extra_body: ExtraBody = {}
    upstreams: dict[str, UpstreamSettings] = {}
    clients: dict[str, ClientSettings] = {}

    _sources: Sources = PrivateAttr(Sources())

    @model_validator(mode="after")
    def _loads_the_catalogue(self) -> Self:
        """The files are read once, here. So every worker that is given these settings gets the same rules."""
        try:
            self._sources = read_sources(self.plugins, self.providers)
            require_known_names(self.model_dump(include=_WITH_NAMES), self.catalogue)
        except CatalogueError as error:
            raise SettingsError(str(error)) from None
        return self

    @property
    def sources(self) -> Sources:
        return self._sources

    @property
    def catalogue(self) -> Catalogue:
        return self._sources.catalogue()

    @property
    def resolved_admin_port(self) -> int:
        return self.admin_port if self.admin_port is not None else self.port and self.port + 1


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def choices(name: str) -> tuple[str, ...]:
    """Returns the values that a setting can take, where they are few."""
    return tuple(value for value in get_args(Settings.model_fields[name].annotation) if isinstance(value, str))
