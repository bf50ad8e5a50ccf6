"""The check as an assertion."""

from collections.abc import Mapping

from turngate.engine.drawing import draw_checked
from turngate.library import Body, check_with, checker_for
from turngate.model.findings import Api, History, Level
from turngate.plugins.loading import Place, Plugins


def assert_valid(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> None:
    """Raise AssertionError, with the transcript drawn around the fault, if the request would be rejected."""
    __tracebackhide__ = True
    checked = check_with(checker_for(profile, history, rules, plugins, providers), body, api)
    if not checked.report.ok:
        raise AssertionError(f"turngate would reject this request:\n\n{draw_checked(checked)}")
