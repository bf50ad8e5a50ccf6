"""What is remembered of a conversation that has overflowed. It holds numbers and a digest, and no text."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from turngate.engine.rescue.conversation import digest_of_entries
from turngate.engine.trim.cut import STAGES, Cut
from turngate.engine.trim.stages import Reach
from turngate.model.request.sizes import size_of
from turngate.model.request.view import View


class KeptCut(NamedTuple):
    """It lapses by itself once the agent compacts or rewinds, since the entries that it was made for are then gone."""

    cut: Cut  # This is empty if the overflow was passed on.
    shortest: int  # A request of fewer entries has been rewound, and may fit as it is.
    anchored: int  # `anchor` is the digest of this many entries, from the start.
    anchor: bytes
    learnt: int = 0

    @classmethod
    def of(cls, cut: Cut, view: View) -> "KeptCut":
        """The anchor covers all that is cut, the largest entry, and at least half of the conversation."""
        sizes = [size_of(entry, "bytes") for entry in view.items] or [0]
        reached = (reach.entries for reach in cut.reaches.values())
        anchored = min(max(sizes.index(max(sizes)) + 1, len(sizes) // 2, *reached), len(view.items))
        return cls(cut, len(view.items) if cut != Cut() else 0, anchored, digest_of_entries(view, anchored))

    def holds_for(self, view: View) -> bool:
        is_long_enough = len(view.items) >= max(self.shortest, self.anchored)
        return is_long_enough and digest_of_entries(view, self.anchored) == self.anchor

    @property
    def id(self) -> bytes:
        return self.anchor + bytes([self.cut != Cut()])

    def as_text(self) -> str:
        return json.dumps({**self._asdict(), "anchor": self.anchor.hex()})

    @classmethod
    def from_text(cls, text: str) -> "KeptCut | None":
        """Return None for a row of any other kind."""
        try:
            fields = json.loads(text)
            reaches, output = fields["cut"]
            cut = Cut({name: Reach(*reaches[name]) for name in STAGES if name in reaches}, output)
            return cls(**{**fields, "cut": cut, "anchor": bytes.fromhex(fields["anchor"])})
        except (ValueError, TypeError, KeyError):
            return None


def latest_cut(known: Iterable[KeptCut], view: View) -> KeptCut | None:
    """`known` has the latest first."""
    return next((one for one in known if one.cut != Cut() and one.holds_for(view)), None)
