"""The operator's settings: what there is, and how flags, the environment and a TOML file combine into one value."""

import codecs
import ipaddress
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SecretStr,
    ValidationError,
    model_validator,
)

from turngate.core.checking import Checker
from turngate.core.decoding import MAX_DEPTH
from turngate.core.findings import APIS, Api, History, Level
from turngate.core.policy import RESERVED_FIELDS, UNCERTAIN_BODY_RULES, Policy
from turngate.core.providers import PROFILES, profile_of
from turngate.core.repairing import Unanswered
from turngate.core.rules import RULES
from turngate.core.text import inert, quote, unknown

Mode = Literal["enforce", "observe", "repair"]
MOCK = "mock"
DEFAULT_UPSTREAM = "default"
PREFIX = "TURNGATE_"
TABLES = ("rules", "policy", "extra_body", "upstreams")
MIB = 1024 * 1024
# Kubernetes sets these for every Service whose name starts with "turngate".
_SERVICE_LINK = re.compile(r"TURNGATE_(\w+_)?(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_(TCP|UDP|SCTP)\w*)")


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
    if value not in PROFILES:
        raise ValueError(unknown("profile", value, PROFILES))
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
    history: History | None = None
    rules: Rules = {}
    policy: PolicySettings = PolicySettings()
    profile: Profile | None = None
    extra_body: ExtraBody = {}
    api_key_env: str | None = None


class Settings(_Table):
    """Each description is also the help of the setting's flag, and its row in the manual."""

    upstream: UpstreamUrl | None = Field(None, description="The base URL that you would give the SDK, or `mock`.")
    host: str = Field("127.0.0.1", min_length=1, description="The proxy's address.")
    port: Port = Field(8484, description="The proxy's port; 0 takes a free one.")
    admin_host: str = Field("127.0.0.1", min_length=1, description="The address of the page, its API and `/metrics`.")
    admin_port: Port | None = Field(None, description="Their port. By default `port` + 1.")
    mode: Mode = Field("enforce", description="Refuse a broken request, only log it, or mend it where that is safe.")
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
    policy: PolicySettings = PolicySettings()
    extra_body: ExtraBody = {}
    upstreams: dict[str, UpstreamSettings] = {}

    @property
    def resolved_admin_port(self) -> int:
        return self.admin_port if self.admin_port is not None else self.port and self.port + 1


class Upstream(BaseModel):
    """One upstream, with what it inherits filled in."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    name: str
    url: str = Field(repr=False)
    mode: Mode
    checker: Checker
    extra_body: dict[Api, dict[str, Any]]
    api_key: SecretStr | None

    @property
    def shown_url(self) -> str:
        """Without a password or a query, either of which may be a key."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def load(flags: Mapping[str, object], environ: Mapping[str, str], file: Path | None) -> tuple[Settings, list[str]]:
    """A flag beats the environment, which beats the file. Returns warnings too."""
    values = _read_file(file) if file else {}
    sources = dict.fromkeys(values, str(file))
    warnings = []
    for variable, text in environ.items():
        name = variable.removeprefix(PREFIX).lower()
        if not variable.startswith(PREFIX) or not text or name == "config" or _is_service_link(variable, text):
            continue
        if name in Settings.model_fields:
            values[name] = _merged(values.get(name), _table(variable, text)) if name in TABLES else text
            sources[name] = " or ".join(filter(None, (variable, sources.get(name) if name in TABLES else None)))
        else:
            warnings.append(unknown("variable", variable, (PREFIX + key.upper() for key in Settings.model_fields)))
    for name, value in flags.items():
        if value is not None:
            values[name] = _merged(values.get(name), value)
            sources[name] = f"--{name.replace('_', '-')}"
    try:
        return Settings.model_validate(values), warnings
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(inert(str(part)) for part in first["loc"])
        source = sources.get(str(first["loc"][0])) if place else file
        complaint = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        raise SettingsError(f"{place} (from {source}): {complaint}" if place else f"{source}: {complaint}") from None


def _is_service_link(variable: str, text: str) -> bool:
    return bool(_SERVICE_LINK.fullmatch(variable)) or (variable.endswith("_PORT") and text.startswith(("tcp:", "udp:")))


