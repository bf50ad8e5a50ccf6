"""Fills in what each upstream inherits, and checks the constraints that span several settings."""

import dataclasses
import fnmatch
import functools
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr

from turngate.engine.check import Checker
from turngate.engine.decide import RESCUE_ATTEMPTS
from turngate.engine.judge import require_extras
from turngate.engine.trim.overflow import Trim
from turngate.model.findings import Api
from turngate.model.request.policy import Policy
from turngate.model.rule import Unanswered
from turngate.model.text import quote
from turngate.settings import (
    DEFAULT_UPSTREAM,
    MOCK,
    ClientSettings,
    Mode,
    ReplyMode,
    Settings,
    SettingsError,
    UpstreamSettings,
    is_loopback,
)
from turngate.settings.clients import checker_for_client

# A query parameter or a header with such a name is taken to hold a secret.
SECRET_NAME = re.compile(r"key|token|secret|sig|code|auth|pass|cred", re.IGNORECASE)


class Upstream(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    name: str
    url: str = Field(repr=False)
    mode: Mode
    replies: ReplyMode
    checker: Checker
    extra_body: dict[Api, dict[str, Any]]
    api_key: SecretStr | None
    aws_sign: bool = False
    holds_credential: bool  # The operator has a credential in `api_key`, for `aws_sign`, or in the URL.
    is_mock: bool = False
    rejection_note: str | None = None
    unanswered: Unanswered = "answer"
    rescue_attempts: int = RESCUE_ATTEMPTS
    trim: Trim = "off"
    clients: dict[str, "Upstream"] = {}  # This maps each pattern of `[clients]` to its variant of this upstream.

    def for_client(self, *names: str) -> "Upstream":
        """Returns the variant of this upstream for the first pattern that matches one of a client's names."""
        for pattern, upstream in self.clients.items():
            if any(fnmatch.fnmatchcase(name, pattern) for name in names):
                return upstream
        return self

    def at(self, url: str) -> "Upstream":
        clients = {pattern: upstream.at(url) for pattern, upstream in self.clients.items()}
        return self.model_copy(update={"url": url, "clients": clients})

    @functools.cached_property
    def for_compaction(self) -> "Upstream":
        """A compaction takes few of a request's options, and has no reply to check."""
        own = self.checker
        policy = own.policy and dataclasses.replace(own.policy, max_output_tokens=None, pin={})
        checker = own.replace(policy=policy)
        trim = "off" if self.trim == "off" else "always"  # The agent is compacting already.
        return self.model_copy(update={"checker": checker, "extra_body": {}, "replies": "off", "trim": trim})

    @property
    def lends_key(self) -> bool:
        """Tells whether the operator's key takes the place of the caller's."""
        return self.api_key is not None or self.aws_sign

    @property
    def prefix(self) -> str:
        """Returns what comes before /v1 in the paths that reach this upstream."""
        return "" if self.name == DEFAULT_UPSTREAM else f"/u/{self.name}"

    @property
    def shown_url(self) -> str:
        """Returns the URL without its password or query, either of which may be a key."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def resolve_upstreams(settings: Settings, environ: Mapping[str, str]) -> dict[str, Upstream]:
    given = dict(settings.upstreams)
    for name in given:
        if name == DEFAULT_UPSTREAM or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            raise SettingsError(f'upstreams: {quote(name)} is no usable name: use letters, digits and -, not "default"')
    if settings.upstream is not None:
        own = {key: getattr(settings, key) for key in ("profile", "extra_body", "api_key_env", "aws_sign")}
        given = {DEFAULT_UPSTREAM: UpstreamSettings(url=settings.upstream, **own), **given}
    if not given:
        raise SettingsError(
            "no upstream is set: pass --upstream https://api.openai.com/v1 or set TURNGATE_UPSTREAM "
            "(--upstream mock needs no key)"
        )
    resolved = {name: _resolve(name, own, settings, environ) for name, own in given.items()}
    holds_key = any(upstream.lends_key for upstream in resolved.values())
    if holds_key and settings.client_token is None and not is_loopback(settings.host):
        setting = "api_key_env" if any(upstream.api_key for upstream in resolved.values()) else "aws_sign"
        raise SettingsError(f"{setting} on {settings.host} would lend your key to anyone: set client_token too")
    if settings.client_token is not None and not holds_key:
        raise SettingsError("client_token takes the place of the caller's key, so it needs api_key_env or aws_sign")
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
        rules.update({rule.id: "reject" for rule in settings.catalogue.rules.values() if rule.binding == "guarded"})
    checker = Checker(
        own.profile or settings.catalogue.profile_of(parts.hostname or "", parts.port, parts.path),
        history,
        rules,
        Policy(**bounds) if bounds else None,
        settings.max_depth,
        {**own.profiles, **{name: one for name, one in settings.profiles.items() if name not in own.profiles}},
        settings.catalogue,
    )
    for api, options in own.extra_body.items():
        for field in options:
            if field in checker.reserved or field.casefold() in checker.reserved:
                raise SettingsError(f"{where}extra_body.{api}: {quote(field)} is a reserved field, not a vendor option")
    if own.aws_sign and own.api_key_env is not None:
        raise SettingsError(f"{where}aws_sign and api_key_env are two ways to supply a key: set one of them")
    key = environ.get(own.api_key_env, "").strip() if own.api_key_env is not None else None
    if key is not None and not (key and key.isascii() and key.isprintable()):
        # The value is not quoted, since the usual mistake is to put the key itself here.
        raise SettingsError(f"{where}api_key_env must be the name of a variable, and that variable must hold the key")
    upstream = Upstream(
        name=name,
        url=own.url,
        mode=own.mode or settings.mode,
        replies=own.replies or settings.replies,
        checker=checker,
        extra_body=own.extra_body,
        api_key=SecretStr(key) if key else None,
        aws_sign=own.aws_sign,
        is_mock=own.url == MOCK,
        rejection_note=settings.rejection_note,
        unanswered=settings.repair_unanswered,
        rescue_attempts=settings.rescue_attempts,
        trim=own.trim or settings.trim,
        holds_credential=bool(key or own.aws_sign or parts.username or parts.password)
        or any(SECRET_NAME.search(parameter) for parameter, _ in parse_qsl(parts.query)),
    )
    clients = {pattern: _as_client_has_it(upstream, client) for pattern, client in settings.clients.items()}
    for one in (upstream, *clients.values()):
        try:
            require_extras(one.checker)
        except ValueError as error:
            raise SettingsError(str(error)) from None
    return upstream.model_copy(update={"clients": clients})


def _as_client_has_it(upstream: Upstream, client: ClientSettings) -> Upstream:
    mode, replies = client.mode or upstream.mode, client.replies or upstream.replies
    checker = checker_for_client(upstream.checker, client.rules, stops_enforcing=mode == "observe" != upstream.mode)
    return upstream.model_copy(
        update={"mode": mode, "replies": replies, "checker": checker, "trim": client.trim or upstream.trim}
    )
