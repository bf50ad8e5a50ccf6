"""Chooses the reply to each valid request: a scripted one, an odd one, or the ordinary one."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from turngate.mock.moves import ORDINARY, Asked, Move, reply_for
from turngate.mock.script import Reply
from turngate.mock.search import Broken, Search
from turngate.model.json.decoding import encode


class Director:
    def __init__(self) -> None:
        self.search: Search | None = None  # A client drives this one, through the control routes.
        self.reset()

    def reset(self, moves: Iterable[Move] | None = None) -> None:
        """Forgets the script. With `moves`, it starts an explored run."""
        self.queue: deque[Reply] = deque()
        self.broken: Broken | None = None
        self.explores = moves is not None
        self.was_asked = False
        self._standing: list[Reply] = []  # Scripted errors with `until_gone`, which are never used up.
        self._moves: Iterator[Move] = iter(moves or ())
        self._made: list[Move] = []
        self._given: list[Reply] = []

    def next_reply(self, asked: Asked) -> Reply:
        """In an explored run, odd replies come between the scripted ones."""
        self.was_asked = True
        while self.queue and self.queue[0].until_gone:
            self._standing.append(self.queue.popleft())
        sent = encode(asked.view.body) if self._standing else b""
        refusal = next((one for one in self._standing if encode(one.until_gone)[1:-1] in sent), None)
        move = next(self._moves, ORDINARY)
        if refusal:
            reply = Reply(status=refusal.status or 400, error=refusal.error)
        else:
            reply = self.queue.popleft() if self.queue and move == ORDINARY else reply_for(move, asked)
        if self.explores and self.broken is None:
            self._made.append(move)
            self._given.append(reply)
        return reply

    def note_broken(self, description: str) -> None:
        if self.explores and self.broken is None:
            self.broken = Broken(description, self._made, self._given)


SHARED: ContextVar[Director | None] = ContextVar("director", default=None)
"""`turngate run` sets this, to direct the mock providers that its proxy starts."""
