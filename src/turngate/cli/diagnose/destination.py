"""Decides where the probes go, and with whose key. A file's own word for either is never enough."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from pydantic import ValidationError

from turngate import apis
from turngate.cli.common import Failure
from turngate.cli.diagnose import routes
from turngate.cli.diagnose.subject import Subject
from turngate.formats.entries import Address
from turngate.model.json.decoding import as_text
from turngate.model.text import inert
from turngate.providers import GENERIC
from turngate.proxy.errors import ProxyError
from turngate.proxy.inbound.target import Target, Targets
from turngate.settings import DEFAULT_UPSTREAM, MOCK, Settings, UpstreamSettings, base_urls, is_loopback
from turngate.settings.upstreams import Upstream, resolve_upstreams

# A provider's usual variable is NAME_API_KEY. These are the others that SDKs read.
_OTHER_KEYS = (("gemini", "GOOGLE_API_KEY"), ("azure", "AZURE_OPENAI_API_KEY"), ("bedrock", base_urls.BEDROCK_KEY))


class Destination(NamedTuple):
    target: Target
    settings: Settings
    source: str  # What named the URL.
    key_variable: str | None

    @property
    def upstream(self) -> Upstream:
        return self.target.upstream


class Wishes(NamedTuple):
    """What the command line says."""

    url: str | None
    api_key_env: str | None
    aws_sign: bool
    profile: str | None
    asks: bool  # The user sees the URL before anything is sent, and has to agree.


def choose(subject: Subject, wishes: Wishes, settings: Settings, environ: Mapping[str, str]) -> Destination:
    own, source, is_trusted = _upstream(subject, wishes, settings, environ)
    if own.url == MOCK:
        raise Failure("the mock has no fault to find. `turngate check` gives its verdict")
    url = urlsplit(own.url)
    provider = settings.catalogue.profile_of(url.hostname or "", url.port, url.path)
    variable, signs = wishes.api_key_env or own.api_key_env, wishes.aws_sign or own.aws_sign
    if variable is None and not signs and is_trusted:  # One provider's key is never sent to another.
        owner = _usual_vendor(subject) if provider == GENERIC else provider
        usual = (f"{owner.upper()}_API_KEY", *(name for whose, name in _OTHER_KEYS if whose == owner))
        variable = next((name for name in usual if environ.get(name, "").strip()), None)
    if variable is not None:
        _require_a_key(variable, environ)
    chosen = {"api_key_env": variable, "aws_sign": signs, "profile": wishes.profile or own.profile}
    if is_whole := apis.route(url.path) is not None:
        chosen["url"] = url._replace(path=routes.unstreamed(url.path)).geturl()
    alone = {"upstream": None, "upstreams": {"probed": own.model_copy(update=chosen)}}
    settings = settings.model_copy(update={**alone, "host": "127.0.0.1", "client_token": None, "clients": {}})
    upstream = resolve_upstreams(settings, environ)["probed"]
    try:
        target = Targets({upstream.name: upstream}).resolve(
            (upstream.prefix + subject.api.path_for(subject.facts.model or "")).encode()
        )
    except (ProxyError, UnicodeEncodeError):
        raise Failure("the model's name cannot stand in a path. Name another with --model") from None
    if is_whole and (whole := apis.route(path := urlsplit(upstream.url).path)):
        if whole.api.name != subject.api.name:
            raise Failure(f"that URL is a route of {whole.api.title}, and the request is for {subject.api.title}")
        target = target._replace(upstream_path=path.encode(), route=whole, dialect=whole.api)
    return Destination(target, settings, source, variable)


def _usual_vendor(subject: Subject) -> str:
    route = routes.usual(subject.api.path_for("model"))
    assert route is not None
    return route.vendor


def _vendors(environ: Mapping[str, str]) -> dict[str, base_urls.Vendor]:
    """Of two vendors with one name, the first counts."""
    return {vendor.name: vendor for vendor in reversed(base_urls.vendors(environ))}


def _require_a_key(variable: str, environ: Mapping[str, str]) -> None:
    if not (key := environ.get(variable, "").strip()):  # It is not quoted, since it may be the key itself.
        raise Failure("the variable that must hold the key is not set. --api-key-env takes its name, and not the key")
    if not (key.isascii() and key.isprintable()):
        raise Failure(f"the key in {inert(variable)} holds a line break, or a character outside ASCII")


def _upstream(
    subject: Subject, wishes: Wishes, settings: Settings, environ: Mapping[str, str]
) -> tuple[UpstreamSettings, str, bool]:
    """Give the upstream, what named it, and whether it may have a key that the user has not named."""
    if wishes.url is not None:
        return _at(wishes.url, "--upstream"), "--upstream", True
    if subject.address is not None:
        url = _url_of(subject.address)
        hosts = {urlsplit(one.url).hostname for one in _vendors(environ).values() if one.url}
        is_vendors = subject.address.host in hosts and subject.address.port in (None, 443)
        if not (is_vendors or wishes.asks):
            raise Failure(f"the file names {inert(url, 500)}. To send probes there with --yes, pass it as --upstream")
        return _at(url, "the file"), "the file", is_vendors
    configured = _configured(subject, settings, environ)
    if url := as_text((subject.record or {}).get("upstream_url")):
        own, there = _at(url, "the record"), urlsplit(url)
        # The settings know the key and the query, but they may have changed since, or be another proxy's.
        if configured and _is_under(there, base := urlsplit(configured[0].url)):
            own = configured[0].model_copy(update={"url": base._replace(path=there.path).geturl()})
            return own, configured[1], True
        return own, "the record", settings.catalogue.profile_of(there.hostname or "", there.port, there.path) != GENERIC
    if configured is None:
        raise Failure("nothing says where this request was sent. Pass the provider's base URL as --upstream")
    return *configured, True


def _configured(
    subject: Subject, settings: Settings, environ: Mapping[str, str]
) -> tuple[UpstreamSettings, str] | None:
    """Give the upstream that the settings or the environment have for this request, and what named it."""
    name = subject.record["upstream"] if subject.record else DEFAULT_UPSTREAM
    if name in settings.upstreams:
        return settings.upstreams[name], "your settings"
    if name == DEFAULT_UPSTREAM and settings.upstream is not None:
        keys = ("profile", "extra_body", "api_key_env", "aws_sign")
        own = UpstreamSettings(url=settings.upstream, **{key: getattr(settings, key) for key in keys})
        return own, "your settings"
    # `turngate run` names each upstream after its vendor.
    if (known := _vendors(environ).get(name if subject.record else _usual_vendor(subject))) is not None:
        if variable := next(filter(environ.get, known.variables), None):
            return _at(environ[variable], variable), variable
        maker = settings.catalogue.resolve(GENERIC, subject.api.name, subject.facts.model or "").maker
        if known.url and (subject.record or known.is_bedrock or maker == known.name):
            return _at(known.url, "the default"), "the default"
    return None


def _is_under(url: SplitResult, base: SplitResult) -> bool:
    is_at_origin = (url.scheme, url.netloc) == (base.scheme, base.netloc.rpartition("@")[2])
    return is_at_origin and f"{url.path}/".startswith(f"{base.path.rstrip('/')}/")


def _url_of(address: Address) -> str:
    host = f"[{address.host}]" if ":" in address.host else address.host
    port = f":{address.port}" if address.port else ""
    return f"http{'' if is_loopback(address.host) else 's'}://{host}{port}{address.path or '/v1'}"


def _at(url: str, source: str) -> UpstreamSettings:
    try:
        return UpstreamSettings(url=url)
    except ValidationError as error:
        raise Failure(f"{source}: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
