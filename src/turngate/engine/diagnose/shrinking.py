"""Finds the few things of a list that a test needs, in as few tests as it can. It knows nothing of requests."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
Test = Callable[[Sequence[T]], bool]
_GUESSES = 3  # After this many halves in a row have been taken on trust, the latest one is tested.
_FEW = 4  # More things than this, all needed, are taken for a limit.


class Needed(NamedTuple, Generic[T]):
    things: Sequence[T]
    is_limit: bool = False  # It is their number or their size that counts.
    of_one_kind: bool = False  # Things of other kinds stood among them, and did not count.


def needed(
    things: Sequence[T],
    test: Test[T],
    weight: Callable[[T], float] = lambda thing: 1,
    kind: Callable[[T], Hashable] = lambda thing: None,
    weight_of_nothing: float = 1,
) -> Needed[T]:
    """`test` is known to pass on all the things. A heavier thing is the likelier cause, and is found sooner."""
    weights = [weight_of_nothing, *map(weight, things)]  # The place 0 stands for none of the things.

    def passes(places: Sequence[int]) -> bool:
        return test([things[place - 1] for place in places if place])

    found = _among(range(len(weights)), passes, weights, lambda place: kind(things[place - 1]) if place else None)
    return Needed([things[place - 1] for place in found.things if place], found.is_limit, found.of_one_kind)


def stretch(length: int, test: Test[int]) -> Sequence[int]:
    """Find the shortest run of neighbours on which the test passes. It is known to pass on all of them."""
    sure = _halved(range(length), test, [1] * length)
    return sure if len(sure) == 1 else _trimmed(sure, test, len(sure) // 2)


def _middle(places: Sequence[int], weights: Sequence[float]) -> int:
    sums = list(accumulate(weights[place] for place in places))
    return min(range(1, len(places)), key=lambda at: abs(2 * sums[at - 1] - sums[-1]))


def _halved(sure: Sequence[int], test: Test[int], weights: Sequence[float]) -> Sequence[int]:
    """Most refusals have one cause. So if the first half does not pass, the second is taken on trust."""
    guess, trusted = sure, 0
    while len(guess) > 1:
        middle = _middle(guess, weights)
        if test(guess[:middle]):
            sure, guess, trusted = guess[:middle], guess[:middle], 0
            continue
        guess, trusted = guess[middle:], trusted + 1
        if trusted == _GUESSES or len(guess) == 1:
            if not test(guess):
                break
            sure, trusted = guess, 0
    return sure


def _trimmed(places: Sequence[int], test: Test[int], too_few: int) -> Sequence[int]:
    """Cut the end, and then the start. The first `too_few` are known not to pass."""
    end = bisect_left(range(len(places)), True, too_few + 1, key=lambda at: test(places[:at]))
    places = places[:end]
    for length in (2, 1):  # Neighbours are the likeliest pair.
        if length < len(places) and test(places[-length:]):
            places = places[-length:]
        elif length < len(places):
            break
    if len(places) <= 2:
        return places
    return places[-bisect_left(range(len(places)), True, 3, key=lambda at: test(places[-at:])) :]


def _among(
    places: Sequence[int], test: Test[int], weights: Sequence[float], kind: Callable[[int], Hashable]
) -> Needed[int]:
    sure = _halved(places, test, weights)
    if len(sure) == 1 or len(sure := _trimmed(sure, test, _middle(sure, weights))) <= 2:
        return Needed(sure)
    first, *between, last = sure

    def passes(some: Sequence[int]) -> bool:
        return test([first, *some, last])

    if passes([]):
        return Needed([first, last])
    alike = [place for place in between if kind(place) in (kind(first), kind(last))]
    if of_one_kind := len(alike) < len(between) and passes(alike):
        between = alike
    while len(between) > 1:
        halves = between[: len(between) // 2], between[len(between) // 2 :]
        if (half := next(filter(passes, halves), None)) is None:
            break
        between = half
    if 2 < len(between) <= _FEW:
        for place in list(between):
            if passes(rest := [other for other in between if other != place]):
                between = rest
    return Needed([first, *between, last], len(between) + 2 >= _FEW, of_one_kind)
