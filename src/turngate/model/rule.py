"""What a rule is: its id, check, fixes, explanation, remedy and examples, all in one place.

Where it applies, and with which limits, is the providers' data. Those limits reach the check as keyword arguments.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from types import ModuleType
from typing import Literal, NamedTuple, NotRequired, TypeAlias, TypedDict, Unpack

from turngate.model.edits.draft import Draft, OffLimits
from turngate.model.findings import Api, Fault, History, Json, Level, Path
from turngate.model.json.decoding import Document
from turngate.model.refusal import Refusal
from turngate.model.reply.outputs import Asked, Output
from turngate.model.request.pairing import Pairing
from turngate.model.request.policy import Policy
from turngate.model.request.route import Facts
from turngate.model.request.view import View

Unanswered: TypeAlias = Literal["answer", "drop"]


@dataclass(slots=True)
class Context:
    """What a check or a fix may know beyond the view."""

    history: History
    policy: Policy | None
    reserved: frozenset[str]
    pairing: Pairing
    document: Document
    facts: Facts
    unanswered: Unanswered = "answer"


class Topic(IntEnum):
    """What a rule is about. Findings are ranked in this order, and the first two make up the contract."""

    BODY = 0  # These run even on a request that cannot be read whole.
    CONTRACT = 1
    TOOLS = 2
    CALLS = 3
    ENTRIES = 4
    ENDING = 5
    CONTENT = 6
    SCHEMAS = 7
    OPTIONS = 8
    REFUSAL = 9  # Only the provider's refusal shows these. The check lists suspects, and the refusal picks among them.
    REPLY = 10  # About what the model answered.


# A rule that needs "tools" may read nothing but `view.tools`: it is not run again on tools that have passed.
Need: TypeAlias = Literal["tools", "calls or results", "structured content", "a pairing fault"]
# When a rejection holds in `observe` mode too. "guarded": under a policy or a `history` other than direct.
Binding: TypeAlias = Literal["always", "guarded", "history"]
Check: TypeAlias = Callable[..., Iterable[Fault]]  # (view, context, **the provider's limits)
Judge: TypeAlias = Callable[[Asked, Output], Iterable[Fault]]
Change: TypeAlias = tuple[Path, str]  # Where an edit was made, and what it was.
FixAll: TypeAlias = Callable[[Draft, Context, Sequence[Fault]], Iterable[Change]]
Blame: TypeAlias = Callable[[View, Refusal, Sequence[Fault]], Iterable[Fault]]
FixOne: TypeAlias = Callable[[Draft, Fault], str | None]


class Example(NamedTuple):
    body: Json | bytes
    api: Api
    profile: str | None = None  # By default the first that the rule applies to.
    history: History = "direct"
    policy: Policy | None = None
    reply: Json | None = None


class Fix(NamedTuple):
    """A safe fix leaves the model the same meaning. A lossy one hides something that a conversation can do without."""

    description: str
    apply: FixAll
    lossy: bool = False
    order: int = 10  # Fixes run in this order, and else in that of their rules.
    aftermath: bool = False  # Only for a fault that other fixes brought about.


def one_by_one(mend: FixOne) -> FixAll:
    """A fault that stands in a protected place is left, and the others are still mended."""

    def apply(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
        for fault in faults:
            with contextlib.suppress(OffLimits):
                if done := mend(draft, fault):
                    yield fault.path, done

    return apply


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    id: str
    check: Check | None = None  # None where the finding is made outside the pass over a view.
    judge: Judge | None = None  # A reply rule has this in its place.
    level: Level | None = None  # That of a reply rule, which is the same for every provider.
    topic: Topic
    explanation: str
    remedy: str
    bad: Example
    good: Example
    evidence: str
    errors: tuple[str, ...] = ()  # Fragments of what providers say of it, for `Refusal.says`.
    blames: Blame | None = None  # Picks among the suspects. Without it, a refusal in those words blames them all.
    fixes: list[Fix] = field(default_factory=list)
    needs: Need | None = None  # Without this it can find nothing, and is not run.
    echo: bool = False  # A contract fault sets it off too, so it keeps quiet where one was found.
    ending: bool = False  # It is about how a request ends, which says nothing of a stored conversation.
    doubted: Literal["near", "anywhere"] | None = None  # Where an entry of an unknown kind makes it only warn.
    binding: Binding | None = None
    once: bool = False  # Its fix answers one request, and must not be repeated on later turns.
    stops_repair: bool = False  # While it has a fault, any other edit would be a guess.

    @property
    def is_contract(self) -> bool:
        return self.topic <= Topic.CONTRACT

    def fix_all(
        self, description: str, *, lossy: bool = False, order: int = 10, aftermath: bool = False
    ) -> Callable[[FixAll], FixAll]:
        """Add a fix that takes all of the rule's faults at once."""

        def add(apply: FixAll) -> FixAll:
            self.fixes.append(Fix(description, apply, lossy, order, aftermath))
            return apply

        return add

    def fix(
        self, description: str, *, lossy: bool = False, order: int = 10, aftermath: bool = False
    ) -> Callable[[FixOne], FixOne]:
        """Add a fix for one fault at a time. It returns what it did, or None if it left the fault alone."""

        def add(mend: FixOne) -> FixOne:
            self.fixes.append(Fix(description, one_by_one(mend), lossy, order, aftermath))
            return mend

        return add


class _Declaration(TypedDict):
    explanation: str
    remedy: str
    bad: Example
    good: Example
    evidence: str
    fixes: NotRequired[list[Fix]]
    errors: NotRequired[tuple[str, ...]]
    blames: NotRequired[Blame]
    needs: NotRequired[Need]
    echo: NotRequired[bool]
    ending: NotRequired[bool]
    doubted: NotRequired[Literal["near", "anywhere"]]
    binding: NotRequired[Binding]
    once: NotRequired[bool]
    stops_repair: NotRequired[bool]


def rule(topic: Topic, **declaration: Unpack[_Declaration]) -> Callable[[Check], Rule]:
    """Make a rule of a check. The function's name is the rule's id, which is public and never changes."""
    return lambda check: Rule(id=check.__name__, check=check, topic=topic, **declaration)


def reply_rule(level: Level, **declaration: Unpack[_Declaration]) -> Callable[[Judge], Rule]:
    """Likewise for a rule on replies."""
    return lambda judge: Rule(id=judge.__name__, judge=judge, level=level, topic=Topic.REPLY, **declaration)


def rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    """In the order in which they are written."""
    return tuple(value for module in modules for value in vars(module).values() if isinstance(value, Rule))


def lacking(view: View, pairing: Pairing, *, tools_passed: bool) -> tuple[Need | None, ...]:
    """What a request does not have, so that the rules which need it can be left out."""
    return (
        None if view.tools and not tools_passed else "tools",
        None if view.steps or view.unpaired else "calls or results",
        None if view.structured else "structured content",
        None if pairing.has_faults else "a pairing fault",
    )
