"""The pytest plugin. pytest loads it in every run, so it imports the rest of turngate only when a test needs it."""

import inspect
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from turngate.testing.exploration import Exploration
    from turngate.testing.provider import StrictProvider

_PROVIDER = pytest.StashKey["StrictProvider"]()
_EXPLORATION: "pytest.StashKey[Exploration]" = pytest.StashKey()
_MAX_DRAWN = 3
_OPTIONS = ("profile", "history", "rules", "explore", "plugins", "providers")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("turngate")
    group.addoption(
        "--strict-provider",
        action="store_true",
        help="point the SDKs' base URL variables at turngate's strict provider for the whole run",
    )
    parser.addini("turngate_profile", "the provider whose rules the strict provider applies", default="generic")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "allow_invalid_requests: this test sends a broken request on purpose")
    config.addinivalue_line("markers", f"turngate({', '.join(_OPTIONS)}): the strict provider's settings for this test")
    if config.getoption("strict_provider"):
        _redirect_sdks(config)  # Now, because some suites make their clients on import.


def _redirect_sdks(config: pytest.Config) -> None:
    import os

    from turngate.settings import base_urls

    paths = {variable: vendor.ending for vendor in base_urls.vendors(os.environ) for variable in vendor.variables}
    wanted, patch = base_urls.redirected(os.environ, _provider(config).url, paths, is_mock=True), pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name in os.environ.keys() - wanted.keys():
        patch.delenv(name)
    for name, value in wanted.items() - os.environ.items():
        patch.setenv(name, value)


def _provider(config: pytest.Config) -> "StrictProvider":
    """One server for each process, which under xdist is one for each worker."""
    if _PROVIDER not in config.stash:
        from turngate.testing.provider import StrictProvider

        try:
            provider = StrictProvider(profile=config.getini("turngate_profile"))
        except ValueError as error:
            raise pytest.UsageError(f"turngate_profile: {error}") from None
        config.stash[_PROVIDER] = provider.__enter__()
        config.add_cleanup(provider.__exit__)
    return config.stash[_PROVIDER]


@pytest.fixture
def strict_provider(request: pytest.FixtureRequest) -> "StrictProvider":
    """A provider on a loopback port, at `.base_url`. Any invalid request to it fails the test."""
    return _provider(request.config)


def _marked_options(item: pytest.Item) -> dict[str, Any]:
    """The mark that is closest to the test wins."""
    marks = reversed(list(item.iter_markers("turngate")))
    return {name: value for mark in marks for name, value in mark.kwargs.items()}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    runs = _marked_options(item).get("explore")
    if type(runs) is not int or runs < 1 or item.get_closest_marker("allow_invalid_requests"):
        return None
    from turngate.testing.exploration import Exploration

    item.stash[_EXPLORATION] = Exploration(item, _provider(item.config)._app.director)
    item.stash[_EXPLORATION].run(runs, nextitem)
    return True


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    exploration = item.stash.get(_EXPLORATION, None)
    return (yield from exploration.reporting(call)) if exploration else (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    marks = list(item.iter_markers("turngate"))
    if _PROVIDER in item.config.stash or marks or "strict_provider" in getattr(item, "fixturenames", ()):
        from turngate.engine.check import Checker
        from turngate.model.text import unknown
        from turngate.plugins.loading import load

        options = {"profile": item.config.getini("turngate_profile"), **_marked_options(item)}
        if misspelt := [name for name in options if name not in (*_OPTIONS, *inspect.signature(Checker).parameters)]:
            yield  # The other plugins tear down only what they have set up.
            pytest.fail(f"@pytest.mark.turngate: {unknown('option', misspelt[0], _OPTIONS)}", pytrace=False)
        runs = options.pop("explore", 0)
        provider = _provider(item.config)
        catalogue = load(options.pop("plugins", ()), options.pop("providers", None))
        provider._reset(Checker(**options, catalogue=catalogue))
        provider._invalid.clear()
        if _EXPLORATION in item.stash:
            item.stash[_EXPLORATION].direct()
        elif type(runs) is not int or runs < 0:
            yield
            pytest.fail(f"explore must be a number of runs, such as 25, but it is {runs!r}.", pytrace=False)
    return (yield)


def _failing_on_invalid_requests(item: pytest.Item) -> Generator[None, None, None]:
    """Asks the provider what it refused, since the code under test may retry, fall back or swallow a 400."""
    __tracebackhide__ = True
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        _fail_if_refused(item, error)
        raise
    kept = getattr(item, "_excinfo", None)  # pytest keeps the errors of a `unittest` test aside.
    _fail_if_refused(item, kept[0].value if kept else None)


def _fail_if_refused(item: pytest.Item, error: BaseException | None) -> None:
    __tracebackhide__ = True
    if complaint := _complaint(item, error):
        vars(item).pop("_excinfo", None)  # pytest would report these in place of the complaint.
        ending = "" if error is None else f"\n\nThe test then raised {type(error).__name__}."
        raise pytest.fail.Exception(complaint + ending, False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    return (yield from _failing_on_invalid_requests(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """Only for requests that a fixture makes after the test's own verdict is in."""
    __tracebackhide__ = True
    return (yield from _failing_on_invalid_requests(item))


def _complaint(item: pytest.Item, error: BaseException | None) -> str | None:
    provider = item.config.stash.get(_PROVIDER, None)
    if provider is None:
        return None
    invalid, provider._invalid = provider._invalid, []
    exploration = item.stash.get(_EXPLORATION, None)
    if exploration:
        exploration.note(error)
        if (found := exploration.complaint(replayed=bool(invalid))) is not None:
            return found
    if not invalid or item.get_closest_marker("allow_invalid_requests"):
        return None
    drawings = list(dict.fromkeys(f"POST {received.path}\n{received._drawing}" for received in invalid))
    return "\n\n".join(
        (
            f"The strict provider refused {len(invalid)} of this test's requests.",
            *drawings[:_MAX_DRAWN],
            "If that is on purpose, mark the test with @pytest.mark.allow_invalid_requests.",
        )
    )
