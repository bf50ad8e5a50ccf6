"""One planted fault among 150 messages and 20 tools is found in 30 probes, wherever it stands."""

import json
import random

import pytest

import turngate
from tests.support.diagnose import BARE, diagnose, long_request
from turngate.apis import APIS
from turngate.engine.diagnose import words
from turngate.model.json.decoding import value_at

MARKS = {"character": "\x1b", "word": "POISON", "keyword": "uniqueItems", "field": "odd_field", "option": "odd_option"}


def plant(body, api, fault, chance):
    """Put the fault in a seeded place, and return that place."""
    nodes, key = list(words.nodes(body)), APIS[api].transcript_key
    if fault in ("character", "word"):
        path = chance.choice([path for path, one in nodes if type(one) is str and one.endswith(".")])
        pieces = value_at(body, path).split(" ")
        pieces.insert(chance.randint(0, len(pieces)), MARKS[fault])
        value_at(body, path[:-1])[path[-1]] = " ".join(pieces)
        return path
    holders = {
        "keyword": [path for path, _ in nodes if path[-2:-1] == ("properties",)],
        "field": [path for path, _ in nodes if len(path) == 2 and path[0] == key],
        "option": [()],
    }
    value_at(body, path := chance.choice(holders[fault]))[MARKS[fault]] = True
    return (*path, MARKS[fault])


def sweep(api, fault, seed):
    body, mark = long_request(api, seed=seed % 3), json.dumps(MARKS[fault])[1:-1]
    path = plant(body, api, fault, random.Random(f"{api} {fault} {seed}"))

    def judge(probe):
        """Like a real provider, it gives the same bare error for a broken probe."""
        return BARE if mark in json.dumps(probe) or not turngate.check(probe, api).ok else None

    return path, diagnose(body, api, judge, counts=seed % 2 == 1)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("fault", MARKS)
@pytest.mark.parametrize("api", APIS)
@pytest.mark.sweep
def test_a_planted_fault_takes_at_most_30_probes(api, fault, seed):
    path, diagnosis = sweep(api, fault, seed)
    ((culprit,),) = [cause.culprits for cause in diagnosis.causes]
    assert culprit.path == path[: len(culprit.path)]
    assert len(culprit.path) >= len(path) - 1  # Arguments and a result's object count as one value.
    assert diagnosis.prober.spent.probes <= 30
    assert diagnosis.remedy is not None
    smallest = json.dumps(diagnosis.causes[0].smallest)
    assert json.dumps(MARKS[fault])[1:-1] in smallest
    assert "secret" not in smallest
    assert not diagnosis.causes[0].holds_text
    assert len(smallest) < 800
