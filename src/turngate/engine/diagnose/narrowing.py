"""Narrows one refusal down: to the parts that it needs, then to their details, and last to the characters."""

import math
from collections.abc import Iterator, Sequence

from turngate.engine.diagnose import shrinking, words
from turngate.engine.diagnose.causes import Cause, Culprit
from turngate.engine.diagnose.details import Detail, Details
from turngate.engine.diagnose.parts import GONE, Anatomy, Cut, Part
from turngate.engine.diagnose.probing import Prober, Stop
from turngate.model.findings import Path
from turngate.model.json.decoding import encode, value_at
from turngate.model.text import count, inert

_SHORT = 64  # A longer text that is refused whatever its words is taken to be refused for its length.
_FOR_LATER = 4  # Once the characters are found, at most this many probes follow for one cause.
_OF_PART = {
    "option": "the provider refuses this option.",
    "tool": "the provider refuses this tool, whatever its name, description and properties.",
    "turn": "the provider refuses such a turn in this place, whatever it says.",
}


class Narrowing:
    """`cause` always holds the best that is known, so the search may end at any probe."""

    def __init__(self, anatomy: Anatomy, prober: Prober, whole: Cut, cause: Cause) -> None:
        self._anatomy, self._prober, self._whole, self.cause = anatomy, prober, whole, cause
        self._view, self._cut = anatomy.view, whole
        self._known_faults = prober.rejecting(prober.probe_of(anatomy.body(whole)))
        self._found: dict[Part, dict[Detail | None, Culprit]] = {}
        self._details = Details(anatomy, ())
        self._is_rough = False  # A text was not narrowed down as far as it could be.
        self.is_limit = False

    def _draws(self, cut: Cut) -> bool:
        """A bare error may have any cause. So a probe that has a fault of its own proves nothing, and is not sent."""
        body = self._anatomy.body(cut)
        probe = self._prober.probe_of(body)
        if not self._prober.rejecting(probe) <= self._known_faults or not self._prober.draws(body, self.cause.error):
            return False
        self.cause.smallest = probe
        return True

    def _keep(self, cut: Cut) -> bool:
        """Go on from this cut if it still draws the error, and tell whether it does."""
        if draws := self._draws(cut):
            self._cut = cut
        return draws

    def _note(self, part: Part, culprits: dict[Detail | None, Culprit]) -> None:
        self._found[part] = culprits
        self.cause.culprits = [one for found in self._found.values() for one in found.values()]

    def run(self) -> None:
        self._prober.purpose = "options, tools and turns"
        found = self._parts()
        self._cut = self._whole._replace(parts=found.things)
        if not found.things:
            return self._held_options()
        self._details = details = Details(self._anatomy, found.things)
        if found.is_limit:
            return self._limit(found)
        for part in found.things:
            self._note(part, {None: Culprit(part.paths[0], part.section, "the cause is in here.", around=part.paths)})
        self._prober.purpose, chosen = "fields", set(details.all)
        for part in found.things:
            chosen = self._in_part(part, chosen)
        self._prober.purpose = "characters"
        for part in found.things:
            for detail in [one for one in self._found[part] if one and one.holds != "structure"]:
                self._note(part, {**self._found[part], detail: self._in_value(detail)})
        kinds = {one.kind for one in self.cause.culprits}
        is_private = "count" in kinds and not self._keep(self._masked(self._cut))
        self.cause.holds_text = is_private or self._is_rough or "value" in kinds
        self.cause.smallest = self._prober.probe_of(self._anatomy.body(self._cut))
        return None

    def _parts(self) -> shrinking.Needed[Part]:
        def test(some: Sequence[Part]) -> bool:
            return self._draws(self._whole._replace(parts=some))

        parts, error = self._whole.parts, self.cause.error
        if error.kind == "too_large" and parts:  # Each probe that fits would cost nearly as much as the request.
            largest = max(parts, key=lambda part: sum(len(encode(self._value(path))) for path in part.paths))
            return shrinking.Needed([largest]) if test([largest]) else shrinking.Needed(parts, is_limit=True)
        pointed = [part for part in parts if any(self._is_pointed_at(path) for path in part.paths)]
        if 0 < len(pointed) < len(parts) / 4 and test(pointed):
            parts = pointed
        return shrinking.needed(parts, test, kind=lambda part: part.kind)

    def _is_pointed_at(self, path: Path) -> bool:
        error = self.cause.error
        return path[-1] in error.names or any(place[: len(path)] == path for place in error.places)

    def _value(self, path: Path) -> object:
        value = self._whole.changes.get(path, GONE)
        return value_at(self._view.body, path) if value is GONE else value

    def _held_options(self) -> None:
        """The barest request is refused too. It holds none of the caller's text, so it may go without a restriction."""

        def cut(some: Sequence[Part]) -> Cut:
            return Cut((), {part.paths[0]: GONE for part in self._anatomy.held if part not in some})

        held = [part for part in self._anatomy.held if part.paths[0] not in self._whole.changes]
        if not (found := shrinking.needed(held, lambda some: self._draws(cut(some))).things):
            self.cause.holds_text = False
            raise Stop("The provider refuses even the barest request so. Check the model's name, the URL and the key.")
        for part in found:
            self._note(part, {None: Culprit(part.paths[0], "option", _OF_PART["option"], self._value(part.paths[0]))})
        self.cause.smallest, self.cause.holds_text = self._prober.probe_of(self._anatomy.body(cut(found))), False

    def _masked(self, cut: Cut) -> Cut:
        details = self._details
        private = (one for one in details.all if one.holds in ("text", "data", "sealed"))
        changes = {one.path: details.masked(one, self._value(one.path)) for one in private}
        return Cut(cut.parts, {**changes, **cut.changes}, details.cut(cut, ()).names)

    def _limit(self, found: shrinking.Needed[Part]) -> None:
        self.is_limit, self._prober.purpose, last = True, "the limit", found.things[-1]
        places = [path for part in found.things for path in part.paths if part.section == last.section]
        size = len(encode(self._prober.probe_of(self._anatomy.body(self._cut))))
        said = f"the request is too large. The provider refuses it at {count(size, 'byte')}."
        self._note(last, {None: Culprit((self._view.key,), "size", said, size)})
        if self.cause.error.kind != "too_large" and (self._keep(self._details.cut(self._cut, ())) or found.of_one_kind):
            body = self._prober.probe_of(self._anatomy.body(self._cut))
            is_tools = last.section == "tool"
            home = self._view.api.tools_path if is_tools else (self._view.key,)
            # Where all are alike, the probes have shown nothing about entries of other kinds.
            are_alike = is_tools or found.of_one_kind or len({part.kind for part in found.things}) == 1
            number = len(places) if are_alike else len(body[self._view.key])
            what = "tools" if is_tools else "entries of this kind" if are_alike else "entries"
            said = f"there are too many {what}. The provider refuses {number:,} of them."
            around = places if are_alike else places[-1:]
            self._note(last, {None: Culprit(home, "count", said, number, around)})
        is_bare = self._cut.changes != self._whole.changes
        self.cause.holds_text = not (is_bare or self._keep(self._masked(self._cut)))
        self.cause.smallest = self._prober.probe_of(self._anatomy.body(self._cut))

    def _in_part(self, part: Part, chosen: set[Detail]) -> set[Detail]:
        """Find the details of one part that the error needs, and return all that are still chosen."""
        details, base = self._details, self._whole._replace(parts=self._cut.parts)
        own = [one for one in details.of[part] if self._whole.changes.get(one.path) is not GONE]
        others = chosen.difference(details.of[part])

        def weight(detail: Detail) -> float:
            value = self._value(detail.path)
            return 1 + math.log2(1 + len(value) / 16) if type(value) is str else 1

        def test(some: Sequence[Detail]) -> bool:
            return self._draws(details.cut(base, {*others, *some}))

        found = shrinking.needed(own, test, weight, lambda one: one.path[:-1], max(sum(map(weight, own)) / 4, 1))
        self._cut = details.cut(base, {*others, *found.things})
        if found.is_limit:
            said = f"this holds too much. The provider refuses it with {len(found.things):,} of its fields and blocks."
            places = [one.path for one in found.things]
            self._note(part, {None: Culprit(_common(places), "count", said, len(places), places)})
        elif found.things:
            self._note(part, {one: self._culprit(one) for one in found.things})
        else:
            value = value_at(self._view.body, part.paths[0]) if part.section == "option" else None
            self._note(part, {None: Culprit(part.paths[0], part.section, _OF_PART[part.section], value, part.paths)})
        return {*others, *found.things}

    def _culprit(self, detail: Detail) -> Culprit:
        if detail.holds == "name":
            return Culprit(detail.path, "name", f"the provider refuses {_shown(detail.name)} here.", detail.name)
        said = "the provider refuses this, whatever it says." if isinstance(detail.path[-1], int) else None
        return Culprit(detail.path, "field", said or "the provider refuses this field.", self._value(detail.path))

    def _with(self, detail: Detail, value: object) -> Cut:
        return self._cut._replace(changes={**self._cut.changes, detail.path: value})

    def _in_value(self, detail: Detail) -> Culprit:
        if detail.holds == "name":
            mask = words.masked(detail.name, is_data=True)
            if mask != detail.name and self._keep(self._cut._replace(names={**self._cut.names, detail.name: mask})):
                return Culprit(detail.path, "form", f"the provider refuses a name of the form {_shown(mask)}.", mask)
            return self._culprit(detail)
        value = self._value(detail.path)
        mask = self._details.masked(detail, value)
        is_wordless = self._keep(self._with(detail, mask))
        text = words.text_of(mask if is_wordless else value)
        if detail.holds == "sealed" and (is_wordless or type(value) is not str):
            found = Culprit(detail.path, "value", "the provider refuses this very value.", value)
            return self._culprit(detail)._replace(value=mask) if is_wordless else found
        if is_wordless and not detail.is_required and self._keep(self._with(detail, words.placeholder(value))):
            return self._culprit(detail)._replace(value=words.placeholder(value))
        for piece in self._pieces(detail, value, text, is_wordless):
            if self._keep(self._with(detail, words.holding(value, piece))):
                if is_wordless and len(piece) > _SHORT:
                    said = f"this is too long. The provider refuses it at {count(len(piece), 'character')}."
                    return Culprit(detail.path, "length", said, len(piece))
                if len(piece) > _SHORT:
                    break
                return Culprit(detail.path, "characters", f"the provider refuses {_shown(piece)} in this.", piece)
        if is_wordless:
            return Culprit(detail.path, "form", "the provider refuses the form of this, whatever its words.", mask)
        return Culprit(detail.path, "value", "the provider refuses something that this says.", value)

    def _pieces(self, detail: Detail, value: object, text: str, is_wordless: bool) -> Iterator[str]:
        """Yield the least of a text that draws the error, as each way of searching finds it."""

        def draws(piece: str) -> bool:
            return bool(piece) and self._draws(self._with(detail, words.holding(value, piece)))

        odd = words.odd_characters(text)
        if odd and draws("".join(odd)):
            run = shrinking.stretch(len(odd), lambda some: draws("".join(odd[at] for at in some)))
            yield "".join(odd[at] for at in run)
        # Any piece of broken JSON is broken too, so a piece of it would say nothing.
        is_about_form = is_wordless and (detail.holds == "data" or detail.path[-1] == "arguments")
        if is_about_form or not (spans := [token.span() for token in words.TOKEN.finditer(text)]):
            return
        # The exact words are worth less than the search for a second cause, for which a quarter of the probes is kept.
        prober, is_first = self._prober, self._whole == Cut(self._anatomy.parts) and len(self.cause.culprits) == 1
        last = prober.budget * 3 // 4 - _FOR_LATER if is_first else prober.budget

        def piece(some: Sequence[int]) -> str:
            return text[spans[some[0]][0] : spans[some[-1]][1]]

        run = shrinking.stretch(len(spans), lambda some: prober.spent.probes < last and draws(piece(some)))
        self._is_rough |= len(run) > 1 and prober.spent.probes >= last and not is_wordless
        yield piece(run)

    def remainder(self) -> tuple[Cut, Culprit]:
        """Give the whole request without the one culprit that is the least loss, and that culprit.

        Its `around` lists every place that was changed.
        """
        found = [(part, *one) for part, culprits in self._found.items() for one in culprits.items()]
        part, detail, culprit = min(reversed(found), key=lambda one: (one[0].section == "turn", one[1] is None))
        whole = self._whole
        if culprit.kind == "characters":  # An odd character may stand in other places too, and does as little there.
            others = Details(self._anatomy, whole.parts).all if words.odd_characters(culprit.value) else []
            places = [culprit.path, *(one.path for one in others if one.holds in ("text", "data"))]
            values = {path: self._value(path) for path in places if whole.changes.get(path) is not GONE}
            changes = {path: new for path, old in values.items() if (new := words.lacking(old, culprit.value)) != old}
            return whole._replace(changes={**whole.changes, **changes}), culprit._replace(around=list(changes))
        if detail is not None:
            details = Details(self._anatomy, whole.parts)
            is_of_a_kind = len(found) == 1 and culprit.kind == ("form" if detail.holds == "name" else "field")
            alike = details.like(detail) if is_of_a_kind else [detail]
            return details.without(whole, alike), culprit._replace(around=[one.path for one in alike])
        if part in self._anatomy.held:
            raise Stop("No probe goes without that option while it holds your text, so no edit was tried.")
        rest = [other for other in whole.parts if other != part]
        return whole._replace(parts=rest), culprit._replace(path=part.paths[0], around=part.paths)


def _common(paths: Sequence[Path]) -> Path:
    first = paths[0]
    return next(first[:at] for at in range(len(first), -1, -1) if all(path[:at] == first[:at] for path in paths))


def _shown(text: str) -> str:
    codes = " ".join(f"U+{ord(character):04X}" for character in words.odd_characters(text)[:4])
    return f'"{inert(text)}"' + (f" ({codes})" if codes else "")
