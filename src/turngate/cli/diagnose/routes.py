"""What a diagnosis needs to know of each route: whose it usually is, and where its tokens are counted for free."""

import re
from collections.abc import Callable
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.model.request.options import snake_case


class Counting(NamedTuple):
    ending: str  # It takes the place of the route's own.
    fields: tuple[str, ...]  # It refuses or ignores any other.
    wrap: Callable[[Json, str], Json] = lambda body, model: body

    def body(self, probe: Json, model: str) -> Json:
        return self.wrap({key: value for key, value in probe.items() if snake_case(key) in self.fields}, model)


class Usual(NamedTuple):
    ending: str
    vendor: str  # As `base_urls` calls it.
    counting: Counting | None = None
    headers: tuple[tuple[str, str], ...] = ()


_TOOLS = ("tools", "tool_choice", "tool_config", "parallel_tool_calls")
_ROUTES = (
    Usual("/chat/completions", "openai"),
    Usual(
        "/responses",
        "openai",
        Counting("/responses/input_tokens", ("model", "input", "instructions", "reasoning", "text", *_TOOLS)),
    ),
    Usual(
        "/messages",
        "anthropic",
        Counting("/messages/count_tokens", ("model", "messages", "system", "thinking", "output_config", *_TOOLS)),
        (("anthropic-version", "2023-06-01"),),
    ),
    Usual(
        ":generateContent",
        "gemini",
        Counting(
            ":countTokens",
            ("contents", "system_instruction", "generation_config", "cached_content", "safety_settings", *_TOOLS),
            lambda body, model: {"generateContentRequest": {"model": f"models/{model}", **body}},
        ),
    ),
    Usual(
        "/converse",
        "bedrock",
        Counting(
            "/count-tokens",
            ("messages", "system", "additional_model_request_fields", *_TOOLS),
            lambda body, model: {"input": {"converse": body}},
        ),
    ),
)
_STREAMING = re.compile(r"(?<=/converse)-stream\Z|(?<=/invoke)-with-response-stream\Z")


def usual(path: str) -> Usual | None:
    """Return None for a platform's own route, such as Bedrock's /invoke."""
    return next((route for route in _ROUTES if path.endswith(route.ending)), None)


def unstreamed(path: str) -> str:
    """Where the path asks for a stream, give the one that takes the same body and replies in one piece."""
    return _STREAMING.sub("", path).replace(":streamGenerateContent", ":generateContent")
