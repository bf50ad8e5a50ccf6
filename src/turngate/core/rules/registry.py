"""What a rule is: its id, check, explanation, remedy, examples, profiles and evidence, all in one place."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turngate.core.findings import APIS, Api, Fault, History, Json, Level, Path
from turngate.core.pairing import Pairing
from turngate.core.policy import Policy
from turngate.core.view import View

EVERYWHERE: Mapping[Api, str] = dict.fromkeys(APIS, "*")


@dataclass(slots=True)
class Context:
    """What a check may know beyond the view."""

    profile: str
    history: History
    policy: Policy | None
    reserved: frozenset[str]
    pairing: Pairing
    repeated_keys: tuple[Path, ...]
    deployment: str | None  # Azure names the model in the path.
    beta: str  # The anthropic-beta header.


Check = Callable[[View, Context], Iterable[Fault]]
Need = Literal["tools", "calls or results", "structured content", "a pairing fault"]


def lacking(view: View, pairing: Pairing) -> tuple[Need | None, ...]:
    """What a request does not have, so that the rules which need it can be left out."""
    return (
        None if view.tools else "tools",
        None if view.steps or view.unpaired else "calls or results",
        None if view.structured else "structured content",
        None if pairing.has_faults else "a pairing fault",
    )


class Example(NamedTuple):
    body: Json | bytes
    api: Api = "chat"
    profile: str | None = None  # By default the first that the rule applies to.
    history: History = "direct"
    policy: Policy | None = None


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    check: Check | None = None  # None where the finding is made outside the pass over a view.
    explanation: str
    remedy: str
    bad: Example
    good: Example
    evidence: str
    reject: Mapping[Api, str] = field(default_factory=dict)  # For each API, profile names, or * for all.
    warn: Mapping[Api, str] = field(default_factory=dict)
    # "body" rules run even on a request that cannot be read whole, and rank first.
    stage: Literal["body", "contract", "provider"] = "provider"
    echo: bool = False  # A contract fault sets it off too, so it keeps quiet where one was found.
    needs: Need | None = None  # Without this it can find nothing, and is not run.
    ending: bool = False  # It is about how a request ends, which says nothing of a stored conversation.
    doubted: Literal["near", "anywhere"] | None = None  # Where an entry of an unknown kind makes it only warn.

    @property
    def apis(self) -> list[Api]:
        return [api for api in APIS if api in self.reject or api in self.warn]

    def level(self, api: Api, profile: str) -> Level:
        if profile in self.warn.get(api, "").split() or self.warn.get(api) == "*":
            return "warn"
        if profile in self.reject.get(api, "").split() or self.reject.get(api) == "*":
            return "reject"
        return "off"

    def profile_for(self, example: Example) -> str:
        first = (self.reject.get(example.api) or self.warn[example.api]).split()[0]
        return example.profile or ("generic" if first == "*" else first)


def rule(
    *,
    explanation: str,
    remedy: str,
    bad: Example,
    good: Example,
    evidence: str,
    reject: Mapping[Api, str] | None = None,
    warn: Mapping[Api, str] | None = None,
    stage: Literal["body", "contract", "provider"] = "provider",
    echo: bool = False,
    needs: Need | None = None,
    ending: bool = False,
    doubted: Literal["near", "anywhere"] | None = None,
) -> Callable[[Check], Rule]:
    """Make a rule of a check. The function's name is the rule's id, which is public and never changes."""

    def make(check: Check) -> Rule:
        return Rule(
            id=check.__name__,
            check=check,
            explanation=explanation,
            remedy=remedy,
            bad=bad,
            good=good,
            evidence=evidence,
            reject=reject or {},
            warn=warn or {},
            stage=stage,
            echo=echo,
            needs=needs,
            ending=ending,
            doubted=doubted,
        )

    return make
