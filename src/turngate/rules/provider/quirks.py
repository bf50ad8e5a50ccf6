"""Holds the one rule for single values that one vendor refuses. Each value is a line in that provider's file."""

import re
from collections.abc import Iterator, Sequence

from turngate.apis.messages.examples import claude
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import replace_part
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_number
from turngate.model.request.view import View
from turngate.model.rule import Context, Fix, FixAll, Topic, one_by_one, rule


def _matching(body: Json, pattern: str) -> list[tuple[Path, object]]:
    """Returns the values at a dotted path, in which `*.name` stands for that field of each entry of a list."""
    found: list[tuple[Path, object]] = [((), body)]
    steps = iter(pattern.split("."))
    for step in steps:
        if step == "*":
            name = next(steps)
            found = [
                ((*path, index, name), entry[name])
                for path, value in found
                for index, entry in enumerate(as_list(value))
                if type(entry) is dict and name in entry
            ]
        else:
            found = [((*path, step), value[step]) for path, value in found if type(value) is dict and step in value]
    return found


def _mend(*, lossy: bool) -> FixAll:
    def mend(draft: Draft, fault: Fault) -> str | None:
        quirk = fault.detail
        if quirk.get("lossy", False) != lossy:
            return None
        if "write" in quirk:
            draft.set(fault.path, quirk["write"])
        elif "substitute" in quirk:
            draft.set(fault.path, re.sub(quirk["matches"], quirk["substitute"], draft.at(fault.path)))
        elif "reword" in quirk:
            return replace_part(draft, fault._replace(path=fault.path[: -quirk["reword"]]))
        else:
            draft.remove(fault.path[: len(fault.path) - quirk.get("remove_above", 0)])
        return "removed or changed the value that this provider refuses."

    return one_by_one(mend)


@rule(
    Topic.OPTIONS,
    explanation="One value is known to be refused by this provider or model, such as an old version of a built-in "
    "tool, or an id in another provider's form. The finding says which.",
    remedy="Change the value, or leave it out.",
    bad=claude(diagnostics={"previous_message_id": "1234"}),
    good=claude(diagnostics={"previous_message_id": "msg_1"}),
    evidence="Quoted errors in public reports.",
    fixes=[
        Fix("Changes or removes the value, if the model loses no information.", _mend(lossy=False)),
        Fix("Changes or removes the value, even if the model loses information.", _mend(lossy=True), lossy=True),
    ],
)
def value_refused(view: View, context: Context, *, quirks: Sequence[Json] = ()) -> Iterator[Fault]:
    for quirk in quirks:
        found = _matching(view.body, quirk["at"])
        if "above" in quirk:
            refused = [path for path, value in found if (as_number(value) or 0) > quirk["above"]]
        else:
            matches = re.compile(quirk["matches"]).search
            refused = [path for path, value in found if type(value) in (str, bool) and matches(str(value))]
        for path in refused:
            yield Fault(path, quirk["says"], detail=quirk)
