"""Lists the variables from which SDKs and agents take a base URL. `turngate run` and the pytest plugin set them."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

AWS_SDKS = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
OPENAI_URL = "https://api.openai.com/v1"
GOOGLE_DOMAIN = ".googleapis.com"
# On Vertex, google-genai drops a project and a location that came from the environment, and with them the path and the
# key, unless its base URL ends in Google's domain. So ours ends in this segment, which the proxy removes again.
VERTEX_SEGMENT = f"vertex{GOOGLE_DOMAIN}"
_FOUNDRY_URL, _FOUNDRY_RESOURCE = "ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"
_ANTHROPIC_AWS_KEY = "ANTHROPIC_AWS_API_KEY"
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


class Vendor(NamedTuple):
    name: str  # This names the vendor's upstream.
    variables: tuple[str, ...]  # Each program reads one of these.
    url: str | None  # It is None if the environment does not say enough to tell.
    ending: str = ""  # Its SDKs expect a base URL to end in this.
    aws_keys: tuple[str, ...] = ()  # Its SDKs sign each request, unless one of these variables holds a key.
    is_bedrock: bool = False  # The proxy can sign for it.


def vendors(environ: Mapping[str, str]) -> list[Vendor]:
    anthropic = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")
    resource = environ.get(_FOUNDRY_RESOURCE)
    found = [
        Vendor("openai", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), OPENAI_URL, "/v1"),
        # This URL ends in /v1, since Anthropic's SDKs add that to the variable and Vercel's does not.
        Vendor("anthropic", anthropic, "https://api.anthropic.com/v1"),
        Vendor("foundry", (_FOUNDRY_URL,), f"https://{resource}.services.ai.azure.com/anthropic" if resource else None),
        *_on_google(environ),
        *_on_aws(environ),
    ]
    # It is set only if it was set before, since some frameworks switch to Azure when they see it.
    if environ.get("AZURE_OPENAI_ENDPOINT"):
        found.append(Vendor("azure", ("AZURE_OPENAI_ENDPOINT",), None))
    return found


def selects_vertex(environ: Mapping[str, str]) -> bool:
    """Tells whether google-genai calls Vertex when a program does not say which platform it wants."""
    choice = environ.get("GOOGLE_GENAI_USE_ENTERPRISE", environ.get("GOOGLE_GENAI_USE_VERTEXAI", ""))
    return choice.lower() in ("true", "1")


def _on_google(environ: Mapping[str, str]) -> list[Vendor]:
    studio, on_vertex = f"https://generativelanguage{GOOGLE_DOMAIN}", selects_vertex(environ)
    url = _vertex(environ.get("GOOGLE_CLOUD_LOCATION") or ("global" if on_vertex else None))
    vertex = Vendor("vertex", ("GOOGLE_VERTEX_BASE_URL",), url, f"/{VERTEX_SEGMENT}")
    gemini = Vendor("gemini", ("GOOGLE_GEMINI_BASE_URL",), studio)
    claude = _vertex(environ.get("CLOUD_ML_REGION"))
    return [
        vertex,
        # Python's google-genai reads Gemini's variable when it is the environment that selects Vertex.
        vertex._replace(variables=gemini.variables) if on_vertex else gemini,
        Vendor("gemini", ("GEMINI_API_BASE",), studio, "/v1beta"),  # LiteLLM reads this one.
        Vendor("vertex-claude", ("ANTHROPIC_VERTEX_BASE_URL",), claude and f"{claude}/v1", "/v1"),
        Vendor("anthropic-google", ("ANTHROPIC_GOOGLE_CLOUD_BASE_URL",), _anthropic_on_google(environ)),
    ]


def _anthropic_on_google(environ: Mapping[str, str]) -> str | None:
    project, location, workspace = (
        environ.get(f"ANTHROPIC_GOOGLE_CLOUD_{name}") for name in ("PROJECT", "LOCATION", "WORKSPACE_ID")
    )
    project = project or environ.get("GOOGLE_CLOUD_PROJECT")
    path = f"/v1/projects/{project}/locations/{location or 'global'}/workspaces/{workspace}/invoke"
    return f"https://claude{GOOGLE_DOMAIN}{path}" if project and workspace else None


def _vertex(location: str | None) -> str | None:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep{GOOGLE_DOMAIN}"
    return f"https://{'' if location == 'global' else f'{location}-'}aiplatform{GOOGLE_DOMAIN}" if location else None


def _on_aws(environ: Mapping[str, str]) -> list[Vendor]:
    region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")

    def at(service: str, rest: str) -> str | None:
        return f"https://{service}.{region}.{rest}" if region else None

    runtime, own = at("bedrock-runtime", "amazonaws.com"), at("aws-external-anthropic", "api.aws")
    openai, claude = at("bedrock-mantle", "api.aws/openai/v1"), at("bedrock-mantle", "api.aws/anthropic")
    keys = (BEDROCK_KEY, _ANTHROPIC_AWS_KEY)
    return [
        Vendor("bedrock", (AWS_SDKS, "ANTHROPIC_BEDROCK_BASE_URL"), runtime, aws_keys=(BEDROCK_KEY,), is_bedrock=True),
        Vendor("mantle", ("AWS_BEDROCK_BASE_URL",), openai, "/v1", aws_keys=(BEDROCK_KEY,), is_bedrock=True),
        Vendor("mantle-claude", ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL",), claude, aws_keys=keys, is_bedrock=True),
        Vendor("anthropic-aws", ("ANTHROPIC_AWS_BASE_URL",), own, aws_keys=(_ANTHROPIC_AWS_KEY,)),
    ]


def redirected(environ: Mapping[str, str], origin: str, paths: Mapping[str, str], *, is_mock: bool) -> dict[str, str]:
    """Returns a copy of `environ` in which each variable of `paths` leads to its path at `origin`."""
    made = {**environ, **{variable: origin + path for variable, path in paths.items()}}
    if _FOUNDRY_URL in paths:  # Anthropic's SDKs refuse a resource beside a base URL.
        made.pop(_FOUNDRY_RESOURCE, None)
    if is_mock:  # SDKs do not start without a key.
        made |= {name: "turngate-mock" for name in _KEYS if not made.get(name)}
    # A forward proxy could not reach our port.
    if any(name.lower() in ("http_proxy", "all_proxy") for name in environ):
        exempt = environ.get("no_proxy") or environ.get("NO_PROXY")
        if exempt != "*":
            made["no_proxy"] = made["NO_PROXY"] = ",".join(filter(None, (exempt, urlsplit(origin).hostname)))
    return made
