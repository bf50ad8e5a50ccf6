"""What `rescue` remembers of each conversation's refusals, so that its later turns pay no refused call.

It holds digests and no text, in the worker's own memory. Forgetting costs one refused call.
"""

import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence

from turngate.engine.repair import Lesson
from turngate.rules import RULES

KEEP_SECONDS = 24 * 3600  # Since the conversation's last turn.
MAX_DIGESTS = 200_000
_DIGESTS_FOR_A_LESSON = 10  # What a lesson weighs beyond its own digests.
_MAX_LESSONS = 64  # Of one conversation.


def scope_of(upstream: str, credential: bytes) -> bytes:
    return hashlib.sha256(b"%b\n%b" % (upstream.encode(), credential)).digest()


def _weight(lessons: Sequence[Lesson]) -> int:
    return sum(_DIGESTS_FOR_A_LESSON + len(lesson.marks or ()) for lesson in lessons)


class Lessons:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._scopes: dict[bytes, dict[bytes, Sequence[Lesson]]] = {}
        self._last_used: OrderedDict[tuple[bytes, bytes], float] = OrderedDict()
        self._weight = 0

    def of(self, scope: bytes) -> Mapping[bytes, Sequence[Lesson]]:
        """By conversation."""
        self._trim()
        return self._scopes.get(scope, {})

    def learn(self, scope: bytes, conversation: bytes, lessons: Sequence[Lesson]) -> None:
        lasting = [lesson for lesson in dict.fromkeys(lessons) if not RULES[lesson.rule].once][-_MAX_LESSONS:]
        if lasting:
            known = self._scopes.setdefault(scope, {})
            self._weight += _weight(lasting) - _weight(known.get(conversation, ()))
            known[conversation] = lasting
            self.recall(scope, conversation)
            self._trim()

    def recall(self, scope: bytes, conversation: bytes | None) -> Sequence[Lesson]:
        """A conversation's lessons, which then stay for another while."""
        lessons = self._scopes.get(scope, {}).get(conversation or b"", ())
        if conversation and lessons:
            self._last_used[scope, conversation] = self._clock()
            self._last_used.move_to_end((scope, conversation))
        return lessons

    def _trim(self) -> None:
        while self._last_used:
            (scope, conversation), used = next(iter(self._last_used.items()))
            if self._weight <= MAX_DIGESTS and self._clock() - used < KEEP_SECONDS:
                return
            del self._last_used[scope, conversation]
            self._weight -= _weight(self._scopes[scope].pop(conversation))
            if not self._scopes[scope]:
                del self._scopes[scope]
