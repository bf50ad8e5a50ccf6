"""Exploring finds planted bugs on every API, and nothing in a sound agent."""

import json

import pytest

from tests.support.agent import APIS, BUGS, PROFILES, Agent
from turngate.engine.check import Checker
from turngate.mock.search import search


def refused(provider):
    """It also clears the plugin's own list, which would fail the test."""
    invalid, provider._invalid = provider._invalid, []
    return [received.report.findings[0].rule for received in invalid]


def explored(provider, test, runs):
    director, searching = provider._app.director, search(runs)
    director.reset(next(searching))
    try:
        while True:
            test()
            director.reset(searching.send(director.broken))
    except StopIteration as end:
        director.reset()
        refused(provider)
        return end.value


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", APIS)
def test_a_sound_agent_passes(strict_provider, api, stream):
    strict_provider._reset(Checker(PROFILES[api]))
    found = explored(strict_provider, lambda: Agent(strict_provider.url, api, stream).talk(), 9)
    assert found is None, found.description
    assert len(strict_provider.requests) > 9 * 3


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize("api", APIS)
@pytest.mark.sweep
def test_a_planted_bug_is_found_and_its_script_replays_it(strict_provider, api, bug):
    def test():
        Agent(strict_provider.url, api, bug == "half-streamed call saved", bug).talk()

    test()
    assert refused(strict_provider) == []
    found = explored(strict_provider, test, 25)
    assert len(found.replies) <= 4
    strict_provider.script(*json.loads(found.as_json()))
    test()
    assert refused(strict_provider)[0] in found.description
