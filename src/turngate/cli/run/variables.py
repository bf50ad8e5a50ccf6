"""The variables from which SDKs and agents take a base URL, and what `turngate run` sets each to."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import ValidationError

from turngate.settings import MOCK, Settings, SettingsError, UpstreamSettings

_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_SIGNED = (
    "Requests to Bedrock went there directly: a signed one cannot pass through a proxy. Set AWS_BEARER_TOKEN_BEDROCK, "
    "or pass --aws-sign."
)
_AWS_SDKS = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
_NEEDS_HTTPS = (
    "Any requests from AWS's own SDKs went to Bedrock directly: boto3 sends AWS_BEARER_TOKEN_BEDROCK only over HTTPS. "
    "To check them, unset it and pass --aws-sign."
)


class _Vendor(NamedTuple):
    name: str  # Of its upstream.
    variables: tuple[str, ...]  # Each program reads one of these.
    url: str | None  # None if the environment does not say enough to tell.
    version: str = ""  # What its SDKs expect a base URL to end in.
    is_aws: bool = False


def _vendors(environ: Mapping[str, str]) -> list[_Vendor]:
    region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")
    bedrock = f"https://bedrock-runtime.{region}.amazonaws.com" if region else None
    vertex, claude = _vertex(environ.get("GOOGLE_CLOUD_LOCATION")), _vertex(environ.get("CLOUD_ML_REGION"))
    anthropic = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
    vendors = [
        _Vendor("openai", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "/v1"),
        # With /v1, since Anthropic's SDKs add it to the variable and Vercel's does not.
        _Vendor("anthropic", anthropic, "https://api.anthropic.com/v1"),
        _Vendor("gemini", ("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com"),
        _Vendor("vertex", ("GOOGLE_VERTEX_BASE_URL",), vertex),
        _Vendor("vertex-claude", ("ANTHROPIC_VERTEX_BASE_URL",), claude and f"{claude}/v1", "/v1"),
        _Vendor("bedrock", (_AWS_SDKS, "ANTHROPIC_BEDROCK_BASE_URL"), bedrock, is_aws=True),
    ]
    if environ.get("AZURE_OPENAI_ENDPOINT"):  # Only then: some frameworks switch to Azure when they see it.
        vendors.append(_Vendor("azure", ("AZURE_OPENAI_ENDPOINT",), None))
    return vendors


def _vertex(location: str | None) -> str | None:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform.googleapis.com" if location else None


class Routing(NamedTuple):
    settings: Settings  # With the upstreams that the variables lead to.
    paths: dict[str, str]  # For each variable, what follows the proxy's origin.
    warnings: list[str]
    left_out: list[str]  # Notes for the summary, about traffic that bypasses the proxy.

    def environment(self, origin: str, environ: Mapping[str, str]) -> dict[str, str]:
        made = {**environ, **{variable: origin + path for variable, path in self.paths.items()}}
        if self.settings.upstream == MOCK:  # SDKs do not start without a key.
            made |= {name: "turngate-mock" for name in _KEYS if not made.get(name)}
        if any(name.lower() in ("http_proxy", "all_proxy") for name in environ):  # It could not reach our port.
            exempt = environ.get("no_proxy") or environ.get("NO_PROXY")
            if exempt != "*":
                made["no_proxy"] = made["NO_PROXY"] = ",".join(filter(None, (exempt, urlsplit(origin).hostname)))
        return made


def routing(settings: Settings, environ: Mapping[str, str]) -> Routing:
    if settings.upstream is None and settings.api_key_env is not None:
        raise SettingsError("api_key_env needs --upstream, or the one key would go to every vendor")
    made, upstreams = Routing(settings, {}, [], []), dict(settings.upstreams)
    for vendor in _vendors(environ):
        if vendor.is_aws and not _takes_aws_requests(settings, vendor, environ):
            if environ.get("CLAUDE_CODE_USE_BEDROCK") or any(map(environ.get, vendor.variables)):
                made.left_out.append(_SIGNED)
        elif vendor.name in settings.upstreams:
            made.paths.update(dict.fromkeys(vendor.variables, f"/u/{vendor.name}{vendor.version}"))
        elif settings.upstream is not None:
            made.paths.update(dict.fromkeys(vendor.variables, vendor.version))
        else:
            upstreams |= _upstreams_of(vendor, environ, made)
    # With an upstream that was asked for, failing is better than going somewhere else.
    is_asked_for = settings.upstream is not None or "bedrock" in settings.upstreams
    if environ.get("AWS_BEARER_TOKEN_BEDROCK") and not is_asked_for and made.paths.pop(_AWS_SDKS, None):
        made.left_out.append(_NEEDS_HTTPS)
    return made._replace(settings=settings.model_copy(update={"upstreams": upstreams}))


def _takes_aws_requests(settings: Settings, vendor: _Vendor, environ: Mapping[str, str]) -> bool:
    own = settings.upstreams.get(vendor.name)
    replaces_signature = (own or settings).aws_sign or (own or settings).api_key_env is not None
    is_mock = (own.url if own else settings.upstream) == MOCK
    return replaces_signature or is_mock or bool(environ.get("AWS_BEARER_TOKEN_BEDROCK"))


def _upstreams_of(vendor: _Vendor, environ: Mapping[str, str], made: Routing) -> dict[str, UpstreamSettings]:
    """An upstream for each URL in the vendor's variables. An unset variable gets the URL of the first that is set."""
    settings, upstreams = made.settings, dict[str, UpstreamSettings]()
    first_held = next(filter(None, map(environ.get, vendor.variables)), None)
    for variable in vendor.variables:
        held = environ.get(variable) or first_held
        if (url := held or vendor.url) is None:
            continue
        try:
            signs = vendor.is_aws and settings.aws_sign
            upstream = UpstreamSettings(
                url=url, profile=settings.profile, extra_body=settings.extra_body, aws_sign=signs
            )
        except ValidationError:
            if environ.get(variable):
                made.warnings.append(f"{variable} holds no usable URL, so it is left as it is")
            continue
        known = (name for name, other in upstreams.items() if other == upstream)
        name = next(known, f"{vendor.name}-{len(upstreams) + 1}" if upstreams else vendor.name)
        upstreams[name] = upstream
        # Whatever a program adds to the variable then reaches the same path as before.
        version = ("/v1" if urlsplit(url).path.rstrip("/").endswith("/v1") else "") if held else vendor.version
        made.paths[variable] = f"/u/{name}{version}"
    return upstreams
