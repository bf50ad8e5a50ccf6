"""Tells the caller's `logging` what the guard found and did. Findings and edits hold none of a caller's text."""

import logging
from collections.abc import Sequence

from turngate.engine.rescue.attempts import Attempts
from turngate.model.findings import Report

_log = logging.getLogger("turngate.guard")
_MAX_SHOWN = 10


def unedited(report: Report) -> None:
    if not report.ok:
        _log.warning("turngate would reject this request: %s", _listed(report.findings))
    elif report.findings and _log.isEnabledFor(logging.INFO):
        _log.info("turngate has warnings for this request: %s", _listed(report.findings))


def repaired(attempts: Attempts) -> None:
    _log.warning("turngate repaired this request: %s", _listed(attempts.decision.edits))


def concluded(attempts: Attempts) -> None:
    calls = len(attempts.tries)
    if attempts.is_rescued:
        _log.warning("turngate rescued this request in %d calls: %s", calls, _listed(attempts.tries[-1].edits))
    elif attempts.cause or calls > 1:
        cause = attempts.cause or "the cause is not known."
        _log.warning("turngate could not rescue this request (calls: %d): %s", calls, cause)


def bug(error: Exception) -> None:
    """Names only the type, since the message may quote the request."""
    _log.error("turngate failed with %s, and left the request as it was. This is a bug.", type(error).__name__)


def _listed(items: Sequence[object]) -> str:
    more = [f"and {len(items) - _MAX_SHOWN} more"] if len(items) > _MAX_SHOWN else []
    return "\n".join([*map(str, items[:_MAX_SHOWN]), *more])
