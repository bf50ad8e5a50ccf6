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
        return [(one["rule"], one["line"]) for line in done.stdout.splitlines() for one in json.loads(line)["findings"]]

    return found


@pytest.fixture
def printed(cli):
    """The request that `repair` prints."""
    return lambda path, *options: json.loads(cli("repair", path, *options).stdout)
