"""The registry. A rule joins it by standing in one of these modules, in the order in which they are listed."""

from collections.abc import Mapping
from types import MappingProxyType

from turngate.core.rules import (
    anthropic_content,
    anthropic_tools,
    chat_calls,
    chat_messages,
    contract_body,
    contract_transcript,
    parameters,
    responses_items,
    schemas,
    tools,
)
from turngate.core.rules.registry import Rule

_MODULES = (
    contract_body,
    contract_transcript,
    tools,
    chat_calls,
    chat_messages,
    responses_items,
    anthropic_content,
    anthropic_tools,
    schemas,
    parameters,
)
RULES: Mapping[str, Rule] = MappingProxyType(
    {value.id: value for module in _MODULES for value in vars(module).values() if isinstance(value, Rule)}
)
