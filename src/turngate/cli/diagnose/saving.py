"""Writes the smallest request, a plugin that names its fault, and a test of both.

Whatever comes from the request or the provider enters the Python files in one place, as a literal.
"""

import json
import pprint
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from turngate.cli.diagnose import saved_rule
from turngate.cli.diagnose.saved_rule import digest, form, is_broken_json, neighbour, places_of, shape
from turngate.engine.diagnose import leftovers, words
from turngate.engine.diagnose.causes import Cause, Culprit
from turngate.engine.diagnose.search import Diagnosis
from turngate.model.findings import Json
from turngate.model.json.decoding import value_at, with_python_numbers
from turngate.model.request.view import View

_TEST = '''"""The saved request has a fault that the provider refuses. `turngate diagnose` wrote this."""

import json
from pathlib import Path

import httpx

import turngate
from turngate.testing import StrictProvider

HERE = Path(__file__).parent
PLUGIN = str(HERE / "{rule}.py")
REQUEST = json.loads((HERE / "{rule}.json").read_text())


def test_the_plugin_names_the_fault():
    report = turngate.check(REQUEST, {api!r}, plugins=[PLUGIN])
    assert "{rule}" in [finding.rule for finding in report.findings]


def test_a_strict_provider_refuses_it_too():
    """Point your own code at such a provider, and its tests fail whenever it sends this fault."""
    with StrictProvider(plugins=[PLUGIN], rules={{"{rule}": "reject"}}) as provider:
        reply = httpx.post(provider.url + {path!a}, content=json.dumps(REQUEST), trust_env=False)
    assert reply.status_code == 400
'''
_TELLING_WORDS = 5  # An error of fewer words, such as "Bad request", may be about anything.


def save(diagnosis: Diagnosis, folder: Path) -> Iterator[str]:
    """Yield a line about each file. Its name comes from the fault, so a folder can hold many diagnoses."""
    view, model = diagnosis.view, diagnosis.prober.facts.model or ""
    causes = [cause for cause in diagnosis.causes if cause.smallest is not None]
    faults = [[_sign(one, cause, view) for one in cause.culprits] for cause in causes]
    best = causes[0] if causes else diagnosis.smallest
    if best is None or best.smallest is None:
        yield "Nothing was saved, since there is no smallest request."
        return
    smallest = with_python_numbers(best.smallest)
    rule = f"refused_{causes[0].culprits[-1].kind if causes else 'request'}_{digest([model, faults or smallest])[:6]}"
    folder.mkdir(parents=True, exist_ok=True)
    yield _written(folder / f"{rule}.json", json.dumps(smallest, indent=2) + "\n", "the smallest request")
    if not causes or not places_of(faults[0], smallest):
        yield "No plugin was saved, since the fault is not known well enough for a rule."
        return
    # A rule that fits a request which the provider has taken is too wide to reject by.
    is_exact = not any(places_of(signs, probe) for signs in faults for probe in diagnosis.prober.taken)
    # So is one that knows a message or a block only by its kind, and not by what is wrong with it.
    is_exact = is_exact and not any("shape" in sign for signs in faults for sign in signs)
    found = {"api": view.api.name, "model": view.model or model, "severity": "reject" if is_exact else "warn"}
    literal = pprint.pformat(
        {**found, "errors": list(_wordings(causes)), "faults": faults}, sort_dicts=False, width=100
    )
    literal = literal.encode("ascii", "backslashreplace").decode()
    source = Path(saved_rule.__file__).read_text("utf-8").replace("def diagnosed_fault(", f"def {rule}(")
    source = re.sub(r"(?m)^(FOUND: .*? = ).*", lambda line: line[1] + literal, source, count=1)
    about = "a plugin that rejects it" if is_exact else "a plugin that only warns, since its rule may be too wide"
    yield _written(folder / f"{rule}.py", source, about)
    test = _TEST.format(rule=rule, api=view.api.name, path=view.api.path_for(model))
    yield _written(folder / f"test_{rule}.py", test, "a test of both")


