"""Describes the rules for `turngate rules`, `turngate explain` and the manual's rule reference."""

from turngate.apis import APIS
from turngate.model.findings import Api, Json, Level
from turngate.model.json.decoding import encode
from turngate.model.rule import Example, Rule, Topic
from turngate.providers import GENERIC, Catalogue
from turngate.rules import shipped

_MAX_ENTRIES = 6
_MAX_LINE = 220


def _listed(rule: Rule, catalogue: Catalogue) -> list[tuple[str, Level, Api]]:
    """Returns each profile with its level on each API. A contract rule has one line for all profiles."""
    if rule.is_contract:
        return [(GENERIC, rule.level or api.contract_levels.get(rule.id, "reject"), api.name) for api in APIS.values()]
    return list(catalogue.levels(rule.id))


def scope(rule: Rule, catalogue: Catalogue) -> str:
    """Returns where a rule applies: "rejects on chat (openai, azure); warns on chat (vllm)"."""
    if rule.topic == Topic.PLUGIN:
        return _scope_of_a_plugins(rule, catalogue)
    if rule.topic == Topic.REFUSAL:
        return f"found only from a provider's refusal, on {', '.join(catalogue.apis_of(rule))}"
    if rule.topic == Topic.PLAIN:
        return "a plain step, which only rescue takes, on every API"
    if rule.topic == Topic.REPLY:
        default = "is off by default" if rule.level == "off" else f"{rule.level}s"
        return f"{default}, for replies on every API and profile"
    parts = []
    for level in ("reject", "warn"):
        names = {api: [name for name, *where in _listed(rule, catalogue) if where == [level, api]] for api in APIS}
        places = [api if rule.is_contract else f"{api} ({', '.join(own)})" for api, own in names.items() if own]
        if places:
            parts.append(f"{level}s on {', '.join(places)}" + (", on every profile" if rule.is_contract else ""))
    return "; ".join(parts)


def _scope_of_a_plugins(rule: Rule, catalogue: Catalogue) -> str:
    """Its own severity is the generic profile's, which holds wherever a provider's file does not name the rule."""
    level = next((level for name, level, _ in catalogue.levels(rule.id) if name == GENERIC), None)
    others = ", ".join(name for name, one in catalogue.providers.items() if rule.id in one.rules and name != GENERIC)
    usual = f"{level}s on every API and profile" if level else "is off on every profile"
    return f"{usual}, except as set for {others}" if others else usual


def profile_for(rule: Rule, example: Example) -> str:
    """Returns the example's own profile, or else the first under which the rule rejects, or else warns."""
    fitting = sorted((one for one in _listed(rule, shipped()) if one[2] == example.api), key=lambda one: one[1])
    return example.profile or (fitting[0][0] if fitting else GENERIC)


def fixes(rule: Rule) -> list[str]:
    return [f"{'Lossy' if fix.lossy else 'Safe'} fix: {fix.description}" for fix in rule.fixes]


def conditions(rule: Rule, example: Example) -> str:
    said = [example.api, f"profile {profile_for(rule, example)}"]
    if example.history != "direct":
        said.append(f"history {example.history}")
    if example.policy is not None:
        said.append(
            f"policy: models {', '.join(example.policy.models or ())}; {example.policy.max_output_tokens} tokens"
        )
    return ", ".join(said)


def shown(example: Example) -> str:
    """Returns the body with one message or tool to a line. A very long list is cut short."""
    request = example.body.decode() if isinstance(example.body, bytes) else _object(example.body)
    return request if example.reply is None else f"{request}\nand its reply:\n{_object(example.reply)}"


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
