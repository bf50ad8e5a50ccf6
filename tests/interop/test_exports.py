"""What real tracers and LangGraph record of a tool loop gets the loop's own verdict."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.interop import environments
from turngate.cli import main
from turngate.testing import StrictProvider

SCRIPT = Path(__file__).parent / "agents/write_exports.py"


def verdict(path):
    done = CliRunner().invoke(main, ["check", str(path), "--format=json"], catch_exceptions=False)
    return done.exit_code, {one["rule"] for line in done.stdout.splitlines() for one in json.loads(line)["findings"]}


def expected(name):
    if name.startswith("valid"):
        return 0, set()
    return 1, {"missing_tool_call_id" if "continued" in name else "unanswered_tool_call"}


@pytest.mark.parametrize(("tracer", "files"), [("langfuse", 60), ("openinference", 48), ("langgraph", 18)])
def test_valid_loops_pass_and_broken_ones_do_not(tmp_path, tracer, files):
    env = {"HOME": str(tmp_path), "OPENAI_API_KEY": "test", "ANTHROPIC_API_KEY": "test", "LANGSMITH_TRACING": "false"}
    with StrictProvider() as provider:
        command = [environments.python("exports"), SCRIPT, provider.url, tmp_path, tracer]
        subprocess.run(command, env=env, check=True, timeout=300)
    found = {path.name: verdict(path) for path in tmp_path.glob("*-*")}
    assert len(found) == files
    assert found == {name: expected(name) for name in found}
