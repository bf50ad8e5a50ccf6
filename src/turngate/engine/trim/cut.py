"""A cut says how far each stage goes. It holds no text, and makes the same edits on every later turn."""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from turngate.engine.bounds.trimmed import breach_of_trim
from turngate.engine.check import Reading
from turngate.engine.editor import Edit
from turngate.engine.repair import Mender
from turngate.engine.trim import groups, stages
from turngate.engine.trim.stages import Cutting, Reach
from turngate.model.edits.draft import Draft
from turngate.model.findings import show_path
from turngate.model.request.limits import output_limits
from turngate.rules.provider.size import request_too_large


class Stage(NamedTuple):
    cuttings: Callable[[Reading, Reach, range], Iterable[Cutting]]
    gives_way_to: str = ""  # It need not work on entries that this other stage covers.


# They are made in this order. Only the last removes entries, so an index means the same to all of them.
STAGES = {
    "documents": Stage(stages.documents),
    "images": Stage(stages.large_images, "media"),
    "media": Stage(stages.old_media),
    "giant_results": Stage(stages.giant_results, "results"),
    "results": Stage(stages.old_results),
    "giant_messages": Stage(stages.giant_messages),
    "groups": Stage(groups.old_groups),
}


class Cut(NamedTuple):
    reaches: Mapping[str, Reach] = {}
    output: int | None = None  # The output limit is lowered to this.

    def of(self, stage: str) -> Reach:
        return self.reaches.get(stage, Reach())

    def reaching(self, stage: str, reach: Reach) -> "Cut":
        return self._replace(reaches={**self.reaches, stage: reach})

    def range_of(self, stage: str) -> range:
        return range(self.of(STAGES[stage].gives_way_to).entries, self.of(stage).entries)


class Cutter:
    """Makes cuts of the request that `mender` holds. A stage is run again only if it or an earlier one has changed."""

    def __init__(self, mender: Mender) -> None:
        self.mender = mender
        self._made: dict[str, tuple[object, Reading, list[Edit]]] = {}

    def after_stages(self, cut: Cut, before: str | None = None) -> tuple[Reading, list[Edit]]:
        """Make the edits of all stages, or of those that come `before` one."""
        lowered = (
            Cutting(0, place, asked, cut.output, f"lowered the output limit to {cut.output:,}.")
            for place, asked in output_limits(self.mender.reading.view)
            if cut.output is not None and asked > cut.output
        )
        reading, edits = self._edited(self.mender.reading, lowered)
        key: object = cut.output
        for name in takewhile(lambda name: name != before, STAGES):
            if within := cut.range_of(name):
                key = key, name, cut.of(name), within
                if name not in self._made or self._made[name][0] != key:
                    self._made[name] = key, *self._edited(reading, STAGES[name].cuttings(reading, cut.of(name), within))
                _, reading, made = self._made[name]
                edits += made
        return reading, edits

    def _edited(self, reading: Reading, cuttings: Iterable[Cutting]) -> tuple[Reading, list[Edit]]:
        draft, edits = Draft(reading.view), []
        for cutting in cuttings:
            for path in (*cutting.also_removes, cutting.path):
                draft.remove(path)
            if cutting.new is not None:
                draft.set(cutting.path, cutting.new)
            edits.append(Edit(request_too_large.id, show_path(cutting.path), cutting.message, lossy=True))
        return self.mender.read(reading.context.document._replace(value=draft.body())) if edits else reading, edits

    def trimmed(self, cut: Cut) -> Mender:
        """Return a mender that has made the cut, or the one given if the cut changes nothing or breaks a bound."""
        if self.mender.is_blocked:
            return self.mender
        reading, edits = self.after_stages(cut)
        if not edits or breach_of_trim(self.mender.reading, reading) is not None:
            return self.mender
        shorter = self.mender.fork()
        shorter.adopt(reading, edits)
        shorter.mend()
        shorter.clear_up()
        return shorter
