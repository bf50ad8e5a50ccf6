"""Odd but legal replies, from a seed.

A move says how one reply differs from the ordinary one. It becomes a reply only when the request is known, and leaves
out whatever that request does not allow. So any list of moves is legal, and a list can be shrunk freely.
"""

import itertools
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from turngate.mock import allowed
from turngate.mock.answers import final_text, unscripted, varied_call
from turngate.mock.script import Reply
from turngate.model.request.view import View
from turngate.providers import Provider


class Asked(NamedTuple):
    view: View
    provider: Provider
    streamed: bool


class Move(NamedTuple):
    calls: int | None = None  # How many calls the reply has. None leaves that as in the ordinary reply.
    variant: int = 0  # It selects the tools and their arguments.
    text: bool = False  # Text stands beside the calls.
    reasoning: bool = False
    empty: bool = False
    cut: bool = False
    dropped: bool = False
    status: int | None = None


ORDINARY = Move()


def _calls(random: Random, number: int) -> Move:
    return Move(number, random.randrange(12), text=random.random() < 0.2, reasoning=random.random() < 0.2)


def _errors(random: Random) -> list[Move]:
    """SDKs retry twice by default, so only a third error in a row reaches the agent's own retry.

    The first two are 500s because boto3 sleeps for up to a second after a 429, whatever the reply's headers say.
    """
    statuses = [*random.choice(([], [500, 500], [500, 500])), random.choice((429, 500))]
    return [_calls(random, 1), *(Move(status=status) for status in statuses)]


_ODDITIES: tuple[Callable[[Random], list[Move]], ...] = (
    lambda random: [_calls(random, random.choice((2, 3, 4, 5, 8)))],
    _errors,
    lambda random: [Move(random.choice((0, 1, 1, 2)), cut=True)],
    lambda random: [Move(random.choice((0, 1, 1, 2)), dropped=True)],
    lambda random: [_calls(random, 1) for _ in range(random.choice((3, 6, 12, 12, 27)))],
    lambda random: [_calls(random, 1), Move(empty=True), _calls(random, 1)],
    lambda random: [Move(empty=True)],
    lambda random: [Move(random.choice((1, 2)), random.randrange(12), text=True)],
    lambda random: [Move(random.choice((0, 1, 2)), random.randrange(12), reasoning=True)],
)


def _episodes(seed: int) -> Iterator[list[Move]]:
    """Seeds take turns at which oddity comes first, so that even a short test meets every one in a few runs."""
    random = Random(seed)
    yield [ORDINARY] * (0, 2, 1, 4)[seed // len(_ODDITIES) % 4] + _ODDITIES[seed % len(_ODDITIES)](random)
    while True:
        pause = random.choice(([], [ORDINARY], [ORDINARY], [ORDINARY, ORDINARY], [ORDINARY, Move(calls=0)]))
        yield pause + random.choice(_ODDITIES)(random)


def endless(seed: int) -> Iterator[Move]:
    return itertools.chain.from_iterable(_episodes(seed))


def reply_for(move: Move, asked: Asked) -> Reply:
    view = asked.view
    if move.status:
        return Reply(status=move.status)
    names, forced = allowed.tool_names(view), allowed.must_call(view)
    free_text = not forced and not allowed.wants_json(view)
    if move.empty and free_text:
        return Reply(text="")
    if move.calls is None:
        reply = unscripted(view)
    elif names and (move.calls or forced):
        number = max(move.calls, 1) if allowed.parallel_calls(view) else 1
        variants = range(move.variant, move.variant + number)
        reply = Reply(calls=[varied_call(view, names[nth % len(names)], nth // len(names)) for nth in variants])
    else:
        reply = Reply(text=final_text(view))
    if move.text and reply.calls and free_text:
        reply.text = "Let me check."
    if move.reasoning and allowed.reasoning(view, asked.provider):
        reply.reasoning = "I should think first."
    # An SDK retries a dropped reply that is not streamed by itself, so that would only add its sleep.
    reply.cut, reply.dropped = move.cut and asked.streamed, move.dropped and asked.streamed
    return reply
