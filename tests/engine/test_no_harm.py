"""No fix, known error or careless edit can do harm. The judges' oracle says what was lost, and not the bounds."""

import copy
import functools
import json
import random

import pytest

import turngate
from tests.engine.rescue.test_conversations import FAULTS, _request, _turn
from tests.judges.losses import losses
from tests.support import cases, native
from tests.support.bodies import APIS
from tests.support.strategies import places
from turngate.engine.check import Checker
from turngate.engine.editor import Options
from turngate.engine.repair import mended
from turngate.engine.rescue.following import Taught
from turngate.engine.rescue.lessons import Lesson, Marker
from turngate.model.findings import Fault
from turngate.model.json.decoding import Document
from turngate.model.request.route import NO_FACTS
from turngate.model.rule import Fix

pytestmark = pytest.mark.sweep

CHECKER = Checker()
RULES = CHECKER.catalogue.rules
RESTRICTED = {
    "chat": {"parallel_tool_calls": False, "provider": {"zdr": True}, "max_tokens": 99},
    "responses": {"parallel_tool_calls": False, "store": False, "max_output_tokens": 99},
    "messages": {"inference_geo": "eu", "system": "Be brief."},
}
LABELS = ("metadata", "user", "stop", "stop_sequences")  # The oracle does not know that these restrict nothing.
NEED_AN_ERROR = ("stored_call_unanswered", "arguments_refused")  # The next test has them.
ESCAPES = "JSON results"  # The oracle cannot find a text inside the JSON that this way writes.
SHAPES = ("u c:f,g r:f,g a u", "u u c:f r:f u", "a u c:f=1,f=2 r:f=2,f=1", "u c:f u r:f a u")


@functools.cache
def generated():
    seeded = random.Random(1)
    made = [
        (
            api,
            {
                **_request(api, [_turn(api, fault, at) for at, fault in enumerate(seeded.sample(FAULTS, 3))]),
                **RESTRICTED[api],
            },
        )
        for api in APIS
        for _ in range(6)
    ]
    return [*made, *((api, native.request(api, shape)) for api in native.NATIVE for shape in SHAPES)]


@functools.cache
def recorded():
    rich = [case for case in cases.recorded() if case["status"] == 200 and case["body"].get("tools")]
    short = [case for case in rich if "result" in str(case["body"]) and len(str(case["body"])) < 6000]
    return [(case["api"], case["body"]) for case in random.Random(1).sample(short, 40)]


SOURCES = pytest.mark.parametrize("source", [generated, pytest.param(recorded, marks=cases.needs_cases)])


def harm(api, before, after, errors=()):
    """The oracle reads three APIs. On the other two no two texts are alike, so each one can be looked for."""
    if api in APIS:
        return [one for one in losses(before, after, errors) if one.removeprefix("restriction: ") not in LABELS]

    def said(body):
        spoken = [entry for entry in body[native.KEYS[api][0]] if entry.get("role") not in ("model", "assistant")]
        return [holder[key] for holder, key in places(spoken) if key in ("text", "output")]

    return [text for text in said(before) if text not in json.dumps(said(after))]


def start(api, body):
    document = Document(body, surrogates=True)
    return mended(CHECKER, document, CHECKER.check_document(document, api), Options(lossy=True), NO_FACTS)


def every_lesson(mender):
    profile = mender.reading.profile
    for rule in RULES.values():
        yield from (Lesson(rule.id, way.name, lossy=way.lossy) for way in rule.ways if way.name != ESCAPES)
        if (
            rule.fixes
            and rule.id not in NEED_AN_ERROR
            and not rule.is_contract
            and profile.api in CHECKER.catalogue.apis_of(rule)
        ):
            sources = {repr(entry.limits): entry.provider for entry in profile.borrowed(rule.id)}
            yield from (
                Lesson(rule.id, source, lossy=True, limit=rule.counts and 1)
                for source in sources.values() or ["generic"]
            )


@SOURCES
def test_every_fix_and_every_plain_step(source):
    edited = set()
    for api, body in source():
        original, mender = copy.deepcopy(body), start(api, body)
        for lesson in every_lesson(mender):
            if (taught := Taught(mender, Marker()).following([lesson])).lessons:
                edited.add(lesson.rule)
                result = taught.mender.result()
                assert harm(api, original, result.body) == [], (lesson, original)
        assert body == original
    assert len(edited) > 15


@SOURCES
def test_every_known_error(source):
    """Each error meets the example of its own rule, and one of the other requests."""
    seeded, edits = random.Random(2), 0
    for rule in RULES.values():
        for wording in CHECKER.catalogue.wordings.of(rule.id):
            error = wording.message or wording.match
            own = source is generated and isinstance(rule.bad.body, dict) and not rule.is_contract
            for api, body in [
                seeded.choice(source()),
                *[(rule.bad.api, rule.bad.body)] * (own and rule.bad.api in APIS),
            ]:
                fixed = turngate.repair(body, api, lossy=True, error=error)
                edits += len(fixed.edits)
                named = [
                    error.replace("function_declarations", "tools"),
                    *(edit.param for edit in fixed.edits if edit.rule == rule.id),
                ]
                assert not fixed.edits or harm(api, body, fixed.body, named) == [], (error, body)
    assert edits > 20


@SOURCES
def test_a_fix_that_removes_or_overwrites_anything(source):
    seeded, outcomes = random.Random(3), set()

    def paths(value, path=()):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from paths(child, (*path, key)) if isinstance(child, dict | list) else ()

    def careless(draft, context, faults):
        draft.remove(faults[0].path) if faults[0].detail else draft.set(faults[0].path, "other")
        return [(faults[0].path, "did harm.")]

    for api, body in source():
        base = start(api, body)
        # The arguments and the name of a past call are the model's own words, which a fix may change.
        within = [one for one in paths(base.document.value) if {"arguments", "input", "name"}.isdisjoint(one[2:])]
        for path in seeded.sample(within, min(len(within), 25)):
            mender, faults = base.fork(), iter([[Fault(path, "", detail=seeded.random() < 0.5)]])
            mender.apply(RULES["field_refused"], Fix("", careless), lambda faults=faults: next(faults, []), named=False)
            outcomes.add(len(mender.edits) > len(base.edits))
            if len(mender.edits) > len(base.edits) and (result := mender.result()).edits:
                assert harm(api, body, result.body) == [], (path, body)
    assert outcomes == {True, False}
