"""Defines a rule, which keeps its id, check, fixes, explanation, remedy and examples in one place.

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
    """Holds what a check or a fix may know beyond the view."""

    history: History
    policy: Policy | None
    reserved: frozenset[str]
    pairing: Pairing
    document: Document
    facts: Facts
    unanswered: Unanswered = "answer"


class Topic(IntEnum):
    """Says what a rule is about. Findings are ranked in this order, and the first two topics make up the contract."""

    BODY = 0  # These run even on a request that cannot be read whole.
    CONTRACT = 1
    TOOLS = 2
    CALLS = 3
    ENTRIES = 4
    ENDING = 5
    CONTENT = 6
    SCHEMAS = 7
    OPTIONS = 8
    PLUGIN = 9  # These are the operator's own rules.
    REFUSAL = 10  # Only the provider's refusal shows these. The check lists suspects, and the refusal picks among them.
    PLAIN = 11  # A plain step finds no fault. It rewrites a refused request in a form that more servers accept.
    REPLY = 12  # These are about the model's reply.


# A rule that needs "tools" may read nothing but `view.tools`: it is not run again on tools that have passed.
Need: TypeAlias = Literal["tools", "calls or results", "structured content", "a pairing fault"]
# This says when a rule rejects in `observe` mode too. "guarded" means under a policy or a non-direct `history`.
Binding: TypeAlias = Literal["always", "guarded", "history"]
Check: TypeAlias = Callable[..., Iterable[Fault]]  # (view, context, **the provider's limits)
Judge: TypeAlias = Callable[[Asked, Output], Iterable[Fault]]
Change: TypeAlias = tuple[Path, str]  # A change is the place of an edit and its description.
FixAll: TypeAlias = Callable[[Draft, Context, Sequence[Fault]], Iterable[Change]]
Blame: TypeAlias = Callable[[View, ProviderError, Sequence[Fault]], Iterable[Fault]]
FixOne: TypeAlias = Callable[[Draft, Fault], str | None]


class Example(NamedTuple):
    body: Json | bytes
    api: Api
    profile: str | None = None  # The default is the first profile that the rule applies to.
    history: History = "direct"
    policy: Policy | None = None
    reply: Json | None = None


class Fix(NamedTuple):
    """A safe fix keeps the request's meaning. A lossy one removes something that the conversation can do without."""

    description: str
    apply: FixAll
    lossy: bool = False
    order: int = 10  # Fixes run in this order. Ties go by the order of their rules.
    aftermath: bool = False  # It applies only to a fault that other fixes caused.


def one_by_one(mend: FixOne) -> FixAll:
    def apply(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
        for fault in faults:
            if done := mend(draft, fault):
                yield fault.path, done

    return apply


class Count(NamedTuple):
    """Says what a rule's `limit` counts, so that rescue can take the limit from the numbers in an error."""

    nouns: tuple[str, ...]  # An error about this limit has one of these words.
    of: Callable[[View], int]
    least: int = 1  # A smaller number in the error is not the limit.
    may_halve: bool = False  # If the error gives no number, half as many are tried.


class Rewrite(NamedTuple):
    """A rewrite is one part of a plain step. Its check finds what is not plain, and its remedy advises the client."""

    id: str
    remedy: str
    check: Check
    fixes: Sequence[Fix]


class Borrowed(NamedTuple):
    """Names a rule that serves, with these limits, as a part of a plain step."""

    id: str
    limits: Mapping[str, Any] = {}


# These are an API's own rewrites, keyed by the name of their way.
Rewrites: TypeAlias = Mapping[str, Sequence[Rewrite | Borrowed]]


class Way(NamedTuple):
    """A way is one request that a plain step can send. An API's own rewrites under `name` run before these."""

    name: str
    rewrites: Sequence[Rewrite | Borrowed] = ()
    lossy: bool = False
    rare: bool = False  # Few servers need it and others refuse it, so it is tried alone, after all else.
    by_halves: bool = False  # It first removes only some of what it finds, and all of it only if that fails.
    for_model: bool = False  # Its lesson is remembered for the model, and not only for one conversation.


def rewrite(remedy: str, *fixes: Fix) -> Callable[[Check], Rewrite]:
    return lambda check: Rewrite(check.__name__, remedy, check, fixes)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    id: str
    check: Check | None = None  # It is None if the finding is made outside the pass over a view.
    judge: Judge | None = None  # A reply rule has this in place of a check.
    level: Level | None = None  # Only a reply rule has this, since its level is the same for every provider.
    topic: Topic
    explanation: str
    remedy: str
    bad: Example
    good: Example
    evidence: str
    # This picks the suspects that an error is about. Without it, an error in the rule's wording blames all.
    blames: Blame | None = None
    points: bool = False  # The rule has no error wording of its own, so `blames` is asked about every error.
    counts: Count | None = None
    fixes: list[Fix] = field(default_factory=list)
    ways: Sequence[Way] = ()  # A plain step has these in place of a check and fixes.
    needs: Need | None = None  # The rule is skipped for a request that lacks this.
    echo: bool = False  # A contract fault triggers this rule too, so it is not reported where one was found.
    ending: bool = False  # The rule is about how a request ends, so it does not apply to a saved conversation.
    # The rule only warns if an entry of an unknown kind is near its fault, or anywhere.
    doubted: Literal["near", "anywhere"] | None = None
    # A gateway may pass a fault on to a provider of another API. If the rule reads and edits a request only through
    # its API's interface, an error's words may confirm it also on an API for which no provider lists it.
    on_any_api: bool = False
    binding: Binding | None = None
    # Its fix answers the call that `blames` puts in `detail`, and is not repeated on later requests.
    once: bool = False
    stops_repair: bool = False  # Nothing is repaired while this rule has a fault, since any edit would be a guess.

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
    """Makes a reply rule of a function. The function's name is the rule's id."""
    return lambda judge: Rule(id=judge.__name__, judge=judge, level=level, topic=Topic.REPLY, **declaration)


def rules_in(*modules: ModuleType) -> tuple[Rule, ...]:
    """Returns the rules of these modules, in the order in which they are written."""
    return tuple(value for module in modules for value in vars(module).values() if isinstance(value, Rule))


def lacking(view: View, pairing: Pairing, *, tools_passed: bool) -> tuple[Need | None, ...]:
    """Returns the needs that a request does not meet, so that the rules which have them can be skipped."""
    return (
        None if view.tools and not tools_passed else "tools",
        None if view.steps or view.unpaired else "calls or results",
        None if view.structured else "structured content",
        None if pairing.has_faults else "a pairing fault",
    )
