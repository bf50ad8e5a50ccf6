"""What to try after a refusal of the request's content. `STRATEGIES` is the whole policy, in its order."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from turngate.engine.check import Reading
from turngate.engine.rescue.conversation import Changes
from turngate.engine.rescue.evidence import Inquiry, Suspect
from turngate.engine.rescue.following import Taught, Teaching, is_usable
from turngate.engine.rescue.lessons import Lesson
from turngate.engine.rescue.memory import Remembered
from turngate.model.findings import Fault, Finding
from turngate.model.provider_error import ProviderError
from turngate.model.request.options import snake_case
from turngate.model.rule import Topic, Way
from turngate.rules.plain import plain_schemas
from turngate.rules.provider.error_places import tool_refused

_ABOUT_THE_TRANSCRIPT = (Topic.CALLS, Topic.ENTRIES, Topic.ENDING, Topic.CONTENT)


class Proposal(NamedTuple):
    """These lessons are added to those that the refused request had followed, or with `afresh` take their place."""

    lessons: Sequence[Lesson]
    finding: Finding | None = None  # The fault that the error confirms.
    afresh: bool = False


@dataclass
class Refusal:
    """One refused request, and all that is known about it."""

    taught: Taught
    sent: Reading
    error: ProviderError
    is_last_try: bool = True  # It has to mend all that it can, since no other try will follow.
    changes: Changes | None = None
    remembered: Sequence[Remembered] = ()

    @functools.cached_property
    def inquiry(self) -> Inquiry:
        return Inquiry(self.taught.mender.checker, self.sent, self.error)

    def is_new(self, fault: Fault) -> bool:
        """Tell whether the conversation's last accepted request was without this."""
        return self.changes is None or not self.changes.held(self.sent.view, fault)


def remembered(refusal: Refusal) -> Iterator[Proposal]:
    """Another worker may have met this refusal, or a loss that was found blind may be needed again."""
    firm = [one.lesson for one in refusal.remembered if one.firm]
    superseded = {(one.rule, one.source) for one in firm}
    every = [
        one.lesson for one in refusal.remembered if one.firm or (one.lesson.rule, one.lesson.source) not in superseded
    ]
    yield from (Proposal(lessons, afresh=True) for lessons in (firm, every) if lessons)


def _from_evidence(find: Callable[[Inquiry], Iterable[list[Suspect]]]) -> Callable[[Refusal], Iterator[Proposal]]:
    def strategy(refusal: Refusal) -> Iterator[Proposal]:
        for suspects in filter(None, find(refusal.inquiry)):
            finding = suspects[0].finding(refusal.sent.view.key)
            if not refusal.is_last_try:
                yield from (Proposal(lessons, finding) for lessons in _gentler(refusal, suspects))
            yield Proposal([lesson for one in suspects for lesson in _lessons(refusal, one)], finding)

    return strategy


def _gentler(refusal: Refusal, suspects: Sequence[Suspect]) -> Iterator[list[Lesson]]:
    """While there are tries to spare, less is given up first."""
    first, view = suspects[0], refusal.sent.view
    if first.active.rule is tool_refused:  # A tool with a plainer schema is better than none.
        teaching = refusal.taught.teaching(_lesson_of(plain_schemas.id, plain_schemas.ways[0])._replace(blind=False))
        blamed = {fault.path for fault in first.faults}
        part = teaching.parts[-1]
        faults = [one for one in part.active.faults(view, refusal.sent.context) if blamed & {one.path, one.path[:-1]}]
        yield [teaching.lesson._replace(marks=teaching.marks(view, part, faults))] if faults else []
    elif first.active.rule.topic != Topic.REFUSAL and not first.named:
        yield [lesson for one in suspects for lesson in _lessons(refusal, one) if not lesson.lossy]
    elif first.active.rule.blames and (new := list(filter(refusal.is_new, first.faults))):
        yield _lessons(refusal, first._replace(faults=new))


def _lessons(refusal: Refusal, suspect: Suspect) -> list[Lesson]:
    """A rule's safe fixes and its lossy ones are separate lessons, because the first kind is remembered more widely."""
    rule, may_lose = suspect.active.rule, refusal.taught.mender.options.lossy
    lesson = Lesson(rule.id, suspect.active.source, named=suspect.named, limit=suspect.limit, spreads=True)
    lesson = lesson._replace(conditional=_speaks_of_another_field(refusal, suspect))
    loses = may_lose and any(fix.lossy for fix in rule.fixes)
    if rule.blames is None:
        return [lesson, lesson._replace(lossy=True)] if loses else [lesson]
    teaching = refusal.taught.teaching(lesson._replace(lossy=loses))
    marks = teaching.marks(refusal.sent.view, teaching.parts[0], suspect.faults)
    return [teaching.lesson._replace(marks=marks, call_id=suspect.faults[0].detail if rule.once else None)]


def _speaks_of_another_field(refusal: Refusal, suspect: Suspect) -> bool:
    """Tell whether the error is like "temperature must be 1 when thinking is enabled"."""
    view, blamed = refusal.sent.view, {key for fault in suspect.faults for key in fault.path[:1]}
    others = (key for key, value in view.body.items() if value and key not in ("model", view.key, *blamed))
    return any(refusal.error.says(key, snake_case(key)) for key in others if len(key) > 1)


