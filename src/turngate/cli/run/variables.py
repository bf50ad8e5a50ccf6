"""Works out what `turngate run` sets each base URL to, and the upstream to which that leads."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import ValidationError

from turngate.settings import MOCK, Settings, SettingsError, UpstreamSettings, base_urls
from turngate.settings.base_urls import AWS_SDKS, BEDROCK_KEY, GOOGLE_DOMAIN, Vendor

_NEEDS_HTTPS = (
    "Any requests from AWS's own SDKs went to Bedrock directly: boto3 sends AWS_BEARER_TOKEN_BEDROCK only over HTTPS. "
    "To check them, unset it and pass --aws-sign."
)
_NEEDS_PROJECT = (
    "behind a proxy, google-genai does not look for a project in your credentials: set GOOGLE_CLOUD_PROJECT, unless "
    "the command names its own"
)
# These variables make Claude Code use each upstream on AWS.
_SWITCHES = {
    "bedrock": "CLAUDE_CODE_USE_BEDROCK",
    "mantle-claude": "CLAUDE_CODE_USE_MANTLE",
    "anthropic-aws": "CLAUDE_CODE_USE_ANTHROPIC_AWS",
}


class Routing(NamedTuple):
    settings: Settings  # These include the upstreams that the variables lead to.
    paths: dict[str, str]  # This maps each variable to what follows the proxy's origin.
    warnings: list[str]
    left_out: list[str]  # These notes tell the summary of traffic that bypasses the proxy.

    def environment(self, origin: str, environ: Mapping[str, str]) -> dict[str, str]:
        return base_urls.redirected(environ, origin, self.paths, is_mock=self.settings.upstream == MOCK)


def routing(settings: Settings, environ: Mapping[str, str]) -> Routing:
    if settings.upstream is None and settings.api_key_env is not None:
        raise SettingsError("api_key_env needs --upstream, or the one key would go to every vendor")
    made = Routing(settings.model_copy(update={"upstreams": dict(settings.upstreams)}), {}, [], [])
    for vendor in base_urls.vendors(environ):
        if vendor.aws_keys and not _takes_aws_requests(settings, vendor, environ):
            if any(map(environ.get, (_SWITCHES.get(vendor.name, ""), *vendor.variables))):
                made.left_out.append(_went_directly(vendor))
        elif (path := chosen_path(settings, vendor.name, vendor.ending)) is not None:
            made.paths.update(dict.fromkeys(vendor.variables, path))
        else:
            _lead_on(vendor, environ, made)
    # If the user asked for an upstream, failing is better than going somewhere else.
    if environ.get(BEDROCK_KEY) and chosen_path(settings, "bedrock") is None and made.paths.pop(AWS_SDKS, None):
        made.left_out.append(_NEEDS_HTTPS)
    uses_vertex = base_urls.selects_vertex(environ) or environ.get("GOOGLE_CLOUD_LOCATION")
    if uses_vertex and not any(map(environ.get, ("GOOGLE_CLOUD_PROJECT", "GOOGLE_API_KEY", "GEMINI_API_KEY"))):
        made.warnings.append(_NEEDS_PROJECT)
    return made


def chosen_path(settings: Settings, name: str, ending: str = "") -> str | None:
    """Returns the path of the upstream that the user's settings choose for a vendor, if they choose one."""
    if name in settings.upstreams:
        return f"/u/{name}{ending}"
    return ending if settings.upstream is not None else None


def add_upstream(settings: Settings, name: str, url: str, *, signs: bool = False) -> str | None:
    """Add an upstream to `settings`, with a number if its name is taken. Returns its path, or None for a bad URL."""
    try:
        upstream = UpstreamSettings(url=url, profile=settings.profile, extra_body=settings.extra_body, aws_sign=signs)
    except ValidationError:
        return None
    free, number = name, 1
    while settings.upstreams.setdefault(free, upstream) != upstream:
        number += 1
        free = f"{name}-{number}"
    return f"/u/{free}"


def ending_of(url: str) -> str:
    """Returns the suffix for an upstream's path that makes it behave like the base URL `url`."""
    return "/v1" if urlsplit(url).path.rstrip("/").endswith("/v1") else ""


def _takes_aws_requests(settings: Settings, vendor: Vendor, environ: Mapping[str, str]) -> bool:
    own = settings.upstreams.get(vendor.name)
    chosen = own or settings
    replaces_signature = (chosen.aws_sign and vendor.is_bedrock) or chosen.api_key_env is not None
    is_mock = (own.url if own else settings.upstream) == MOCK
    return replaces_signature or is_mock or any(map(environ.get, vendor.aws_keys))


def _went_directly(vendor: Vendor) -> str:
    return (
        f"{' and '.join(vendor.variables)} did not lead to the proxy, since a request that is signed for AWS cannot "
        f"pass through one. Set {vendor.aws_keys[0]}{', or pass --aws-sign' if vendor.is_bedrock else ''}."
    )


def _lead_on(vendor: Vendor, environ: Mapping[str, str], made: Routing) -> None:
    """Routes each variable through the proxy to its own URL. An unset one gets the URL of the first that is set."""
    first_held = next(filter(None, map(environ.get, vendor.variables)), None)
    for variable in vendor.variables:
        held = environ.get(variable) or first_held
        if (url := held or vendor.url) is None:
            continue
        path = add_upstream(made.settings, vendor.name, url, signs=vendor.is_bedrock and made.settings.aws_sign)
        if path is not None:
            is_vertex = url.endswith(GOOGLE_DOMAIN) and vendor.ending.endswith(GOOGLE_DOMAIN)
            made.paths[variable] = path + (ending_of(url) if held and not is_vertex else vendor.ending)
        elif environ.get(variable):
            made.warnings.append(f"{variable} holds no usable URL, so it is left as it is")
