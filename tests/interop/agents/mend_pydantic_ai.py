"""Runs the manual's lines in a real pydantic-ai agent. The arguments are the provider's URL and those lines."""

import copy
import sys

from pydantic_ai import messages as m
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import turngate

manual = {"model": AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(base_url=sys.argv[1]))}
exec(sys.argv[2], manual)


@manual["agent"].tool_plain
def weather(city: str) -> str:
    """Gives the weather."""
    return "Rain"


calls = [m.ToolCallPart("weather", {"city": one}, f"toolu_{one}") for one in ("a", "b")]
own = [
    m.ModelRequest([m.UserPromptPart(["Rain?", m.CachePoint()])]),
    m.ModelResponse([m.ThinkingPart("Hm", signature="SIGNED", provider_name="anthropic"), *calls]),
    m.ModelRequest([m.ToolReturnPart("weather", "Down. " * 100_000, "toolu_a", outcome="failed")]),
    m.ModelRequest([m.UserPromptPart("Hello?")]),
    m.ModelResponse([m.TextPart("Hello.")]),
]
before = copy.deepcopy(own)
short = manual["fit"](own)
assert own == before
assert [short[at] is own[at] for at in (0, 1, 2, -2, -1)] == [True, True, False, True, True]
results = [part for message in short for part in message.parts if type(part) is m.ToolReturnPart]
assert [(one.tool_call_id, one.outcome) for one in results] == [("toolu_a", "failed"), ("toolu_b", "failed")]
assert m.ModelMessagesTypeAdapter.validate_json(m.ModelMessagesTypeAdapter.dump_json(short)) == short

manual["agent"].run_sync("Go on.", message_history=own)

# The framework loads a trimmed dump again.
dump = m.ModelMessagesTypeAdapter.dump_python(own, mode="json")
loaded = m.ModelMessagesTypeAdapter.validate_python(turngate.trim(dump, max_tokens=100_000).messages)
assert loaded[:3] == short[:3]
