"""The retry budget, as in gRPC and the AWS SDKs. It keeps an upstream that refuses everything from being flooded."""

from collections import OrderedDict
from collections.abc import Callable

FULL = 20.0  # A blind try that is refused costs 1.
REFILL = 0.5  # For each request that the upstream accepts. A rescue also gets back what its tries cost.
_SECONDS_FOR_ONE = 60  # It also refills slowly by itself, since a user whose conversation is dead has no successes.
_MAX_SCOPES = 10_000


class RetryBudgets:
    """There is one for each upstream and credential. Only those that are not full are kept."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._left: OrderedDict[bytes, tuple[float, float]] = OrderedDict()  # What was left, and when.

    def left(self, scope: bytes) -> float:
        if scope not in self._left:
            return FULL
        left, since = self._left[scope]
        return min(left + (self._clock() - since) / _SECONDS_FOR_ONE, FULL)

    def add(self, scope: bytes, amount: float) -> None:
        left = max(self.left(scope) + amount, 0)
        self._left.pop(scope, None)
        if left < FULL:
            self._left[scope] = left, self._clock()
            if len(self._left) > _MAX_SCOPES:
                self._left.popitem(last=False)
