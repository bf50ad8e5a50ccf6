"""The real frameworks' own dumps and objects."""

import subprocess
from pathlib import Path

from click.testing import CliRunner

import turngate
from tests.interop import environments
from turngate.cli import main


def test_langchain_and_pydantic_ai(tmp_path):
    script, source = Path(__file__).parent / "agents/dump_messages.py", Path(turngate.__file__).parents[1]
    said = subprocess.check_output([environments.python("frameworks"), script, tmp_path, source], text=True)
    assert said.splitlines() == ["good"] * 2 + ["bad unanswered_tool_call"] * 2
    good, bad = (CliRunner().invoke(main, ["check", *map(str, tmp_path.glob(f"{n}-*"))]) for n in ("good", "bad"))
    assert good.output.startswith("Checked 6 requests: no findings.")
    assert bad.output.count("error[unanswered_tool_call]") == 6
