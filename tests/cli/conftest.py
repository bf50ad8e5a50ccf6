import json

import pytest
from click.testing import CliRunner

from turngate.cli import main


@pytest.fixture
def cli():
    """The commands that end by themselves, in this process."""
    return lambda *arguments, **options: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False, **options
    )


@pytest.fixture
def write(tmp_path):
    def write(name, *values):
        lines = (value if isinstance(value, str) else json.dumps(value) for value in values)
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write