def _written(path: Path, text: str, about: str) -> str:
    """A file that is there may have been edited since."""
    if path.exists():
        return f"Kept {path}, which was there already."
    path.write_text(text, "ascii")
    return f"Saved {path}: {about}."


def _wordings(causes: list[Cause]) -> Iterator[str]:
    """Take the longest run of plain words, which no number, place or name of the caller's interrupts."""
    for cause in causes:
        runs = re.findall(r"(?<!\S)[A-Za-z]+(?:,? [A-Za-z]+\b(?![\w.\[/-]\w))*", cause.error.providers_words or "")
        if len((longest := max(runs, key=len, default="")).split()) >= _TELLING_WORDS:
            yield longest[:200]


def _sign(culprit: Culprit, cause: Cause, view: View) -> Json:
    """Describe a culprit without its place, by the tests that `saved_rule.fits` knows."""
    path, kind = culprit.path, culprit.kind
    value = with_python_numbers(value_at(view.body, path))
    sign: Json = {"in": path[0], "message": culprit.message}
    is_member = isinstance(path[-1], int)
    if kind == "characters":
        return {**sign, "holds": culprit.value}
    # A name is a field's value, as a tool's is, or else a key, as a property's is.
    of_field = {"key": path[-1]} if type(value) is str else {}
    if kind == "name":
        return {**sign, **of_field, "named": culprit.value}
    if kind == "size":
        return {**sign, "depth": 1, "bytes": culprit.value}
    if kind == "count":
        is_of_one_shape = len(culprit.around) > 1 and path == (view.key,)
        if is_of_one_shape:
            shapes = [shape(value_at(view.body, place)) for place in culprit.around]
            return {**sign, "depth": 1, "many": [shapes[-1], shapes.count(shapes[-1])]}
        if path == view.api.tools_path and len(culprit.around[0]) > len(path) + 1:  # Gemini's stand in a group.
            path = culprit.around[0][:-1]
        return {
            **sign,
            "depth": len(path),
            **({} if isinstance(path[-1], int) else {"key": path[-1]}),
            "at_least": culprit.value,
        }
    if is_member and kind != "value":
        sign |= {"depth": len(path), "shape": shape(value)}
        return sign | (_position(culprit, cause, view) if kind == "turn" else {})
    if kind == "form" and path[-1] == "arguments" and type(value) is str and is_broken_json(value):
        return {**sign, "key": path[-1], "is_broken_json": True}
    if kind == "form" and type(culprit.value) is str:
        return {**sign, **of_field, "form": form(culprit.value)}
    sign |= {} if is_member else {"key": path[-1]}
    if kind == "length":
        return {**sign, "at_least": culprit.value}
    is_exact = kind == "value" or (type(value) not in (dict, list) and culprit.value == value)
    if not is_exact:
        return {**sign, "json_type": type(value).__name__}
    # The smallest request may have this keyword with other words in it, and the provider refused that too.
    others = words.nodes(with_python_numbers(cause.smallest)) if path[-1] in leftovers.KEYWORDS else ()
    values = [value, *(one for place, one in others if place[-1:] == path[-1:])]
    return {**sign, "digests": sorted(set(map(digest, values)))}


def _position(culprit: Culprit, cause: Cause, view: View) -> Json:
    """A turn that is refused whatever it says is refused for what it follows, or for coming last."""
    index, position = int(culprit.path[1]), dict[str, object]()
    follows_a_culprit = any((view.key, index - 1) in other.around for other in cause.culprits)
    before = shape(neighbour(view.body, culprit.path, -1))
    probed = [shape(entry) for entry in (cause.smallest or {}).get(view.key, ())]
    own = shape(view.items[index])
    if (follows_a_culprit or len(cause.culprits) == 1) and (before, own) in pairwise([None, *probed]):
        position["after"] = before
    elif index and probed[:1] != [own]:
        position["is_late"] = True
    if index == len(view.items) - 1 and view.api.role(view.items[index]) != "user":
        position["is_last"] = True
    return position
