"""What the manual says of agents is what the code does, and what scripts/interop runs."""

import re
from pathlib import Path

from tests.interop import coding_agents
from turngate.cli.run.variables import routing
from turngate.client.frameworks import advice
from turngate.settings import Settings

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "agents.md").read_text(encoding="utf-8")


def test_the_versions_are_those_that_are_run():
    pinned = {package.rpartition("@")[2] for package in coding_agents.PACKAGES if not package.startswith("node@")}
    assert set(re.findall(r"\| (\d+\.\d+\.\d+) \|", PAGE)) == pinned


def test_every_variable_is_listed():
    made = routing(Settings(upstream="mock"), {"AZURE_OPENAI_ENDPOINT": "http://azure"})
    assert [variable for variable in made.paths if f"`{variable}`" not in PAGE] == []


def test_the_lines_for_langchain_are_the_guards_advice():
    models = (type("Model", (), {"__module__": name})() for name in ("langchain_openai", "langchain_anthropic"))
    advised = [[line.strip() for line in advice(model).splitlines()[1:]] for model in models]
    section = (DOCS / "library.md").read_text(encoding="utf-8").partition("## Guard a client")[2].partition("\n## ")[0]
    assert [block.splitlines() for block in re.findall(r"```py\n(.*?)```", section, re.DOTALL)] == advised
