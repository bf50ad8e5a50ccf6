import json

import pytest

from tests.cli.conftest import cli, write

__all__ = ["cli", "write"]


@pytest.fixture
def found(cli):
    """The rule and the line of each finding in a file."""

    def found(path, *options):
        done = cli("check", path, "--format=json", *options)
        assert done.exit_code in (0, 1), done.stderr
        requests = map(json.loads, done.stdout.splitlines())
        return [(one["rule"], one.get("line", request["line"])) for request in requests for one in request["findings"]]

    return found


@pytest.fixture
def printed(cli):
    """The request that `repair` prints."""
    return lambda path, *options: json.loads(cli("repair", path, *options).stdout)
