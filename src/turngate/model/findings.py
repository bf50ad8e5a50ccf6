"""Defines the values that a check returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from turngate.model.text import inert

Api: TypeAlias = str  # This is the name of a package in `apis`.
History: TypeAlias = Literal["direct", "public", "projected"]
Severity: TypeAlias = Literal["reject", "warn"]
Level: TypeAlias = Literal["reject", "warn", "off"]
Json: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]

HISTORIES: tuple[History, ...] = ("direct", "public", "projected")
LEVELS: tuple[Level, ...] = ("reject", "warn", "off")
MAX_FINDINGS = 50


def show_path(path: Path) -> str:
    """Write ("messages", 2, "content") as messages[2].content."""
    parts = (f"[{part}]" if isinstance(part, int) else f".{inert(part)}" for part in path)
    return inert("".join(parts).removeprefix("."), 240)


class Fault(NamedTuple):
    """Describes what a rule found. The checker adds the rule's id, its severity and its remedy."""

    path: Path
    problem: str
    remedy: str | None = None  # This replaces the rule's own remedy.
    mild: bool = False  # A mild fault only warns, unless the operator has set the rule's severity.
    related: tuple[int, ...] = ()  # These are other places in the transcript that take part.
    subject: str | None = None  # This identifies the fault in a way that does not change as the transcript grows.
    detail: Any = None  # The check passes this to the rule's fix.
    kind: str | None = None  # A lesson about this fault may spread to the rule's other faults of the same kind.


@dataclass(frozen=True, slots=True)
class Finding:
    """Describes one fault: its rule, whether it rejects the request, its place, and how to mend it."""

    rule: str
    severity: Severity
    param: str | None
    message: str
    _places: tuple[int, ...] = field(default=(), repr=False, compare=False)
    _subject: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.rule}{f' at {self.param}' if self.param else ''}: {self.message}"


def finding_json(finding: Finding) -> Json:
    return {"rule": finding.rule, "severity": finding.severity, "param": finding.param, "message": finding.message}


@dataclass(frozen=True, slots=True)
class Report:
    """Holds the findings, up to a cap. Rejections come before warnings, and the root cause comes first."""

    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Tells whether the request may be sent. Warnings do not count against it."""
        return all(finding.severity != "reject" for finding in self.findings)


class RequestRejected(ValueError):
    """The request breaks a rule and was not sent. `report` holds the findings."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "turngate: " + "\n".join(str(finding) for finding in self.report.findings)


class RuleFailed(RuntimeError):
    """A plugin's rule or fix has a bug. The arguments say what it did and where, and hold none of a caller's text."""

    def __str__(self) -> str:
        return f"{self.args[0]} ({self.args[1]})"

    @property
    def for_caller(self) -> str:
        """A caller is not told the paths of the operator's files."""
        return f"{self.args[0]}, so the request was not sent. This is a bug in a plugin."
