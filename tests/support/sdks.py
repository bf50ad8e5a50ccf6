"""One request with each real SDK, and all that its caller would see of the reply."""

import contextlib
import functools
from typing import NamedTuple

import anthropic
import boto3
import botocore
from botocore.config import Config
from google import genai

from tests.support import native
from tests.support.bodies import request, tool
from tests.support.loops import client_for, resource

SDKS = ("chat", "responses", "messages", "gemini", "converse", "claude on bedrock")
_UNUSED = "http://127.0.0.1"  # Each request replaces this base URL.


class Seen(NamedTuple):
    """`parts` has the reply, or the events that came before the error if there was one."""

    parts: list
    error: str | None


class Sdks(contextlib.ExitStack):
    """It keeps the clients, which are slow to make."""

    def __init__(self):
        super().__init__()
        self._client, self._headers = functools.cache(self._new_client), {}

    def ask(self, sdk, url, stream, shape="u", headers=None):
        """`shape` is the transcript, as `request` takes it. Each request has a tool and a temperature."""
        ask = {"gemini": self._gemini, "converse": self._converse}.get(sdk) or functools.partial(self._stainless, sdk)
        parts = []
        try:
            for part in ask(url, stream, shape, headers or {}):
                parts.append(part)
        except Exception as error:  # noqa: BLE001 - whatever the SDK raises is the result.
            return Seen(parts, f"{type(error).__name__}: {error}")
        return Seen(parts, None)

    def _new_client(self, sdk, url=None):
        if sdk == "gemini":
            return self.enter_context(
                genai.Client(api_key="made-up", vertexai=False, http_options={"base_url": _UNUSED})
            )
        if sdk == "converse":
            config = Config(signature_version=botocore.UNSIGNED, retries={"total_max_attempts": 1})
            client = self._aws.client("bedrock-runtime", endpoint_url=url, config=config)
            client.meta.events.register("before-send", lambda request, **_: request.headers.update(self._headers))
            return self.enter_context(contextlib.closing(client))
        if url is not None:
            return self._client(sdk).with_options(base_url=f"{url}/v1" if sdk in ("chat", "responses") else url)
        if sdk == "claude on bedrock":
            options = {"api_key": "made-up", "aws_region": "us-east-1", "base_url": _UNUSED, "max_retries": 0}
            return self.enter_context(anthropic.AnthropicBedrock(**options))
        return self.enter_context(client_for(sdk, _UNUSED))

    @functools.cached_property
    def _aws(self):
        return boto3.Session("made-up", "made-up", region_name="us-east-1")

    def _stainless(self, sdk, url, stream, shape, headers):
        api = "messages" if sdk == "claude on bedrock" else sdk
        options = {"stream": stream, "extra_headers": headers, "extra_body": {"temperature": 0.5}}
        body = request(api, shape, tools=[tool(api)], model="m" if api == sdk else "anthropic.claude-sonnet-4-6")
        reply = resource(self._client(sdk, url), api).create(**body, **options)
        with reply if stream else contextlib.nullcontext([reply]) as parts:
            yield from (part.model_dump(warnings=False) for part in parts)

    def _gemini(self, url, stream, shape, headers):
        body, models = native.request("gemini", shape), self._client("gemini").models
        config = {**native.tools("gemini", "weather"), "temperature": 0.5}
        config |= {
            "http_options": {"base_url": url, "headers": headers},
            "automatic_function_calling": {"disable": True},
        }
        asked = {"model": "m", "contents": body["contents"], "config": config}
        for part in models.generate_content_stream(**asked) if stream else [models.generate_content(**asked)]:
            yield part.model_dump(exclude={"sdk_http_response"}, exclude_none=True)

    def _converse(self, url, stream, shape, headers):
        client, self._headers = self._client("converse", url), headers
        body = native.request("converse", shape, **native.tools("converse", "weather"))
        asked = {"modelId": "m", "inferenceConfig": {"temperature": 0.5}, **body}
        if stream:
            with contextlib.closing(client.converse_stream(**asked)["stream"]) as events:
                yield from events
        else:
            yield {**client.converse(**asked), "ResponseMetadata": None}
