import contextlib
import os
import signal
import socket

import pytest
from hypothesis import HealthCheck, settings

from tests.support import cases, postgres
from tests.support.processes import Served
from tests.support.wire import Upstream

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=5000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def missing(what):
    """Tests that need another program, or the recordings, skip without them, except in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.hookimpl(tryfirst=True)  # It comes before -m chooses.
def pytest_collection_modifyitems(items):
    """Every test in a browser or on PostgreSQL counts as long."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if {"browser", "postgres_server"} & {*item.fixturenames} or "postgres" in parameters:
            item.add_marker("sweep")


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_cases") and not cases.CASES.is_dir():
        missing(cases.CASES)


@pytest.fixture(autouse=True, scope="session")
def _usual_signals():
    """A shell's `&` ignores SIGINT and SIGQUIT, and nohup ignores SIGHUP. No process that we start may inherit that."""
    for name in ("SIGINT", "SIGQUIT", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # A child inherits an ignored signal, but not a handler.


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """No test reads the developer's settings, writes to their store, or goes through their proxy."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TURNGATE_", "OPENAI_", "ANTHROPIC_", "AZURE_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.delenv("NO_COLOR", raising=False)
        patch.setenv("TURNGATE_STORE", "none")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Served(*arguments, **options))


@pytest.fixture(scope="session")
def _upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def upstream(_upstream):
    _upstream.reset()
    return _upstream


@pytest.fixture
def dead_port():
    """A port that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def _proxy(_upstream, _own_environment):
    with Served("--upstream", _upstream.url) as served:
        yield served


@pytest.fixture
def proxy(_proxy, upstream):
    """At default settings, in front of `upstream`. Tests share it."""
    return _proxy


@pytest.fixture(scope="session")
def postgres_server():
    if postgres.programs() is None:
        missing("PostgreSQL")
    with postgres.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An unused store of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "turngate.db")
    return request.getfixturevalue("postgres_server").new_database()
