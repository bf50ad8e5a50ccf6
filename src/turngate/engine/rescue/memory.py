"""What `rescue` remembers for each upstream and credential, so that later requests pay no refused call.

It holds digests and no text. Forgetting something costs one refused call.
"""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from turngate.engine.rescue.budget import RetryBudgets
from turngate.engine.rescue.conversation import Changes, Conversation, Outline, changes_since
from turngate.engine.rescue.lessons import Lesson, digest
from turngate.engine.trim.kept import KeptCut
from turngate.model.request.view import View

MAX_AGE = 24 * 3600 * 1000  # In milliseconds since a lesson was learnt. Using it does not renew it.
MAX_DIGESTS = 200_000
_MAX_LESSONS = 64  # Under one key.
_MAX_CUTS = 8  # Under one key, which conversations that open alike share.
_DIGESTS_FOR_AN_ENTRY = 10  # What a page or a lesson weighs beyond its marks.
_PAGES_FOR_ANOTHER_PROCESS = 1000

Row = tuple[bytes, bytes, int, str]  # For the store: a key, the lesson's id, when it expires, and the lesson as text.


def scope_of(upstream: str, credential: bytes) -> bytes:
    return hashlib.sha256(b"%b\n%b" % (upstream.encode(), credential)).digest()


class Remembered(NamedTuple):
    lesson: Lesson
    learnt: int
    firm: bool  # A loss that was found blind is not firm until it has been needed twice.

    @property
    def id(self) -> bytes:
        return id_of(self.lesson)


def id_of(lesson: Lesson) -> bytes:
    return digest([lesson.rule, lesson.source, lesson.lossy, lesson.limit, sorted(map(bytes.hex, lesson.marks or ()))])


class Page(NamedTuple):
    """What is known under one key, which stands for a model or for the opening of a conversation."""

    lessons: tuple[Remembered, ...] = ()
    accepted: Outline | None = None  # The last request that the provider took.
    followed: frozenset[Lesson] = frozenset()  # The lessons that this request had followed.
    cuts: tuple[KeptCut, ...] = ()

    @property
    def weight(self) -> int:
        marks = sum(len(one.lesson.marks or ()) for one in self.lessons)
        return _DIGESTS_FOR_AN_ENTRY * (1 + len(self.lessons) + len(self.cuts)) + marks


class Recall(NamedTuple):
    """The memory of one upstream and credential, for reading."""

    scope: bytes = b""
    now: int = 0
    pages: Mapping[bytes, Page] = {}

    def portable(self) -> "Recall":
        """Copy the newest pages, for a process that cannot see the memory."""
        newest = islice(reversed(list(self.pages.items())), _PAGES_FOR_ANOTHER_PROCESS)
        return self._replace(pages=dict(newest))

    def lessons(self, conversation: Conversation) -> list[Remembered]:
        """List those of the conversation and of its model, in the order in which they were learnt."""
        pages = filter(None, map(self.pages.get, (conversation.model_key, *conversation.keys)))
        found = (one for page in pages for one in page.lessons if self.now - one.learnt < MAX_AGE)
        return sorted(found, key=lambda one: one.learnt)

    def cuts(self, conversation: Conversation) -> list[KeptCut]:
        """List the latest first."""
        found = (one for page in filter(None, map(self.pages.get, conversation.keys)) for one in page.cuts)
        return sorted((one for one in found if self.now - one.learnt < MAX_AGE), key=lambda one: -one.learnt)

    def last_accepted(self, conversation: Conversation, view: View) -> tuple[Changes | None, frozenset[Lesson]]:
        """Return what has changed since, and the lessons that the accepted request had followed."""
        for page in filter(None, map(self.pages.get, reversed(conversation.keys))):
            if page.accepted and (changes := changes_since(page.accepted, view, conversation.outline)):
                return changes, page.followed
        return None, frozenset()


