"""The registry in words, for `turngate rules`, `turngate explain` and the manual's rule reference."""

from turngate.core.decoding import encode
from turngate.core.findings import Json
from turngate.core.rules.registry import Example, Rule

_MAX_ENTRIES = 6
_MAX_LINE = 220


def scope(rule: Rule) -> str:
    """Where a rule applies: "rejects on chat (openai, azure); warns on chat (vllm)"."""
    parts = []
    for verb, table in (("rejects", rule.reject), ("warns", rule.warn)):
        places = [api if names == "*" else f"{api} ({', '.join(names.split())})" for api, names in table.items()]
        if places:
            parts.append(f"{verb} on {', '.join(places)}" + (", on every profile" if "*" in table.values() else ""))
    return "; ".join(parts)


def conditions(rule: Rule, example: Example) -> str:
    said = [example.api, f"profile {rule.profile_for(example)}"]
    if example.history != "direct":
        said.append(f"history {example.history}")
    if example.policy is not None:
        said.append(
            f"policy: models {', '.join(example.policy.models or ())}; {example.policy.max_output_tokens} tokens"
        )
    return ", ".join(said)


def shown(example: Example) -> str:
    """The body with one message or tool to a line. A very long list is cut short."""
    return example.body.decode() if isinstance(example.body, bytes) else _object(example.body)


def _object(body: Json) -> str:
    fields = []
    for key, value in body.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            entries = list(map(_line, value))
            if len(entries) > _MAX_ENTRIES:
                entries[2:] = [f"... {len(entries) - 2} more"]
            fields.append(f'  "{key}": [\n    ' + ",\n    ".join(entries) + "\n  ]")
        else:
            fields.append(f'  "{key}": {_line(value)}')
    return "{\n" + ",\n".join(fields) + "\n}"


def _line(value: object) -> str:
    text = encode(value).decode()
    return text if len(text) <= 2 * _MAX_LINE else text[:_MAX_LINE] + " ..."
