"""Checks requests inside an SDK's client, just before `extra_body` is merged into the body.

Both SDKs send everything through `client.post(path, body=..., options={"extra_json": ...})`. Their resources take
`post` from the client when they are first used, so replacing it on a fresh copy covers `stream`, `parse` and the rest.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NoReturn, TypeVar, cast, get_args

from turngate.client.frameworks import advice
from turngate.client.sending import Sender, Shared
from turngate.engine.check import Checker
from turngate.engine.trim.overflow import Trim
from turngate.model.findings import History, Level
from turngate.model.text import unknown
from turngate.plugins.loading import Place, Plugins, load

Client = TypeVar("Client")
Mode = Literal["enforce", "observe", "repair", "rescue"]


def guard(
    client: Client,
    mode: Mode = "enforce",
    trim: Trim = "off",
    *,
    profile: str | None = None,
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Client:
    """Returns a copy of an `openai` or `anthropic` client that treats each request as the proxy does in `mode`.

    Where the proxy would reject a request, the copy raises RequestRejected. Without `profile`, the client's base URL
    selects one. The client that you pass stays unguarded.
    """
    for name, value, known in (("mode", mode, get_args(Mode)), ("trim", trim, get_args(Trim))):
        if value not in known:
            raise ValueError(unknown(name, str(value), known))
    if trim != "off" and mode != "rescue":
        raise ValueError(f'trim="{trim}" works only with mode="rescue"')
    if history == "projected":
        raise ValueError('the guard does not project: for history="projected", use turngate.project or the proxy')
    # A bad option fails here, and not at the first request.
    base = Checker(profile or "generic", history, rules, catalogue=load(plugins, providers))
    if isinstance(client, type):
        raise TypeError(f"turngate.guard takes a client, not its class: write {client.__name__}() with the brackets")
    if not all(callable(getattr(client, name, None)) for name in ("post", "copy", "request")):
        raise TypeError(
            f"turngate.guard takes an openai or anthropic client, not {type(client).__name__}. {advice(client)}"
        )
    _require_separate_extra_body(client)
    shared = Shared(mode, trim)

    def protect(fresh: Any) -> Any:
        url = fresh.base_url
        checker = base.replace(profile=profile or base.catalogue.profile_of(url.host, url.port, url.path))
        _replace_post(fresh, Sender(fresh, checker, shared).as_post())
        copy = fresh.copy
        fresh.copy = fresh.with_options = functools.wraps(copy)(lambda *args, **kwargs: protect(copy(*args, **kwargs)))
        return fresh

    return cast(Client, protect(_fresh_copy(client)))


def _fresh_copy(client: Any) -> Any:
    """Calls the class's `copy`, not our wrapper, so that guarding a guarded client replaces its options."""
    fresh = type(client).copy(client)
    fresh._turngate_original = client  # They share a connection pool, which must stay open.
    return fresh


def _replace_post(client: Any, post: Callable[..., Any]) -> None:
    """The Bedrock and Vertex clients make their resources at once, so those are made again."""
    client.post = post
    for name, resource in list(vars(client).items()):
        if getattr(resource, "_client", None) is client and hasattr(resource, "_post"):
            setattr(client, name, type(resource)(client))


class _Stop(BaseException):
    pass


def _require_separate_extra_body(client: Any) -> None:
    """Makes a request that goes nowhere, to see that this SDK still works as the guard needs it to."""
    seen: dict[str, Any] = {}

    def note(*args: Any, **kwargs: Any) -> NoReturn:
        seen.update(kwargs)
        raise _Stop

    def stop(*args: Any, **kwargs: Any) -> NoReturn:
        raise _Stop

    probe = _fresh_copy(client)
    probe.request = stop
    _replace_post(probe, note)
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