class Memory:
    """`clock` gives the seconds since the epoch, on which replicas agree."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._scopes: dict[bytes, dict[bytes, Page]] = {}
        self._last_written: OrderedDict[bytes, tuple[bytes, int]] = OrderedDict()  # The scope and the time, by key.
        self._weight = 0
        self.budgets = RetryBudgets(clock)

    def recall(self, scope: bytes) -> Recall:
        return Recall(scope, int(self._clock() * 1000), self._scopes.get(scope, {}))

    def accept(self, scope: bytes, conversation: Conversation, lessons: Sequence[Lesson]) -> None:
        """Note that the provider took a request which followed these lessons."""
        key = conversation.keys[-1]
        page = self._page(scope, key)._replace(accepted=conversation.outline, followed=frozenset(lessons))
        self._write(self.recall(scope), key, page)

    def learn(self, scope: bytes, conversation: Conversation, lessons: Sequence[Lesson]) -> list[Row]:
        """Keep the lessons of a rescue that worked. Return them for the store."""
        recall, rows = self.recall(scope), []
        known = {one.id: one for one in recall.lessons(conversation)}
        firm = {id_ for id_, one in known.items() if one.firm}
        new = [lesson for lesson in lessons if lesson.call_id is None and id_of(lesson) not in firm]
        met_here = {_step(one.lesson) for one in known.values() if not one.lesson.for_model}
        for position, lesson in enumerate(new):
            if lesson.lossy and not lesson.named and len(set(map(_step, new))) > 1:
                lesson = lesson._replace(for_model=False)  # Another of the edits may have been the cure.
            same = known.get(id_of(lesson))
            if same is None and lesson.blind and not lesson.for_model and _step(lesson) in met_here:
                # It was needed for new things too, and so will be for more.
                learnt = Remembered(lesson._replace(spreads=True), recall.now + position, firm=True)
            elif same is None:
                learnt = Remembered(lesson, recall.now + position, firm=not lesson.blind)
            else:
                learnt = Remembered(lesson, same.learnt, firm=True)
            key = conversation.model_key if lesson.for_model else conversation.keys[-1]
            self._add(recall, key, [learnt])
            rows.append(_as_row(key, learnt))
        return rows

    def forget(self, scope: bytes, conversation: Conversation, ids: frozenset[bytes]) -> list[Row]:
        """Forget doubtful lessons that a request did without. Return expired rows to replace them in the store."""
        recall = self.recall(scope)
        rows: list[Row] = []
        for key in (conversation.model_key, *conversation.keys) if ids else ():
            page = self._page(scope, key)
            if wrong := [one for one in page.lessons if not one.firm and one.id in ids]:
                self._write(recall, key, page._replace(lessons=tuple(one for one in page.lessons if one not in wrong)))
                rows += (_as_row(key, one._replace(learnt=0)) for one in wrong)
        return rows

    def merge(self, scope: bytes, stored: Mapping[bytes, Iterable[str]]) -> None:
        """Add what other workers have put in the store."""
        for key, texts in stored.items():
            rows = list(texts)  # Each is a lesson or a cut.
            self._add(self.recall(scope), key, list(filter(None, map(_from_text, rows))))
            self._add_cuts(self.recall(scope), key, filter(None, map(KeptCut.from_text, rows)))

    def keep_cut(self, scope: bytes, conversation: Conversation, kept: KeptCut) -> Row:
        """Note a cut that the provider took, or an overflow that was passed on. Return it for the store."""
        recall, key = self.recall(scope), conversation.keys[-1]
        latest = max((one.learnt for one in recall.cuts(conversation)), default=0)  # Another clock may be ahead.
        kept = kept._replace(learnt=kept.learnt or max(recall.now, latest + 1))
        self._add_cuts(recall, key, [kept])
        return key, kept.id, kept.learnt + MAX_AGE, kept.as_text()

    def _add_cuts(self, recall: Recall, key: bytes, new: Iterable[KeptCut]) -> None:
        page = self._page(recall.scope, key)
        merged = {one.id: one for one in sorted((*page.cuts, *new), key=lambda one: one.learnt)}
        cuts = sorted(merged.values(), key=lambda one: one.learnt)[-_MAX_CUTS:]
        self._write(recall, key, page._replace(cuts=tuple(cuts)))

    def _page(self, scope: bytes, key: bytes) -> Page:
        return self._scopes.get(scope, {}).get(key, Page())

    def _add(self, recall: Recall, key: bytes, new: Sequence[Remembered]) -> None:
        page = self._page(recall.scope, key)
        young = (one for one in (*page.lessons, *new) if recall.now - one.learnt < MAX_AGE)
        merged = {one.id: one for one in sorted(young, key=lambda one: one.firm)}
        lessons = sorted(merged.values(), key=lambda one: one.learnt)[-_MAX_LESSONS:]
        self._write(recall, key, page._replace(lessons=tuple(lessons)))

    def _write(self, recall: Recall, key: bytes, page: Page) -> None:
        pages = self._scopes.setdefault(recall.scope, {})
        old = pages.pop(key, None)
        self._weight += page.weight - (old.weight if old else 0)
        pages[key] = page
        self._last_written[key] = recall.scope, recall.now
        self._last_written.move_to_end(key)
        while self._last_written:
            oldest, (scope, written) = next(iter(self._last_written.items()))
            if self._weight <= MAX_DIGESTS and recall.now - written < MAX_AGE:
                break
            del self._last_written[oldest]
            self._weight -= self._scopes[scope].pop(oldest).weight
            if not self._scopes[scope]:
                del self._scopes[scope]


def _step(lesson: Lesson) -> tuple[str, str]:
    return lesson.rule, lesson.source


def _as_row(key: bytes, one: Remembered) -> Row:
    marks = sorted(map(bytes.hex, one.lesson.marks or ()))
    text = json.dumps({**one.lesson._asdict(), "marks": marks, "learnt": one.learnt, "firm": one.firm})
    return key, one.id, one.learnt + MAX_AGE, text


def _from_text(text: str) -> Remembered | None:
    """A row that another release wrote in another form is passed over, which costs one refused call."""
    try:
        fields = json.loads(text)
        learnt, firm, marks = int(fields.pop("learnt")), fields.pop("firm"), fields.pop("marks")
        return Remembered(Lesson(**fields, marks=frozenset(map(bytes.fromhex, marks))), learnt, firm)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