def _table(variable: str, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise SettingsError(f'{variable} must be a JSON object, such as {{"name": "value"}}') from None


def _merged(under: object, over: object) -> object:
    """Tables combine key by key, so that one variable need not repeat a file's whole table."""
    if isinstance(under, dict) and isinstance(over, dict):
        return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}
    return over


def _read_file(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
        return tomllib.loads(data.decode(json.detect_encoding(data.removeprefix(codecs.BOM_UTF8))).lstrip("\ufeff"))
    except OSError as error:
        raise SettingsError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"{file} is neither UTF-8 nor UTF-16 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file} is not valid TOML: {error}") from None


def upstreams(settings: Settings, environ: Mapping[str, str]) -> dict[str, Upstream]:
    """Every upstream by name, after the checks that span several settings."""
    given = dict(settings.upstreams)
    for name in given:
        if name == DEFAULT_UPSTREAM or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            raise SettingsError(f'upstreams: {quote(name)} is no usable name: use letters, digits and -, not "default"')
    if settings.upstream is not None:
        own = {key: getattr(settings, key) for key in ("profile", "extra_body", "api_key_env")}
        given = {DEFAULT_UPSTREAM: UpstreamSettings(url=settings.upstream, **own), **given}
    if not given:
        raise SettingsError(
            "no upstream is set: pass --upstream https://api.openai.com/v1 or set TURNGATE_UPSTREAM "
            "(--upstream mock needs no key)"
        )
    resolved = {name: _resolve(name, own, settings, environ) for name, own in given.items()}
    holds_key = any(upstream.api_key for upstream in resolved.values())
    if holds_key and settings.client_token is None and not is_loopback(settings.host):
        raise SettingsError(f"api_key_env on {settings.host} would lend your key to anyone: set client_token too")
    if settings.client_token is not None and not holds_key:
        raise SettingsError("client_token takes the place of the caller's key, so it needs api_key_env")
    for name in ("sessions", "capture"):
        if getattr(settings, name) and settings.store == "none":
            raise SettingsError(f'{name} needs a store, and store is "none"')
    if settings.resolved_admin_port > 65535 or 0 < settings.port == settings.resolved_admin_port:
        raise SettingsError("admin_port must be a port of its own: it is never the proxy's")
    if settings.max_buffered_bytes < settings.max_body_bytes:
        raise SettingsError("max_buffered_bytes must be at least max_body_bytes, or a body between them could never go")
    return resolved


def _resolve(name: str, own: UpstreamSettings, settings: Settings, environ: Mapping[str, str]) -> Upstream:
    where = "" if name == DEFAULT_UPSTREAM else f"upstreams.{name}."
    bounds = {**settings.policy.model_dump(exclude_unset=True), **own.policy.model_dump(exclude_unset=True)}
    parts = urlsplit(own.url)
    history, rules = own.history or settings.history, {**settings.rules, **own.rules}
    if bounds or history != "direct":  # Neither can be enforced on a body that cannot be read for certain.
        rules.update(dict.fromkeys(UNCERTAIN_BODY_RULES, "reject"))
    checker = Checker(
        own.profile or profile_of(parts.hostname or "", parts.port),
        history,
        rules,
        Policy(**bounds) if bounds else None,
        settings.max_depth,
    )
    for api, options in own.extra_body.items():
        for field in options:
            if field in checker.reserved or field.casefold() in checker.reserved:
                raise SettingsError(f"{where}extra_body.{api}: {quote(field)} is a reserved field, not a vendor option")
    key = environ.get(own.api_key_env, "").strip() if own.api_key_env is not None else None
    if key is not None and not (key and key.isascii() and key.isprintable()):
        # Not quoted: the usual mistake is to put the key itself here.
        raise SettingsError(f"{where}api_key_env must be the name of a variable, and that variable must hold the key")
    return Upstream(
        name=name,
        url=own.url,
        mode=own.mode or settings.mode,
        checker=checker,
        extra_body=own.extra_body,
        api_key=SecretStr(key) if key else None,
    )


def choices(name: str) -> tuple[str, ...]:
    """The values that a setting can take, where they are few."""
    return tuple(value for value in get_args(Settings.model_fields[name].annotation) if isinstance(value, str))
