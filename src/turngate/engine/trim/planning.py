"""Chooses a cut. The gentler stages go first, and each takes the oldest entries first, until the request fits."""

from typing import NamedTuple

from turngate.engine.bounds.trimmed import GIANT
from turngate.engine.trim.cut import STAGES, Cut, Cutter
from turngate.engine.trim.stages import Reach
from turngate.model.request.sizes import BYTES_PER_TOKEN, Unit, size_of
from turngate.model.request.turns import last_reply, newest_turn

_ROUNDS = 3  # What one stage saves may overlap with what another has saved, so the result is measured again.
_SHARE, _LAST_SHARE = 4, 16  # A giant takes over a quarter of the limit, or in the last pass over a sixteenth.
_SMALL_IMAGE = 50_000  # An image of fewer bytes is not worth shrinking.
_IMAGE_BYTES = 500_000  # An image is shrunk to this, or to an eighth of the limit if that is less.


class Target(NamedTuple):
    unit: Unit
    limit: float  # The request must not be larger than this.
    goal: float  # A request that has to be cut is cut down to this, so that the next turns fit too.
    horizon: int | None = None  # Entries from here on are spared if the older ones are enough.
    only_media: bool = False


class Planner:
    """Deepens `cut` for the request that `cutter` holds. `size` is what that cut leaves."""

    def __init__(self, cutter: Cutter, cut: Cut, target: Target) -> None:
        self._cutter, self.cut, self._target = cutter, cut, target
        self._view = cutter.mender.reading.view
        self._entries = max(len(self._view.items), 1)
        self._bytes = int(target.limit * (BYTES_PER_TOKEN if target.unit == "tokens" else 1))
        self.size = self._measure()

    def _measure(self) -> float:
        return size_of(self._cutter.after_stages(self.cut)[0].view.body, self._target.unit)

    def plan(self) -> Cut:
        """Each pass gives up more than the one before, and is made only if the request is still over the limit."""
        target, seen, newest = self._target, last_reply(self._view), newest_turn(self._view)
        seen = min(seen, newest)
        passes = [(old, _SHARE) for old in (min(target.horizon or seen, seen), seen, newest)]
        for old, share in dict.fromkeys((*passes, (newest, _LAST_SHARE))):
            if self.size > target.limit:
                self._deepen(self._reaches(old, share))
        if self.size > target.limit and target.unit != "pages" and not target.only_media:
            self._cut_giant_messages()
        return self.cut

    def _reaches(self, old: int, share: int) -> dict[str, Reach]:
        """Say how far each stage may go. A giant is what takes more than one `share` of the limit."""
        if self._target.unit == "pages":
            # Many short PDFs add up too, so the last pass spares none.
            return {"documents": Reach(old, 0 if share == _LAST_SHARE else int(self._target.limit) // share)}
        giant, image = max(self._bytes // share, GIANT), min(self._bytes // (2 * share), _IMAGE_BYTES)
        reaches = {"media": Reach(old)}
        if self._target.unit == "bytes":  # Providers scale images down before they count tokens.
            reaches = {"images": Reach(self._entries, min(image, _SMALL_IMAGE), image), **reaches}
        if self._target.only_media:
            return reaches
        giants = Reach(self._entries, giant, self._bytes // share)
        return {**reaches, "giant_results": giants, "results": Reach(old), "groups": Reach(old)}

    def _deepen(self, reaches: dict[str, Reach]) -> None:
        for _ in range(_ROUNDS):
            before, excess = self.cut, self.size - self._target.goal
            for name, most in reaches.items():
                if excess > 0:
                    excess -= self._extend(name, most, excess)
            if self.cut == before:
                return
            self.size = self._measure()
            if self.size <= self._target.goal:
                return

    def _extend(self, name: str, most: Reach, wanted: float) -> float:
        """Let one stage go further, until it has saved `wanted`. Return what it saves."""
        now, unit, saved = self.cut.of(name), self._target.unit, 0.0
        start = max(self.cut.range_of(name).start, now.entries)
        if now.entries and 2 * most.keep >= now.keep and 2 * most.over >= now.over:
            most = now._replace(entries=most.entries)  # Sizes that are about the same are not worth a new prefix.
        else:
            start = self.cut.range_of(name).start
        if start >= most.entries:
            return 0
        reading, _ = self._cutter.after_stages(self.cut, before=name)
        for cutting in STAGES[name].cuttings(reading, most, range(start, most.entries)):
            saved += size_of(cutting.old, unit) - size_of(cutting.new, unit)
            self.cut = self.cut.reaching(name, most._replace(entries=max(cutting.entry + 1, now.entries)))
            if saved >= wanted:
                break
        return saved

    def _cut_giant_messages(self) -> None:
        """All giants keep the same number of bytes, which is as many as the goal allows."""
        name, per_unit = "giant_messages", self._bytes / max(self._target.limit, 1)
        reach = Reach(self._entries, max(self._bytes // _LAST_SHARE, GIANT))
        reading, _ = self._cutter.after_stages(self.cut, before=name)
        giants = list(STAGES[name].cuttings(reading, reach, range(reach.entries)))
        if not giants:
            return
        sizes = sorted(size_of(one.old, "bytes") for one in giants)
        reach = reach._replace(entries=giants[-1].entry + 1)
        self.cut = self.cut.reaching(name, reach)
        least = self._measure()  # This is the size with next to nothing left of any giant.
        goal = self._target.goal if least < self._target.goal else (least + self._target.limit) / 2
        room = max(goal - least, 0) * per_unit
        for position, size in enumerate(sizes):
            keep = int(room / (len(sizes) - position))
            if size > keep:
                break
            room -= size
        self.cut = self.cut.reaching(name, Reach(reach.entries, max(reach.over, keep), keep))
        self.size = self._measure()
