"""Works out the `check` options that reproduce a record's verdict.

A record names its API and profile, but not the history mode or the rule overrides. These are worked out from its
findings, and options are offered only once they have given those very findings on the captured body.
"""

from collections.abc import Iterable

from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.model.findings import HISTORIES, Api, History, Json, Level, finding_json
from turngate.providers import Catalogue
from turngate.rules import shipped
from turngate.settings import Settings

_BEYOND_THE_BODY = {"policy_violation": "the proxy's policy", "session_mismatch": "the session's earlier requests"}
_MAX_ROUNDS = 5  # Turning one rule off can bring out others that it hid.


class CannotReplay(Exception):
    """The verdict cannot be reproduced. The message names what it depends on."""


def check_options(records: list[Json], body: bytes, settings: Settings) -> list[str]:
    """`settings` name the plugins and provider files, which a record does not."""
    if any(record["event"] == "upstream_rejected" for record in records):
        raise CannotReplay("the provider's own answer")
    api, profile, findings = records[0]["api"], records[0].get("profile") or "generic", records[0]["findings"]
    rules = [finding["rule"] for finding in findings]
    if causes := [cause for rule, cause in _BEYOND_THE_BODY.items() if rule in rules]:
        raise CannotReplay(" and ".join(causes))
    known = [one for one in (shipped(), settings.catalogue) if profile in one.providers and {*rules} <= {*one.rules}]
    if api not in APIS or not known:
        raise CannotReplay(
            "a plugin or a provider file that these settings do not name, or on another release. "
            "Give `turngate logs` the proxy's --config, or set TURNGATE_PLUGINS or TURNGATE_PROVIDERS"
        )
    catalogue, sources = known[0], []
    if catalogue is not shipped():
        sources = [word for plugin in settings.plugins for word in ("--plugin", plugin)]
        sources += ["--providers", str(settings.providers)] if settings.providers else []
    fitting = []
    for history in HISTORIES:
        overrides = _overrides(body, api, profile, history, findings, catalogue)
        if overrides is not None:
            options = ["--as-request", "--api", api, "--profile", profile, *sources]
            options += ["--history", history] if history != "direct" else []
            options += [word for rule, level in overrides.items() for word in ("--rule", f"{rule}={level}")]
            fitting.append(options)
    if not fitting:
        raise CannotReplay("more than the body, such as the path, a header, a policy or a limit")
    return min(fitting, key=len)


def _verdicts(findings: Iterable[Json]) -> set[tuple[str, Level, str | None]]:
    return {(finding["rule"], finding["severity"], finding["param"]) for finding in findings}


def _overrides(
    body: bytes, api: Api, profile: str, history: History, findings: list[Json], catalogue: Catalogue
) -> dict[str, Level] | None:
    wanted = _verdicts(findings)
    levels: dict[str, Level] = {finding["rule"]: finding["severity"] for finding in findings}
    overrides: dict[str, Level] = {}
    for _ in range(_MAX_ROUNDS):
        checker = Checker(profile, history, overrides, catalogue=catalogue)
        got = _verdicts(map(finding_json, checker.check(body, api).report.findings))
        if got == wanted:
            return overrides
        # Silence the extra findings first, since they may be hiding the missing ones.
        differing = {rule for rule, _, _ in got - wanted} - overrides.keys() or {rule for rule, _, _ in wanted - got}
        overrides |= {rule: levels.get(rule, "off") for rule in sorted(differing)}
    return None
