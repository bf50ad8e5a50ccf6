"""The manual's lines mend a real framework's history, and all that the history held reaches the provider."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.interop import environments
from tests.interop.coding_agents import SOURCE
from tests.interop.test_frameworks import AGENTS, QUIET
from turngate.testing import StrictProvider

MANUAL = (Path(__file__).parents[2] / "docs/library.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("heading", "script", "runs"), [("LangGraph", "mend_langgraph.py", 3), ("pydantic-ai", "mend_pydantic_ai.py", 1)]
)
def test_the_manuals_lines(heading, script, runs, tmp_path):
    section = MANUAL.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = "".join(re.findall(r"^```py\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONPATH": SOURCE, **QUIET}
    with StrictProvider(profile="anthropic") as provider:
        provider.script(*["Done."] * runs)
        command = [environments.python("frameworks"), AGENTS / script, provider.url, lines]
        subprocess.run(command, env=env, cwd=tmp_path, check=True, timeout=300)
    assert len(provider.requests) == runs
    for request in provider.requests:
        blocks = [one for message in request.body["messages"][:3] for one in message["content"]]
        assert "cache_control" in blocks[0]
        assert blocks[1] == {"type": "thinking", "thinking": "Hm", "signature": "SIGNED"}
        results = [(one["tool_use_id"], one["is_error"]) for one in blocks if one["type"] == "tool_result"]
        # pydantic-ai adds a missing result itself, before the history processor runs, and does not mark it as failed.
        assert results == [("toolu_a", True), ("toolu_b", heading == "LangGraph")]
        assert ("outcome is unknown" in json.dumps(request.body)) == (heading == "LangGraph")
        assert len(json.dumps(request.body)) < 500_000
