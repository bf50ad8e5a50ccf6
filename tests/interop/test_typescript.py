"""The files and commands for TypeScript in docs/testing.md, with the real packages."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.interop.environments import CACHE
from tests.support.processes import COMMAND

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text(encoding="utf-8").partition("## TypeScript\n")[2]
FILES = dict(re.findall(r"^```ts\n// (\S+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
INSTALL, CHECK = (re.search(rf"^{start} .*", PAGE, re.MULTILINE)[0] for start in ("npm install", "turngate run"))


@pytest.fixture(scope="module")
def path():
    """Installs the packages, and a Node.js that is new enough for them. Returns the PATH that leads to it."""
    node, stamp = CACHE / "nodejs", CACHE / "typescript/installed"
    if not (node / "bin/node").exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", node, "-c", "conda-forge", "nodejs=24"], check=True)
    path = os.pathsep.join((str(node / "bin"), os.environ["PATH"]))
    if not stamp.exists() or stamp.read_text() != INSTALL:
        command = [*shlex.split(INSTALL), "--silent", "--prefix", stamp.parent]
        subprocess.run(command, env={**os.environ, "PATH": path}, check=True)
        stamp.write_text(INSTALL)
    return path


@pytest.fixture
def vitest(path, tmp_path):
    (tmp_path / "node_modules").symlink_to(CACHE / "typescript/node_modules")
    (tmp_path / "package.json").write_text('{"type": "module"}')

    def vitest(test_file, *options):
        for name, text in {**FILES, "agent.test.ts": test_file}.items():
            (tmp_path / name).write_text(text)
        env = {"PATH": path, "HOME": str(tmp_path), "TURNGATE_STORE": "none", "npm_config_offline": "true"}
        command = [*COMMAND, *shlex.split(CHECK)[1:], "--reporter=json", "--outputFile=report.json", *options]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert (tmp_path / "report.json").exists(), done.stderr
        (suite,) = json.loads((tmp_path / "report.json").read_text())["testResults"]
        ran = [test for test in suite["assertionResults"] if test["status"] in ("passed", "failed")]
        return done, {test["fullName"]: "".join(test["failureMessages"]) for test in ran}

    return vitest


def test_the_page_passes_on_every_api(vitest):
    done, failures = vitest(FILES["agent.test.ts"], "--testTimeout=600000")
    assert list(failures.values()) == [""] * 10
    assert (done.returncode, ", 0 broken" in done.stderr) == (0, True), done.stderr


def test_exploring_the_streams_finds_nothing(vitest):
    streamed = FILES["agent.test.ts"].replace("], generateText)", "], streamText)")
    assert streamed != FILES["agent.test.ts"]
    _, failures = vitest(streamed, "-t", "never sends", "--testTimeout=600000")
    assert list(failures.values()) == [""] * 5


def test_the_trimmer_is_found_and_its_script_replays_it(vitest):
    before, after = re.search(r"If you change `(.*)` to `(.*)`", PAGE).groups()
    trimming = FILES["agent.test.ts"].replace(before, after)
    done, failures = vitest(trimming, "-t", "chat.*never sends")
    (failure,) = failures.values()
    assert (done.returncode, "orphan_tool_result" in failure) == (1, True)
    script = re.search(r"This script replays it:\n(\[.*?\n\])", failure, re.DOTALL)[1]
    replay = f'await script({script}); await chat(models.chat, ["Rain?", "And now?"], generateText).catch(() => {{}});'
    done, failures = vitest(f'{trimming}\ntest("replay", async () => {{ {replay} }});', "-t", "replay")
    assert (failures, done.returncode) == ({"replay": ""}, 1)  # The test swallows the 400, and --check still fails.
    assert "orphan_tool_result" in done.stderr
