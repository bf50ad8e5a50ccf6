"""Checks requests inside an SDK's client, just before `extra_body` is merged into the body.

Both SDKs send everything through `client.post(path, body=..., options={"extra_json": ...})`. Their resources take
`post` from the client when they are first used, so replacing it on a fresh copy covers `stream`, `parse` and the rest.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar, cast

from turngate import apis
from turngate.client.frameworks import advice
from turngate.client.values import is_left_out, plain, replayable
from turngate.engine.check import Checker
from turngate.model.findings import History, Level, Report, RequestRejected
from turngate.model.json.decoding import as_text
from turngate.plugins.loading import Place, Plugins, load
from turngate.rules.contract.body import overrides, reserved_field_override

Client = TypeVar("Client")


def guard(
    client: Client,
    *,
    profile: str | None = None,
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Client:
    """Returns a copy of an `openai` or `anthropic` client that raises RequestRejected for a broken request.

    Without `profile`, the host of the client's base URL decides. The client that you pass stays unguarded.
    """
    if history == "projected":
        raise ValueError('the guard never edits a request: for history="projected", use turngate.project or the proxy')
    # A bad option fails here, and not at the first request.
    base = Checker(profile or "generic", history, rules, catalogue=load(plugins, providers))
    if not all(callable(getattr(client, name, None)) for name in ("post", "copy", "request")):
        raise TypeError(
            f"turngate.guard takes an openai or anthropic client, not {type(client).__name__}. {advice(client)}"
        )
    _require_separate_extra_body(client)

    def protect(fresh: Any) -> Any:
        url = fresh.base_url
        checker = base.replace(profile=profile or base.catalogue.profile_of(url.host, url.port, url.path))
        fresh.post = _checked_post(fresh, checker)
        copy = fresh.copy
        fresh.copy = fresh.with_options = functools.wraps(copy)(lambda *args, **kwargs: protect(copy(*args, **kwargs)))
        return fresh

    return cast(Client, protect(_fresh_copy(client)))


def _fresh_copy(client: Any) -> Any:
    """Calls the class's `copy`, not our wrapper, so that guarding a guarded client replaces its options."""
    fresh = type(client).copy(client)
    fresh._turngate_original = client  # They share a connection pool, which must stay open.
    return fresh


def _checked_post(client: Any, checker: Checker) -> Callable[..., Any]:
    post = client.post

    def checked(path: str, arguments: dict[str, Any]) -> dict[str, Any]:
        local = path.partition("?")[0]
        route = apis.route(local)
        if route is None:
            return arguments
        api = route.api.name
        options = dict(arguments.get("options") or {})
        body = arguments.get("body")
        if isinstance(body, Mapping):
            body = arguments["body"] = replayable(dict(body))
        if extra := replayable(dict(options.get("extra_json") or {})):
            arguments["options"] = {**options, "extra_json": extra}
        merged = {**client.default_headers, **(options.get("headers") or {})}
        headers = {name.lower(): value for name, value in merged.items()}
        whole_route = apis.route(client.base_url.path + local) or route  # The base may name the model or the agent.
        facts = whole_route.facts(lambda name: as_text(headers.get(name)))

        given = plain(body) if isinstance(body, Mapping) else body or arguments.get("content") or {}
        found = []
        if isinstance(given, dict):
            # In extra_body, a null or an Omit erases the field that the call itself set.
            wiping = {key: "wiped" for key, value in extra.items() if value is None or is_left_out(value)}
            effective = {**plain(extra), **{key: mark for key, mark in wiping.items() if given.get(key) is not None}}
            faults = overrides(given, ("extra_body",), effective, checker.reserved)
            found = checker.findings(reserved_field_override, api, faults)
            given = plain({**given, **extra})
        elif not isinstance(given, bytes):
            return arguments  # This is a stream of bytes, which we cannot read without using it up.
        report = Report(checker.ranked(found + checker.check(given, api, facts).report.findings))
        if not report.ok:
            raise RequestRejected(report)
        return arguments

    async def async_post(path: str, **arguments: Any) -> Any:
        return await post(path, **checked(path, arguments))

    def sync_post(path: str, **arguments: Any) -> Any:
        return post(path, **checked(path, arguments))

    return functools.wraps(post)(async_post if inspect.iscoroutinefunction(post) else sync_post)


class _Stop(BaseException):
    pass


def _require_separate_extra_body(client: Any) -> None:
    """Make a request that goes nowhere, to see that this SDK still works as the guard needs it to."""
    seen: dict[str, Any] = {}

    def note(*args: Any, **kwargs: Any) -> NoReturn:
        seen.update(kwargs)
        raise _Stop

    def stop(*args: Any, **kwargs: Any) -> NoReturn:
        raise _Stop

    probe = _fresh_copy(client)
    probe.post, probe.request = note, stop
    with contextlib.suppress(_Stop, AttributeError, TypeError):
        resource = probe.chat.completions if hasattr(probe, "chat") else probe.messages
        call = resource.create(model="probe", messages=[], max_tokens=1, extra_body={"probe": 1})
        if inspect.iscoroutine(call):
            with contextlib.closing(call):
                call.send(None)
    body, options = seen.get("body"), seen.get("options")
    apart = isinstance(body, Mapping) and "messages" in body and "probe" not in body
    if not (apart and isinstance(options, Mapping) and options.get("extra_json") == {"probe": 1}):
        raise RuntimeError(
            f"turngate.guard cannot protect this version of {type(client).__module__.partition('.')[0]}: its post() "
            "no longer gets the body and extra_body separately. Upgrade turngate, or pin the SDK."
        )
