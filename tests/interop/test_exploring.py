"""What exploring finds in each framework."""

import os
import subprocess

import pytest

from tests.interop import environments
from tests.interop.test_frameworks import AGENTS, QUIET, RUNS
from turngate.testing import StrictProvider


@pytest.mark.parametrize(("environment", "script", "api"), RUNS)
def test_exploring_finds_nothing(tmp_path, environment, script, api):
    """The agents stream, since only then do they meet every kind of odd reply."""
    framework = script.removeprefix("with_").partition(".")[0]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **QUIET}
    if environment == "node":
        program, env["NODE_PATH"] = ["node", AGENTS / "explore.cjs"], str(environments.node_modules())
    else:
        program = [environments.python(environment), AGENTS / "explore.py"]
    with StrictProvider(profile="anthropic" if api == "messages" else "openai") as provider:
        command = [*program, provider.base_url, api, "stream", framework]
        printed = subprocess.check_output(command, env=env, cwd=tmp_path, text=True, timeout=600)
    assert printed.strip() == "nothing"
    assert len(provider.requests) > 25
