"""Fuzzing is run by hand, so this keeps its targets from going stale in between."""

import re
from pathlib import Path

import pytest

from tests.fuzz.catalogue import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds(name):
    target, seeds = TARGETS[name]
    for seed in seeds()[:12]:
        target(seed)


def test_the_script_runs_every_target():
    script = (Path(__file__).parents[1] / "scripts/fuzz").read_text()
    assert set(re.search(r'^all="(.*)"', script, re.MULTILINE)[1].split()) == TARGETS.keys()
