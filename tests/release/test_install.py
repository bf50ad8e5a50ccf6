"""Clean installs outside the checkout. The one from git takes the last commit."""

import json
import subprocess
import sys

import httpx
import pytest

from tests.release.containers import ROOT, conda_forge, output
from tests.support.bodies import BAD, GOOD

SUITE = """
import urllib.request

def test_swallows_a_400(strict_provider):
    try:
        urllib.request.urlopen(strict_provider.base_url + "/chat/completions", b'{"messages": [{"role": "tool"}]}')
    except OSError:
        pass
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_proxy_the_page_and_the_plugin(tmp_path, source):
    programs = tmp_path / "venv/bin"
    output(sys.executable, "-m", "venv", programs.parent)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        output(programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("turngate-*.whl")
    output(programs / "pip", "install", package, cwd=tmp_path)
    files = output(programs / "pip", "show", "--files", "turngate")
    assert "turngate/py.typed" in files
    assert "licenses/LICENSE" in files
    assert output(programs / "turngate", "--version").startswith("turngate ")

    command = [programs / "turngate", "serve", "--upstream", "mock", "--port", "0", "--store", tmp_path / "db"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            started = json.loads(server.stdout.readline())
            url = f"{started['base_urls']['default']}/chat/completions"
            assert [httpx.post(url, json=body).status_code for body in (GOOD, BAD)] == [200, 400]
            for path in ("", "app.js", "style.css", "api/problems"):
                httpx.get(f"{started['admin_url']}/{path}").raise_for_status()
        finally:
            server.terminate()

    output(programs / "pip", "install", "pytest")
    (tmp_path / "test_theirs.py").write_text(SUITE)
    said = subprocess.run([programs / "pytest"], cwd=tmp_path, stdout=subprocess.PIPE, text=True).stdout
    assert "missing_tool_call_id" in said
    assert "1 failed" in said


def passes_the_tests(python):
    assert subprocess.run([python, "-m", "pytest", "-q", "-n", "3"], cwd=ROOT).returncode == 0


def test_the_lowest_declared_versions_pass_the_tests(tmp_path):
    output(sys.executable, "-m", "venv", tmp_path)
    output(tmp_path / "bin/pip", "install", "uv")
    lowest = ["--resolution", "lowest-direct", "--compile-bytecode", "--python", tmp_path / "bin/python"]
    output(tmp_path / "bin/uv", "pip", "install", *lowest, f"{ROOT}[dev]")
    passes_the_tests(tmp_path / "bin/python")


def test_the_newest_python_passes_the_tests(tmp_path):
    """We claim every later Python, so this also fails if pip can neither find nor build a dependency for it."""
    conda_forge(tmp_path / "newest", "python", "pip")
    python = tmp_path / "newest/bin/python"
    print(output(python, "--version"))
    output(python, "-m", "pip", "install", f"{ROOT}[dev]")
    passes_the_tests(python)