def _lesson_of(rule_id: str, way: Way) -> Lesson:
    return Lesson(rule_id, way.name, lossy=way.lossy, blind=way.lossy, for_model=way.for_model)


class _Step(NamedTuple):
    """One way of a plain step that would change the refused request."""

    teaching: Teaching
    way: Way
    faults: list[tuple[int, Fault]]  # Each with the index of the part that found it.


def _steps(refusal: Refusal) -> Iterator[_Step]:
    mender = refusal.taught.mender
    for rule in mender.checker.rule_set.values():
        for way in rule.ways:
            if is_usable(lesson := _lesson_of(rule.id, way), mender.checker):
                teaching = refusal.taught.teaching(lesson)
                faults = [(at, one) for at, part in enumerate(teaching.parts) for one in mender.faults(part.active)]
                if faults:
                    yield _Step(teaching, way, faults)


def _is_likely(refusal: Refusal, step: _Step) -> bool:
    """A step is unlikely to help if the provider has taken all that it rewrites, or speaks of something else."""
    fields, rules = {place[0] for place in refusal.error.places}, refusal.taught.mender.checker.rule_set
    if any(rules[one].topic in _ABOUT_THE_TRANSCRIPT for one in refusal.error.rules[:1] if one in rules):
        fields.add(refusal.sent.view.key)
    return any(refusal.is_new(one) and (not fields or not fields.isdisjoint(one.path[:1])) for _, one in step.faults)


def _names_an_option(refusal: Refusal, step: _Step) -> bool:
    """A gateway that translates may refuse an option which it has made from several of ours, so all must go."""
    view = refusal.sent.view
    places = (one.path for _, one in step.faults if one.path[:1] not in ((view.key,), view.api.tools_path[:1]))
    return any(refusal.error.says(snake_case(str(key))) for place in places for key in place[-1:] if len(str(key)) > 4)


def _alone(refusal: Refusal, step: _Step) -> Iterator[list[Lesson]]:
    """A step that gives up media tries first without what is new, and then without the older half."""
    teaching, view = step.teaching, refusal.taught.mender.reading.view
    if step.way.by_halves and len(step.faults) > 1:
        new = [one for one in step.faults if refusal.is_new(one[1])]
        for some in (new, step.faults[: len(step.faults) // 2]):
            if 0 < len(some) < len(step.faults):
                marks = frozenset().union(*(teaching.marks(view, teaching.parts[at], [one]) for at, one in some))
                yield [teaching.lesson._replace(marks=marks)]
    yield [teaching.lesson]


def _together(refusal: Refusal, steps: Sequence[_Step]) -> list[Lesson]:
    """The steps that lose something go first. All the others follow, since one edit can make work for another."""
    ways = ((rule.id, way) for rule in refusal.taught.mender.checker.rule_set.values() for way in rule.ways)
    lossless = [_lesson_of(rule_id, way) for rule_id, way in ways if not (way.lossy or way.rare)]
    return [*(step.teaching.lesson for step in steps if step.way.lossy), *lossless]


def plain_steps(refusal: Refusal) -> Iterator[Proposal]:
    """Try each step alone, the least loss first, and then more and more of them together."""
    steps = list(_steps(refusal))
    usual = [step for step in steps if not step.way.rare]
    if refusal.is_last_try:
        yield Proposal(_together(refusal, usual))
    yield from (Proposal([step.teaching.lesson]) for step in usual if _names_an_option(refusal, step))
    likely = [step for step in usual if _is_likely(refusal, step)]
    worded = [step for step in likely if any(part.id in refusal.error.rules for part in step.teaching.parts)]
    lossless = [step for step in likely if not step.way.lossy]
    yield from (Proposal([step.teaching.lesson]) for step in (*worded, *lossless) if not step.way.lossy)
    if lossless:
        yield Proposal(_together(refusal, []))
    for group in (likely, usual):
        yield from (Proposal(lessons) for step in group for lessons in _alone(refusal, step))
        yield Proposal(_together(refusal, []))
        growing = accumulate([step] for step in group if step.way.lossy)
        yield from (Proposal(_together(refusal, some)) for some in growing)
    rare = [step for step in steps if step.way.rare]
    if refusal.is_last_try:  # A limit that is too high is likelier than any of the rare spellings that are left.
        rare.sort(key=lambda step: not step.way.lossy)
    yield from (Proposal([step.teaching.lesson]) for step in rare)


class Strategy(NamedTuple):
    name: str
    propose: Callable[[Refusal], Iterable[Proposal]]
    blind: bool = False  # It has no evidence, so only a provider can judge it, and it draws on the retry budget.


STRATEGIES = (
    Strategy("remembered", remembered),
    Strategy("numbers", _from_evidence(Inquiry.by_numbers)),
    Strategy("words", _from_evidence(Inquiry.by_words)),
    Strategy("place", _from_evidence(Inquiry.by_place)),
    Strategy("warnings", _from_evidence(Inquiry.by_warnings)),
    Strategy("plain", plain_steps, blind=True),
)
