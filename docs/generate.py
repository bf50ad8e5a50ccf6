"""Writes the parts of the manual that come from the code. `scripts/docs` runs it, and a test sees that it was run."""

from collections.abc import Iterator
from pathlib import Path

from turngate.providers import PROVIDERS
from turngate.rules import RULES, reference
from turngate.settings import MIB, TABLES, Settings, choices

_DOCS = Path(__file__).parent
_START, _END = "<!-- scripts/docs writes from here -->\n", "<!-- to here -->\n"


def _settings() -> Iterator[str]:
    yield "| Setting | Default | Meaning |\n|---|---|---|"
    for name, field in Settings.model_fields.items():
        if name not in TABLES:
            default = "" if field.default in (None, ()) else f"`{str(field.default).lower()}`"
            size = f" ({field.default // MIB} MiB)" if name.endswith("_bytes") else ""
            values = ", ".join(f"`{value}`" for value in choices(name))
            yield f"| `{name}` | {default}{size} | {field.description}{values and f' One of {values}.'} |"


def _profiles() -> Iterator[str]:
    yield "| Profile | Chosen for the host |\n|---|---|"
    for name, patterns in PROVIDERS.items():
        hosts = ", ".join(f"`{pattern.removesuffix(':*')}`" for pattern in patterns)
        yield f"| `{name}` | {hosts or ('any other' if name == 'generic' else 'none: set `profile`')} |"


def _rules() -> Iterator[str]:
    for title, is_provider in (("Contract rules", False), ("Provider rules", True)):
        yield f"## {title}\n"
        for rule in RULES.values():
            if (rule.stage == "provider") == is_provider:
                scope = reference.scope(rule)
                yield f"### {rule.id}\n\n{scope[0].upper()}{scope[1:]}.\n\n{rule.explanation}\n"
                yield f"Remedy: {rule.remedy}\n"


def pages() -> dict[Path, str]:
    """Each page that has a generated part, as it should be."""
    made = {}
    for name, part in (("settings.md", _settings), ("rules.md", _profiles), ("rule-reference.md", _rules)):
        before, _, rest = (_DOCS / name).read_text(encoding="utf-8").partition(_START)
        made[_DOCS / name] = before + _START + "\n".join(part()) + "\n" + _END + rest.partition(_END)[2]
    return made


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
