"""A file command that runs out of memory says so, and exits with 2."""

import ast
import json
import subprocess
import sys

import pytest

from turngate.formats import json_values

GOOD = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
# Allows the process 30 MB beyond what it has once the command is imported.
LIMITED = """
import resource, turngate.cli.files.check
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 30_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
turngate.cli.main()
"""


def exhausted(*arguments, **options):
    raise MemoryError


@pytest.mark.parametrize("command", [["check"], ["repair"], ["repair", "--write"], ["project"]])
def test_each_command(cli, write, monkeypatch, command):
    monkeypatch.setattr(json_values, "decode", exhausted)
    done = cli(*command, write("f.json", GOOD))
    assert done.exit_code == 2 and "ran out of memory" in done.stderr


@pytest.mark.parametrize(("depth", "cause"), [(1, "ran out of memory"), (190, "nested too deeply")])
def test_only_a_deep_repr_is_called_deep(cli, write, monkeypatch, depth, cause):
    path = write("f.txt", "[" * depth + repr({"role": "user", "content": "[" * 300}) + "]" * depth)
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", exhausted)
        done = cli("check", path)
    assert done.exit_code == 2 and cause in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_under_a_real_limit_the_next_file_is_still_checked(write):
    large = write("large.json", json.dumps({**GOOD, "messages": [{"a": []}] * 300_000}))
    command = [sys.executable, "-c", LIMITED, "check", large, write("small.json", GOOD)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (complaint,) = done.stderr.splitlines()
    assert done.returncode == 2 and "large.json" in complaint and "ran out of memory" in complaint
    assert done.stdout.startswith("Checked 1 request")
