"""The search for moves that lead to a broken request, and the shrinking of what it finds.

The search does not run the test. It yields the moves for each run and is sent the outcome, so pytest and a test runner
in another language can both drive it.
"""

import json
from collections.abc import Generator, Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

from turngate.mock.moves import ORDINARY, Move, endless
from turngate.mock.script import Reply

_MOVES_IN_A_RUN = 64  # Ordinary replies follow them, so every tool loop ends.
_MAX_SHRINKING_RUNS = 100


class Broken(NamedTuple):
    """The first broken request of an explored run, and what led to it."""

    description: str
    moves: list[Move]
    replies: list[Reply]

    def as_json(self) -> str:
        return "[\n" + ",\n".join(f"  {json.dumps(reply.entry())}" for reply in self.replies) + "\n]"

    def as_python(self) -> str:
        return "".join(("strict_provider.script(\n", *(f"    {reply.entry()!r},\n" for reply in self.replies), ")"))


Search: TypeAlias = Generator[list[Move], Broken | None, Broken | None]


def search(runs: int) -> Search:
    """Returns the simplest broken run that it finds, or None."""
    for seed in range(runs):
        if broken := (yield list(islice(endless(seed), _MOVES_IN_A_RUN))):
            return (yield from _shrink(broken))
    return None


def _shrink(best: Broken) -> Search:
    tried = {_trimmed(best.moves)}
    while len(tried) <= _MAX_SHRINKING_RUNS:
        moves = next((moves for moves in map(_trimmed, _simpler(best.moves)) if moves not in tried), None)
        if moves is None:
            break
        tried.add(moves)
        best = (yield list(moves)) or best
    return best


def _trimmed(moves: list[Move]) -> tuple[Move, ...]:
    """Ordinary moves at the end change nothing, since ordinary replies follow anyway."""
    return tuple(moves[: max((at + 1 for at, move in enumerate(moves) if move != ORDINARY), default=0)])


def _simpler(moves: list[Move]) -> Iterator[list[Move]]:
    """Yields the boldest simplifications first: fewer moves, then plainer ones."""
    size = len(moves)
    while size:
        yield from (moves[:at] + moves[at + size :] for at in range(0, len(moves), size))
        size = size // 2 if size != 3 else 2
    yield [Move(move.calls, status=move.status, cut=move.cut, dropped=move.dropped, empty=move.empty) for move in moves]
    for at, move in enumerate(moves):
        defaults = (move._replace(**{name: value}) for name, value in ORDINARY._asdict().items())
        fewer = (move._replace(calls=calls) for calls in range(1, move.calls or 0))
        yield from ([*moves[:at], plainer, *moves[at + 1 :]] for plainer in (ORDINARY, *defaults, *fewer))
