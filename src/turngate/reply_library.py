"""`turngate.check_reply`."""

from collections.abc import Mapping
from typing import Any

from turngate.engine.check import Checker
from turngate.engine.judge import check_saved
from turngate.model.findings import Api, Level, Report
from turngate.model.route import Facts


def check_reply(
    request: Mapping[str, Any] | bytes | str,
    reply: Mapping[str, Any] | bytes | str,
    api: Api | None = None,
    *,
    profile: str = "generic",
    rules: Mapping[str, Level] | None = None,
    model: str | None = None,
) -> Report:
    """Check a model's reply against its request. `reply` is a dict, or the bytes of a JSON reply or of a whole stream.

    A reply that cannot be read gets the warning `unreadable_reply`. Only a bad `api`, `profile` or `rules` raises
    ValueError.
    """
    return check_saved(Checker(profile, rules=rules), request, reply, api, Facts(model))
