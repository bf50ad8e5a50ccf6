"""What a request allows the model to reply."""

import re

from turngate.model.json.decoding import as_object, value_at
from turngate.model.request.schemas import output_schemas
from turngate.model.request.view import View
from turngate.providers import GENERIC, Provider

# Each of these options asks for reasoning, unless its value is one of `_OFF`.
_REASONING_OPTIONS = (
    ("reasoning_effort",),
    ("reasoning", "effort"),
    ("thinking", "type"),
    ("additionalModelRequestFields", "thinking", "type"),
    ("additionalModelRequestFields", "reasoning_config", "type"),
    ("generationConfig", "thinkingConfig", "includeThoughts"),
    ("generationConfig", "thinkingConfig", "include_thoughts"),
)
_OFF = ("none", "disabled", False)
_REASONS_ONLY_IF_ASKED = re.compile(r"gpt-[34]|claude-(3|[a-z]+-4)|gemini-|nova-")


def tool_names(view: View) -> list[str]:
    """Returns the names of the caller's own tools that the model may call."""
    if any(choice.forbids for choice in view.choices):
        return []
    own = (tool.name for tool in view.tools if tool.name and (tool.schema_key or view.api.writer.takes_free_text(tool)))
    return [name for choice in view.choices for _, name in choice.names] or list(own)


def must_call(view: View) -> bool:
    return any(choice.forces for choice in view.choices)


def parallel_calls(view: View) -> bool:
    """A forced function is called exactly once, and the legacy `functions` have room for only one call."""
    return not (
        view.body.get("parallel_tool_calls") is False
        or as_object(view.body.get("tool_choice")).get("disable_parallel_tool_use") is True
        or (view.body.get("functions") and not view.body.get("tools"))
        or any(choice.forces and len(choice.names) == 1 for choice in view.choices)
    )


def wants_json(view: View) -> bool:
    formats = (view.body.get("response_format"), value_at(view.body, ("text", "format")))
    return any(output_schemas(view)) or any(as_object(wanted).get("type") == "json_object" for wanted in formats)


def reasoning(view: View, provider: Provider) -> bool:
    """A model that we do not know may reason unasked. So may the generic profile's, on any API."""
    habit = view.api.writer.reasoning_habit
    if habit and provider.name != GENERIC and not provider.replies.get(habit):
        return False
    if asked := [value for path in _REASONING_OPTIONS if (value := value_at(view.body, path)) is not None]:
        return not any(value in _OFF for value in asked)
    return not must_call(view) and not _REASONS_ONLY_IF_ASKED.search(view.model)
