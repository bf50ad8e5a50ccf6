"""The manual's examples run, and what it says of names is true.

A `console` block is run and compared, with `...` for anything. A `python` block is run, and a comment behind a `print`
is its output. A `toml` block is loaded as settings. Of an `sh` block, which starts servers, the commands are parsed.
"""

import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import click
import pytest

from docs import generate
from tests.conftest import missing
from tests.interop.environments import PACKAGES
from tests.support.processes import PATIENCE, Served
from turngate.cli import main
from turngate.settings import Settings, choices
from turngate.settings.loading import load
from turngate.settings.upstreams import resolve_upstreams
from turngate.telemetry.metrics import OUTCOMES, Metrics
from turngate.telemetry.record import EVENTS, Record

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return [name for name in PAGES if blocks(name, language)]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a command beside a proxy, whose port stands in for 8484. Returns all that it printed."""
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    env = {"TURNGATE_STORE": str(folder / "db"), "OPENAI_API_KEY": "unused"}
    env["PATH"] = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    with Served("--upstream", "mock", "--sessions", env=env) as served:

        def run(command, source=""):
            (folder / "example.py").write_text(source.replace("http://127.0.0.1:8484", served.url))
            command = command.replace("http://127.0.0.1:8484", served.url)
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 60}
            return subprocess.run(command, shell=True, cwd=folder, env={**os.environ, **env}, **options).stdout

        run.base_url = f"{served.url}/v1"
        yield run


@pytest.mark.parametrize("name", pages_with("console"))
def test_console_examples(shell, name):
    if not shutil.which("curl"):
        missing("curl")
    for command, wanted in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(name, "console")), re.MULTILINE):
        deadline = time.monotonic() + PATIENCE  # The store is written just after the reply.
        while not doctest.OutputChecker().check_output(
            wanted, (got := shell(command)).rstrip("\n") + "\n" * bool(got), doctest.ELLIPSIS
        ):
            assert time.monotonic() < deadline, f"{command} printed:\n{got}"


@pytest.mark.parametrize("name", pages_with("python"))
def test_python_examples(shell, name):
    for source in blocks(name, "python"):
        if "def test_" in source:
            assert "1 passed" in shell("python -m pytest example.py", source)
        else:
            assert shell("python example.py", source).splitlines() == re.findall(r"print\(.*\)  # (.*)", source)


def test_the_compose_files_agent(shell):
    command = f"OPENAI_BASE_URL={shell.base_url} python example.py"
    refusal, answer = shell(command, (ROOT / "deploy/agent.py").read_text()).splitlines()
    assert refusal.startswith("turngate: unanswered_tool_call")
    assert answer == "The tool results arrived in good order."


@pytest.mark.parametrize("name", pages_with("toml"))
def test_settings_examples(name, tmp_path):
    for source in blocks(name, "toml"):
        (tmp_path / "settings.toml").write_text(source)
        assert resolve_upstreams(load({"upstream": "mock"}, {}, tmp_path / "settings.toml")[0], {})


@pytest.mark.parametrize("name", PAGES)
def test_commands_flags_and_scripts_exist(name):
    quoted = re.findall(r"`(turngate [^`]+)`", text_of(name))
    for line in (*quoted, *"".join(blocks(name, "sh")).splitlines()):
        for words in (
            shlex.split(part, comments=True) for part in line.split("|") if part.strip().startswith("turngate ")
        ):
            command, words = main, words[1:]
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), words.pop(0))
            words = words[: words.index("--")] if "--" in words else words
            flags = {flag for param in command.params for flag in param.opts}
            assert {word for word in words if word.startswith("--")} <= flags
    assert all((ROOT / script).exists() for script in re.findall(r"\bscripts/[\w-]+", text_of(name)))


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(name)):
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_generated_parts_are_current():
    for path, text in generate.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/docs"


def test_every_field_event_and_metric_is_described():
    metrics = [family.name + "_total" * (family.type == "counter") for family in Metrics(["default"]).collect()]
    described = set(re.findall(r"`(\w+)`", text_of("logs.md") + text_of("deployment.md")))
    assert {*Record.model_fields, *EVENTS, *OUTCOMES, *metrics} - described == set()


def test_every_error_code_of_the_proxy_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "src/turngate/proxy").rglob("*.py"))
    raised = set(re.findall(r'ProxyError\(\s*(\d{3}), "(\w+)"', source))
    assert raised
    assert raised - set(re.findall(r"^\| (\d{3}) \| `(\w+)`", text_of("relay.md"), re.MULTILINE)) == set()


def test_a_settings_description_explains_each_of_its_values():
    for name, field in Settings.model_fields.items():
        assert [value for value in choices(name) if f"`{value}`" not in field.description] == []


def test_the_readme_links_to_every_page():
    assert {name for name in PAGES if f"{name})" not in text_of("README.md")} == {"README.md"}


def test_each_frameworks_line_is_the_one_that_is_run():
    agents = "".join(path.read_text() for path in (ROOT / "tests/interop/agents").glob("with_*"))
    table = text_of("agents.md").partition("## Frameworks")[2].partition("\n## ")[0]
    lines = re.findall(r"\| `(.*BASE_URL.*)` \|", table)
    assert lines
    assert [line for line in lines if line not in agents] == []
    pinned = {package.rpartition("=")[2] for packages in PACKAGES.values() for package in packages}
    assert set(re.findall(r"^\| (?!npm)[^|]* ([\d.]+) \|", table, re.MULTILINE)) <= pinned
