"""What a rule is: its id, check, fixes, explanation, remedy and examples, all in one place.

Where it applies, and with which limits, is the providers' data. Those limits reach the check as keyword arguments.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from types import ModuleType
from typing import Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict, Unpack

from turngate.model.edits.draft import Draft
from turngate.model.findings import Api, Fault, History, Json, Level, Path
from turngate.model.json.decoding import Document
from turngate.model.provider_error import ProviderError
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
    PLUGIN = 9  # The operator's own rules.
    REFUSAL = 10  # Only the provider's refusal shows these. The check lists suspects, and the refusal picks among them.
    PLAIN = 11  # A plain step: it finds no fault, and rewrites a refused request in a form that more servers take.
    REPLY = 12  # About what the model answered.


# A rule that needs "tools" may read nothing but `view.tools`: it is not run again on tools that have passed.
Need: TypeAlias = Literal["tools", "calls or results", "structured content", "a pairing fault"]
# When a rejection holds in `observe` mode too. "guarded": under a policy or a `history` other than direct.
Binding: TypeAlias = Literal["always", "guarded", "history"]
Check: TypeAlias = Callable[..., Iterable[Fault]]  # (view, context, **the provider's limits)
Judge: TypeAlias = Callable[[Asked, Output], Iterable[Fault]]
Change: TypeAlias = tuple[Path, str]  # Where an edit was made, and what it was.
FixAll: TypeAlias = Callable[[Draft, Context, Sequence[Fault]], Iterable[Change]]
Blame: TypeAlias = Callable[[View, ProviderError, Sequence[Fault]], Iterable[Fault]]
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
    def apply(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
        for fault in faults:
            if done := mend(draft, fault):
                yield fault.path, done

    return apply


class Count(NamedTuple):
    """What the `limit` of a rule's check bounds, so that rescue can take the limit from an error's own numbers."""

    nouns: tuple[str, ...]  # An error about this limit has one of these words.
    of: Callable[[View], int]
    least: int = 1  # A smaller number in the error is not the limit.
    may_halve: bool = False  # If the error gives no number, half as many are tried.


class Rewrite(NamedTuple):
    """One part of a plain step. Its check finds what is not plain, and its remedy is advice for the client's author."""

    id: str
    remedy: str
    check: Check
    fixes: Sequence[Fix]


class Borrowed(NamedTuple):
    """A rule, by its id, that serves as a part of a plain step with these limits."""

    id: str
    limits: Mapping[str, Any] = {}


Rewrites: TypeAlias = Mapping[str, Sequence[Rewrite | Borrowed]]  # An API's own, by the name of their way.


class Way(NamedTuple):
    """One request that a plain step can send. Each API adds rewrites of its own, which run first, under `name`."""

    name: str
    rewrites: Sequence[Rewrite | Borrowed] = ()
    lossy: bool = False
    rare: bool = False  # Few servers need it and others refuse it, so it is tried alone, after all else.
    by_halves: bool = False  # It gives up some of what it finds before it gives up all.
    for_model: bool = False  # What it loses is not tied to one conversation.


def rewrite(remedy: str, *fixes: Fix) -> Callable[[Check], Rewrite]:
    return lambda check: Rewrite(check.__name__, remedy, check, fixes)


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
    blames: Blame | None = None  # Picks among the suspects. Without it, a refusal in those words blames them all.
    points: bool = False  # It has no words of its own, so `blames` is asked about every error.
    counts: Count | None = None
    fixes: list[Fix] = field(default_factory=list)
    ways: Sequence[Way] = ()  # A plain step has these in place of a check and fixes.
    needs: Need | None = None  # Without this it can find nothing, and is not run.
    echo: bool = False  # A contract fault sets it off too, so it keeps quiet where one was found.
    ending: bool = False  # It is about how a request ends, which says nothing of a stored conversation.
    doubted: Literal["near", "anywhere"] | None = None  # Where an entry of an unknown kind makes it only warn.
    # A gateway may pass a fault on to a provider of another API. If the rule reads and edits a request only through
    # its API's interface, an error's words may confirm it also on an API for which no provider lists it.
    on_any_api: bool = False
    binding: Binding | None = None
    once: bool = False  # Its fix answers the call that `blames` puts in `detail`, and is not repeated on later turns.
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
    counts: NotRequired[Count]
    points: NotRequired[bool]
    blames: NotRequired[Blame]
    needs: NotRequired[Need]
    echo: NotRequired[bool]
    ending: NotRequired[bool]
    doubted: NotRequired[Literal["near", "anywhere"]]
    on_any_api: NotRequired[bool]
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
