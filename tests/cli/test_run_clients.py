"""Under `turngate run`, a client's request goes on to where it would have gone without the proxy."""

import os
from unittest import mock

import anthropic
import httpx
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from turngate.cli.run import codex
from turngate.cli.run.variables import routing
from turngate.proxy.inbound.target import Targets
from turngate.settings import Settings, SettingsError
from turngate.settings.upstreams import resolve_upstreams

ORIGIN = "http://127.0.0.1:9"  # Nothing is sent.
PROJECT = {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5"}
WORKSPACE = {**PROJECT, "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w"}
AWS = {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": "k"}


def onward(settings, url):
    assert url.startswith(ORIGIN)
    target = Targets(resolve_upstreams(settings, {})).resolve(url.removeprefix(ORIGIN).encode())
    return "/".join(target.upstream.url.split("/")[:3]) + target.upstream_path.decode()


def gemini(**arguments):
    sent = []
    transport = httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(200, json={}))
    options = {"httpx_client": httpx.Client(transport=transport)}
    client = genai.Client(credentials=Credentials("token"), http_options=options, **arguments)
    client.models.generate_content(model="gemini-2.5-flash", contents="Hi")
    assert sent[0].headers["authorization"] == "Bearer token"
    return str(sent[0].url)


def url_of(client, path):
    with client:
        return f"{str(client.base_url).rstrip('/')}{path}"


@pytest.mark.parametrize(
    ("environ", "called"),
    [
        (PROJECT, lambda: gemini(vertexai=True)),
        (PROJECT, lambda: gemini(vertexai=True, project="other", location="us-east5")),
        ({**PROJECT, "GOOGLE_GENAI_USE_VERTEXAI": "True"}, gemini),
        ({"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_GENAI_USE_ENTERPRISE": "1"}, gemini),
        ({**PROJECT, "GOOGLE_VERTEX_BASE_URL": "https://private.p.googleapis.com"}, lambda: gemini(vertexai=True)),
        ({"ANTHROPIC_FOUNDRY_RESOURCE": "r"}, lambda: url_of(anthropic.AnthropicFoundry(api_key="k"), "/v1/messages")),
        (AWS, lambda: url_of(anthropic.AnthropicBedrockMantle(), "/v1/messages")),
        (
            {**AWS, "ANTHROPIC_AWS_API_KEY": "k"},
            lambda: url_of(anthropic.AnthropicAWS(workspace_id="w"), "/v1/messages"),
        ),
        ({"ANTHROPIC_FOUNDRY_RESOURCE": "r"}, lambda: url_of(anthropic.AnthropicFoundry(api_key="k"), "/v1/files")),
        (WORKSPACE, lambda: url_of(anthropic.AnthropicGoogleCloud(skip_auth=True), "/v1/messages")),
        (WORKSPACE, lambda: url_of(anthropic.AnthropicGoogleCloud(skip_auth=True), "/v1/models")),
        (AWS, lambda: url_of(openai.BedrockOpenAI(), "/responses")),
    ],
)
def test_a_real_sdk_reaches_the_same_url(environ, called):
    with mock.patch.dict(os.environ, environ, clear=True):
        direct = called()
    made = routing(Settings(), environ)
    with mock.patch.dict(os.environ, made.environment(ORIGIN, environ), clear=True):
        assert onward(made.settings, called()) == direct


def test_what_cannot_be_redirected_is_said():
    assert "GOOGLE_CLOUD_PROJECT" in routing(Settings(), {"GOOGLE_GENAI_USE_VERTEXAI": "1"}).warnings[0]
    made = routing(Settings(aws_sign=True), {"ANTHROPIC_AWS_BASE_URL": "http://a"})
    assert ("ANTHROPIC_AWS_BASE_URL" in made.paths, "ANTHROPIC_AWS_API_KEY" in made.left_out[0]) == (False, True)


@pytest.fixture
def run_codex(tmp_path, monkeypatch):
    """Returns the arguments that Codex gets, with the option that `run` adds replaced by where it leads."""
    monkeypatch.setattr(codex, "_SYSTEM_CONFIG", tmp_path / "system.toml")

    def start(arguments, config="", system="", login="Not logged in", environ=(), **settings):
        program = tmp_path / "codex"
        program.write_text(f"#!/bin/sh\necho '{login}' >&2\n")
        program.chmod(0o700)
        (tmp_path / "config.toml").write_text(config)
        (tmp_path / "system.toml").write_text(system)
        (tmp_path / "work.config.toml").write_text('openai_base_url = "http://work/v1"')
        command, given = [str(program), *arguments.split()], Settings(**settings)
        made = routing(given, {}).settings
        redirect = codex.redirect(command, {"CODEX_HOME": str(tmp_path), **dict(environ)}, given, made)
        key, _, url = next(word for word in redirect.command(command, ORIGIN) if ORIGIN in word).partition("=")
        leads_to = onward(made, url.strip('"') + "/responses")
        return " ".join(redirect.command(command, ORIGIN)[1:]).replace(f"{key}={url}", f"{key}>{leads_to}")

    return start


OPENAI, CHATGPT = "openai_base_url>https://api.openai.com/v1/responses", "Logged in using ChatGPT"
MINE = 'model_provider = "mine"\n[model_providers.mine]\nbase_url = "http://mine/api"'


@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        ("exec Hi", {}, f"-c {OPENAI} exec Hi"),
        ("-c a=1 exec --config=b=2 -- -c", {}, f"-c a=1 exec --config=b=2 -c {OPENAI} -- -c"),
        ("", {"login": CHATGPT}, "-c openai_base_url>https://chatgpt.com/backend-api/codex/responses"),
        ("exec", {"login": CHATGPT, "environ": {"CODEX_API_KEY": "k"}}, f"-c {OPENAI} exec"),
        ("", {"config": MINE}, "-c model_providers.mine.base_url>http://mine/api/responses"),
        (
            "",
            {"config": MINE, "upstream": "http://given"},
            "-c model_providers.mine.base_url>http://given/v1/responses",
        ),
        ("", {"system": MINE}, "-c model_providers.mine.base_url>http://mine/api/responses"),
        ("", {"system": MINE, "config": 'model_provider = "openai"'}, f"-c {OPENAI}"),
        ("-cmodel_provider=openai", {"config": MINE}, f"-cmodel_provider=openai -c {OPENAI}"),
        ("-p work", {}, "-c openai_base_url>http://work/v1/responses -p work"),
        ("", {"upstreams": {"openai": {"url": "http://named/v1"}}}, "-c openai_base_url>http://named/v1/responses"),
    ],
)
def test_codex_gets_an_option(run_codex, arguments, options, expected):
    assert run_codex(arguments, **options) == expected


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [("--oss", "", "bypass"), ("", 'model_provider = "amazon-bedrock"', "bypass"), ("", "=", "config.toml")],
)
def test_codex_is_not_started_if_it_would_go_around_the_proxy(run_codex, arguments, config, cause):
    with pytest.raises(SettingsError, match=cause):
        run_codex(arguments, config, upstream="mock")
