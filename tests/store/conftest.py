import contextlib

import pytest

from turngate.store import schema


@pytest.fixture
def database(location):
    with contextlib.closing(schema.open_store(location)) as opened:
        yield opened


@pytest.fixture
def scratch():
    """For what is worked out in Python, and so is the same on both databases."""
    with contextlib.closing(schema.scratch_store()) as opened:
        yield opened
