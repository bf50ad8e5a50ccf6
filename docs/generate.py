"""Writes the parts of the manual that come from the code. `scripts/docs` runs it, and a test sees that it was run."""

from collections.abc import Iterator
from pathlib import Path

from turngate.model.rule import Topic
from turngate.providers import PROVIDERS, errors
from turngate.rules import RULES, reference
from turngate.settings import MIB, TABLES, Settings

_RULE_TITLES = {
    Topic.BODY: "Contract rules",
    Topic.CONTRACT: "Contract rules",
    Topic.PLAIN: "Plain steps",
    Topic.REPLY: "Reply rules",
    Topic.REFUSAL: "Rules detected from the provider's error",
}
_DOCS = Path(__file__).parent
_START, _END = "<!-- scripts/docs writes from here -->\n", "<!-- to here -->\n"


def _settings() -> Iterator[str]:
    yield "| Setting | Default | Meaning |\n|---|---|---|"
    for name, field in Settings.model_fields.items():
        if name not in TABLES:
            default = "" if field.default in (None, ()) else f"`{str(field.default).lower()}`"
            size = f" ({field.default // MIB} MiB)" if name.endswith("_bytes") else ""
            yield f"| `{name}` | {default}{size} | {field.description} |"


def _profiles() -> Iterator[str]:
    yield "| Profile | Selected for these hosts |\n|---|---|"
    for name, provider in PROVIDERS.items():
        hosts = ", ".join(f"`{pattern}`" for pattern in provider.hosts)
        yield f"| `{name}` | {hosts or ('Any other host' if name == 'generic' else 'None: set `profile`')} |"


def _rules() -> Iterator[str]:
    title = None
    for rule in RULES.values():
        if (own := _RULE_TITLES.get(rule.topic, "Provider rules")) != title:
            yield f"## {(title := own)}\n"
        scope = reference.scope(rule)
        yield f"### {rule.id}\n\n{scope[0].upper()}{scope[1:]}.\n\n{rule.explanation}\n"
        yield from (f"{line}\n" for line in (f"Remedy: {rule.remedy}", *reference.fixes(rule)))


def _errors() -> Iterator[str]:
    yield "| The provider says | Rule | Fixed by |\n|---|---|---|"
    for rule in RULES.values():
        if wordings := errors.shipped().of(rule.id):
            words = "<br>".join(f"`{one.match.replace('|', chr(92) + '|')}`" for one in wordings)
            mode = (
                "`repair`"
                if any(not fix.lossy for fix in rule.fixes)
                else "`rescue`"
                if rule.fixes
                else "No automatic fix"
            )
            yield f"| {words} | [{rule.id}](rule-reference.md#{rule.id}) | {mode} |"


def pages() -> dict[Path, str]:
    """Each page that has a generated part, as it should be."""
    made = {}
    parts = {"settings.md": _settings, "rules.md": _profiles, "rule-reference.md": _rules, "errors.md": _errors}
    for name, part in parts.items():
        before, _, rest = (_DOCS / name).read_text(encoding="utf-8").partition(_START)
        made[_DOCS / name] = before + _START + "\n".join(part()) + "\n" + _END + rest.partition(_END)[2]
    return made


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
