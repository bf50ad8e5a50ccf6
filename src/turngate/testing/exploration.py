"""Runs one pytest test many times against odd replies, and reports it once."""

import warnings
from collections.abc import Generator
from typing import cast

import pytest
from _pytest.runner import runtestprotocol  # pytest has no public way to run a test again with new fixtures.

from turngate.mock.director import Director
from turngate.mock.moves import Move
from turngate.mock.search import Broken, search
from turngate.model.findings import RequestRejected

_NOT_REPLAYED = (
    "\n\nThe script did not lead there again just now. The test may keep state between runs, or send several requests "
    "at once."
)


class Exploration:
    """The first run is an ordinary one, in which everything counts.

    In the explored runs only a broken request counts: a sound agent may raise on a 500, and the test's assertions were
    written for other replies. The last run replays what was found, or is skipped. It ends the wider fixtures.
    """

    def __init__(self, item: pytest.Item, director: Director) -> None:
        self._item, self._director = item, director
        self._properties = list(item.user_properties)  # These were set when the test was collected.
        self._moves: list[Move] | None = None  # It is None except in an explored run.
        self._found: Broken | None = None
        self._raised = self._timed_out = self._complained = self._guard_rejected = False

    def run(self, runs: int, nextitem: pytest.Item | None) -> None:
        item = self._item
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        parent = cast(pytest.Item, item.parent)  # With this as the next item, only the test's own fixtures end.
        reports = self._run_once(parent)
        if not self._raised and self._director.was_asked:
            reports = self._search(runs, parent) or reports
        elif not self._raised:
            self._warn("explore did nothing, because this test sent no request to the strict provider.")
        if self._found:
            reports = self._run_once(nextitem)
        else:
            item.own_markers.append(pytest.mark.skip("This run only ends the wider fixtures.").mark)
            teardown = self._run_once(nextitem)[-1]
            item.own_markers.pop()
            reports[-1] = teardown if teardown.failed else reports[-1]
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _search(self, runs: int, parent: pytest.Item) -> list[pytest.TestReport] | None:
        """Returns a run's reports only if the test's time limit ended that run."""
        searching = search(runs)
        try:
            self._moves = next(searching)
            while True:
                reports = self._run_once(parent)
                if self._timed_out:
                    return reports
                self._moves = searching.send(self._director.broken)
        except StopIteration as end:
            self._found = end.value
            return None
        finally:
            self._moves = None

    def _warn(self, text: str) -> None:
        """pytest shows this in its summary. A plain warning could raise, and no test is running now."""
        file, line, _ = self._item.location
        message = warnings.WarningMessage(pytest.PytestWarning(text), pytest.PytestWarning, file, (line or 0) + 1)
        details = {"warning_message": message, "when": "runtest", "nodeid": self._item.nodeid, "location": None}
        self._item.config.hook.pytest_warning_recorded.call_historic(kwargs=details)

    def _run_once(self, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        item = self._item
        item._report_sections.clear()
        item.user_properties[:] = self._properties
        if vars(item).get("_instance") is not None:  # A method gets a new instance of its class.
            del vars(item)["_instance"]
            vars(item)["_obj"] = None
        return runtestprotocol(item, log=False, nextitem=nextitem)

    def direct(self) -> None:
        """Gives the provider its replies for the run that is about to start."""
        self._guard_rejected = False
        self._director.reset(self._moves)
        self._director.queue.extend(self._found.replies if self._found else ())

    def reporting(self, call: pytest.CallInfo[None]) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Hides the exceptions of an explored run, which also keeps --pdb from stopping at them."""
        if self._moves is not None and (kept := vars(self._item).pop("_excinfo", None)):
            call.excinfo = kept[0]  # pytest keeps the errors of a `unittest` test aside.
        error = call.excinfo.value if call.excinfo else None
        self.note(error)
        self._timed_out |= isinstance(error, pytest.fail.Exception) and "from pytest-timeout" in str(error)
        hidden = self._moves is not None and error is not None and not self._timed_out
        if hidden:
            call.excinfo = None
        report = yield
        if hidden and call.when == "setup":
            report.outcome = "skipped"
        self._raised |= call.excinfo is not None
        return report

    def note(self, error: BaseException | None) -> None:
        """Counts a request that `turngate.guard` rejected, since the provider never sees that one."""
        seen = []
        while error is not None and error not in seen:  # A framework may have wrapped it.
            if isinstance(error, RequestRejected):
                self._director.note_broken(f"turngate.guard rejected it:\n{error}")
                self._guard_rejected = True
            seen.append(error)
            error = error.__cause__ or error.__context__

    def complaint(self, *, replayed: bool) -> str | None:
        """Returns None outside the replay. In the replay it returns the test's failure once, and then no text."""
        if self._found is None:
            return None
        if self._complained:
            return ""
        self._complained = True
        return (
            f"Exploring led to a broken request.\n\n{self._found.description}\n\n"
            "To replay it, run this before the test's first request, in place of any other script:\n\n"
            f"{self._found.as_python()}{'' if replayed or self._guard_rejected else _NOT_REPLAYED}"
        )
