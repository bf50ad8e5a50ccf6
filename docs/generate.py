"""Writes the parts of the manual that come from the code. `scripts/docs` runs it, and a test sees that it was run."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from turngate.model.provider_error import Kind, plain
from turngate.model.rule import Rule, Topic
from turngate.providers import errors
from turngate.providers.errors.wordings import Wording
from turngate.rules import reference, shipped
from turngate.settings import MIB, TABLES, Settings

_RULE_TITLES = {
    Topic.BODY: "Contract rules",
    Topic.CONTRACT: "Contract rules",
    Topic.PLAIN: "Plain steps",
    Topic.REPLY: "Reply rules",
    Topic.REFUSAL: "Rules detected from the provider's error",
}
_KINDS: dict[Kind, tuple[str, str]] = {
    "policy": ("A content filter or a usage policy", "Change what you ask."),
    "key": ("The key, its permissions or the region (401, 403)", "Check the key and the account."),
    "quota": ("A rate limit, a quota or the balance (402, 429)", "Wait, or raise the limit."),
    "too_large": ("A request too large for the model or the server (413)", "Shorten or compact the conversation."),
    "not_found": ("An unknown model or route (404)", "Check the model's name and the base URL."),
    "slip": ("The model's own mistake, such as a malformed call", "Send the request again."),
    "outage": ("An outage (408, 5xx)", "Send the request again later."),
}
_MAX_MESSAGE = 160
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
    for name, provider in shipped().providers.items():
        hosts = ", ".join(f"`{pattern}`" for pattern in provider.hosts)
        yield f"| `{name}` | {hosts or ('Any other host' if name == 'generic' else 'None: set `profile`')} |"


def _rules() -> Iterator[str]:
    title = None
    for rule in shipped().rules.values():
        if (own := _RULE_TITLES.get(rule.topic, "Provider rules")) != title:
            yield f"## {(title := own)}\n"
        scope = reference.scope(rule, shipped())
        yield f"### {rule.id}\n\n{scope[0].upper()}{scope[1:]}.\n\n{rule.explanation}\n"
        yield from (f"{line}\n" for line in (f"Remedy: {rule.remedy}", *reference.fixes(rule)))


def _quoted(words: str, source: str) -> str:
    """Return a provider's words as code in a table's cell, with the place where they were seen."""
    words = words.replace("|", r"\|")
    code = f"`` {words} ``" if "`" in words else f"`{words}`"
    if source.startswith("https://"):
        return f"[{code}]({source})"
    return f"{code} ({source})" if source else code


def _message(entry: Wording) -> str:
    """Return the start of the entry's real message. If that lacks the known words, return those words instead."""
    start = textwrap.shorten(entry.message, _MAX_MESSAGE, placeholder=" ...", break_on_hyphens=False)
    return start if errors.Wordings((entry,)).of_rules_in(plain(start)) else entry.match


def _fixed_by(rule: Rule) -> str:
    mode = "`repair`" if any(not fix.lossy for fix in rule.fixes) else "`rescue`" if rule.fixes else "no automatic fix"
    return f"[{rule.id}](rule-reference.md#{rule.id}): {mode}"


def _errors() -> Iterator[str]:
    entries = errors.shipped().entries
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for entry in sorted((entry for entry in entries if entry.rules), key=lambda entry: not entry.source):
        rows.setdefault(entry.rules, {}).setdefault(_message(entry), entry.source)
    yield "## Errors about the request\n\n| The provider says | Rule, and the mode that fixes it |\n|---|---|"
    for ids in sorted(rows, key=lambda ids: list(shipped().rules).index(ids[0])):
        messages = "<br>".join(_quoted(*one) for one in rows[ids].items())
        yield f"| {messages} | {'<br>'.join(_fixed_by(shipped().rules[one]) for one in ids)} |"

    yield "\n## Errors that no edit helps\n\n| Cause | What to do | The error has words such as |\n|---|---|---|"
    for kind, (cause, advice) in _KINDS.items():
        words = (_quoted(one.match, one.source) for one in entries if one.kind == kind and one.match and one.source)
        yield f"| {cause} | {advice} | {', '.join(words)} |"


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
