"""Trims a request to limits that the caller gives."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from numbers import Real

from turngate.engine.check import Checked, Checker, finding_of
from turngate.engine.editor import Options, Repaired
from turngate.engine.repair import Mender, mended, repair
from turngate.engine.trim.cut import Cut, Cutter
from turngate.engine.trim.planning import Planner, Target
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import REPLACES_THE_PART
from turngate.model.edits.shrinking import can_shrink
from turngate.model.findings import Fault, Report, show_path
from turngate.model.json.decoding import Document, encode
from turngate.model.request.route import Facts
from turngate.model.request.sizes import Unit, file_tokens, files_in, largest_entries, size_of
from turngate.model.request.view import View
from turngate.rules.provider.images import image_too_large
from turngate.rules.provider.size import request_too_large

Count = Callable[[str], int]

_STEPS = 4  # The cut deepens by a quarter of the limit at a time, so that it is the same for many turns.
_ROUNDS = 8  # The caller's tokenizer and the estimate may disagree, and a few corrections settle that.


def measure(view: View, unit: Unit, count: Count | None = None) -> int:
    """`count` is given the request as JSON, without the data of its files, whose tokens are always estimated."""
    if unit != "tokens" or count is None:
        return math.ceil(size_of(view.body, unit))
    draft, files = Draft(view), list(files_in(view.body))
    for file in files:
        draft.set(file.path, "")
    counted: object = count(encode(draft.body()).decode())
    if not isinstance(counted, Real) or not 0 <= float(counted) < math.inf:
        what = counted if isinstance(counted, Real) else f"a value of type {type(counted).__name__}"
        raise ValueError(f"count must return a number of tokens, as len(encode(text)) does, and it returned {what}")
    return math.ceil(float(counted)) + sum(map(file_tokens, files))


def trim(
    checker: Checker,
    document: Document,
    checked: Checked,
    facts: Facts,
    limits: dict[Unit, int],
    count: Count | None = None,
) -> Repaired:
    """A broken request is repaired first. One that cannot be made to fit comes back as it was, with a rejection."""
    if checked.view is None:
        return repair(checker, document, checked, Options(), facts)
    whole = shorter = mended(checker, document, checked, Options(), facts)
    _shrink_oversized_images(whole)
    if not (repaired := whole.result()).report.ok:
        return repaired
    cutter, cut, scales = Cutter(whole), Cut(), dict.fromkeys(limits, 1.0)
    for attempt in range(_ROUNDS + 1):
        view = shorter.reading.view
        sizes = {unit: measure(view, unit, count) for unit in limits}
        if not (exceeded := [unit for unit in limits if sizes[unit] > limits[unit]]):
            return shorter.result() if shorter is not whole else repaired
        unit = exceeded[0]
        if count is not None and unit == "tokens":
            # The first scale is rounded, so that it seldom changes as the conversation grows.
            exact = size_of(view.body, unit) / sizes[unit]
            scales[unit] = 1.1 ** math.floor(math.log(exact, 1.1)) if shorter is whole else 0.95 * exact
        target = _target(whole, unit, limits[unit] * scales[unit], is_first=shorter is whole)
        if attempt == _ROUNDS or (deeper := Planner(cutter, cut, target).plan()) == cut:
            break
        cut, shorter = deeper, cutter.trimmed(deeper)
    return _too_large(checked, shorter.reading.view, unit, sizes[unit], limits[unit])


def _shrink_oversized_images(mender: Mender) -> None:
    """An image over the provider's limit for one image does not fit, however few tokens it costs."""
    for active in (one for one in mender.plan if one.rule.id == image_too_large.id and not mender.is_blocked):
        for fix in (one for one in active.rule.fixes if one is not REPLACES_THE_PART):
            mender.apply(active.rule, fix, partial(mender.faults, active), named=True)


def _target(mender: Mender, unit: Unit, limit: float, *, is_first: bool) -> Target:
    """Plan as if on the turn at which the request outgrew the last step. Later turns then get the same cut."""
    view, step = mender.reading.view, limit / _STEPS
    if not is_first:
        return Target(unit, limit, limit - step / 2)
    size = size_of(view.body, unit)
    steps = max(math.ceil((size - limit) / step), 1)
    entries = [size_of([entry], unit) - size_of(0, unit) for entry in view.items]  # Each has a comma behind it.
    grown = list(accumulate(entries, initial=size - sum(entries)))
    return Target(unit, limit, size - steps * step, max(bisect_right(grown, limit + (steps - 1) * step) - 3, 1))


def _too_large(checked: Checked, least: View, unit: Unit, size: int, limit: int) -> Repaired:
    assert checked.view is not None
    largest = ", ".join(f"{show_path(path)} ({size:,})" for path, size in largest_entries(checked.view, unit))
    problem = f"with all cut that may be cut, the request has {size:,} {unit}, and the limit is {limit:,}."
    remedy = "Raise the limit, or summarise it."
    if unit == "bytes" and least.images() and not can_shrink():
        remedy += " With the extra `images`, its images would be shrunk."
    fault = Fault((least.key,), f"{problem} Its largest parts are {largest}.", remedy)
    found = finding_of(request_too_large, "reject", least.key, fault)
    return Repaired(checked.view.body, [], Report([found, *checked.report.findings]))
