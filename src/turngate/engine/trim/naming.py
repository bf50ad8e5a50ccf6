"""Says of an overflow, in every mode, how large the request was, where its bulk is, and what would help."""

from typing import NamedTuple

from turngate.engine.check import finding_of
from turngate.model.findings import Fault, Finding, show_path
from turngate.model.provider_error import Overflow
from turngate.model.request.sizes import Unit, largest_entries, size_of
from turngate.model.request.view import View
from turngate.rules.provider.size import request_too_large

_REMEDIES = {
    "not rescued": 'Compact the conversation, or set mode = "rescue" and trim = "stuck".',
    "off": 'Compact the conversation, or set trim = "stuck".',
    "passed on": "This first overflow was passed on, so that the agent can compact, and the next will be trimmed. "
    'For an agent that cannot compact, set trim = "always".',
    "on": "Compact the conversation. Trimming never cuts system text, tools or ordinary messages.",
}


class Size(NamedTuple):
    """Where the error gives no size, this is turngate's own. The parts are estimates, scaled to the size."""

    unit: Unit
    size: int
    estimated: bool
    limit: int | None
    output: int | None
    largest: list[tuple[str, int]]

    @classmethod
    def of(cls, overflow: Overflow, sent: View, callers: View) -> "Size":
        unit, own = overflow.unit, size_of(sent.body, overflow.unit)
        scale = overflow.used / own if overflow.used and own else 1
        largest = [(show_path(path), round(size * scale)) for path, size in largest_entries(callers, unit)]
        return cls(unit, overflow.used or round(own), not overflow.used, overflow.limit, overflow.output, largest)

    def finding(self, key: str, situation: str, *, is_a_guess: bool = False) -> Finding:
        problem = f"the provider refused {'about ' if self.estimated else ''}{self.size:,} {self.unit} as too many"
        if self.estimated and self.limit and self.size + (self.output or 0) <= self.limit:
            problem = f"the provider counted more {self.unit} than turngate's estimate of {self.size:,}"
        problem += f", with {self.output:,} more for the output" if self.output else ""
        problem += f", and its limit is {self.limit:,}." if self.limit else ", and gave no limit."
        if is_a_guess:
            problem = f"the provider named no cause. These {self.size:,} bytes, mostly media, may be too many."
        if self.largest:
            problem += f" The largest parts are {', '.join(f'{place} ({size:,})' for place, size in self.largest)}."
        remedy = _REMEDIES[situation]
        if is_a_guess:
            remedy += " If size is not the cause, `turngate diagnose` can find it."
        fault = Fault((key,), problem, remedy)
        return finding_of(request_too_large, "reject", key, fault)


def trimmed_before(key: str) -> Finding:
    """This is the finding of a turn that repeats an earlier cut."""
    problem = "this conversation has been refused as too large, so it is trimmed as it was then."
    fault = Fault((key,), problem, "Compact the conversation.")
    return finding_of(request_too_large, "warn", key, fault)
