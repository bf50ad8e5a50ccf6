"""Holds one package for each API, and tells which API a request uses. Each package has an `API`."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module

from turngate.apis import paths
from turngate.model.api.recognising import Likeness
from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Api, Json
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.route import Route
from turngate.model.request.view import View
from turngate.model.text import unknown


def _found() -> Mapping[Api, WireApi]:
    packages = (import_module(f"{__name__}.{one.name}") for one in pkgutil.iter_modules(__path__) if one.ispkg)
    return {api.name: api for api in sorted((package.API for package in packages), key=lambda api: api.position)}


_PLAIN_ROLES = ("user", "assistant", "system")
APIS = _found()
DEFAULT_API = next(iter(APIS.values()))  # It is used for a body that fits any API, and for errors on other routes.


def named(name: Api) -> WireApi:
    if not isinstance(name, str) or name not in APIS:
        raise ValueError(unknown("api", str(name), APIS))
    return APIS[name]


def route(path: str) -> Route | None:
    plain = "/" + "/".join(part for part in paths.segments(path) if part != ".")
    return next(filter(None, (api.match(plain) for api in APIS.values())), None)


def owner_of(path: str) -> WireApi:
    """Returns the API whose SDK calls a route that we may not check, such as /v1/messages/batches."""
    plain = "/" + "/".join(paths.segments(path)).casefold() + "/"
    return next((api for api in APIS.values() if api.owns(plain)), DEFAULT_API)


def transcript_key(api: Api | None) -> str:
    """A stored record may name an API that this release lacks."""
    return APIS.get(api or "", DEFAULT_API).transcript_key


def read(body: Json, api: Api, model: str | None = None) -> View:
    """Reads a body into a view. `model` comes from the path, and is used if the body names none."""
    view = View(APIS[api], APIS[api].normal_form(body), model or "")
    view.api.read(view)
    view.model = view.api.model_name(view.text(("model",), body.get("model"), required=False)) or view.model
    return view


def api_of_transcript(entries: list[object]) -> WireApi | None:
    """Returns the API that a list of messages is written for, if its form shows that."""
    hint = None
    for entry in map(as_object, entries):
        if len(entry) == 2 and type(entry.get("content")) is str and entry.get("role") in _PLAIN_ROLES:
            continue  # A plain text message fits several APIs, and most entries are one.
        for api in APIS.values():
            likeness = api.likeness_of_entry(entry)
            if likeness == Likeness.CERTAIN:
                return api
            hint = api if likeness else hint
    return hint


def as_request(entries: list[object], api: Api | None) -> tuple[Json, Api]:
    """Wraps a bare list of messages as a request body."""
    chosen = named(api) if api else api_of_transcript(entries) or APIS[detect({DEFAULT_API.transcript_key: entries})]
    return {chosen.transcript_key: entries}, chosen.name


def detect(body: Json) -> Api:
    """Returns the API that a request was written for. Its transcript counts for more than its other fields."""
    by_fields = max(APIS.values(), key=lambda api: api.likeness_of_body(body))
    shown = api_of_transcript(as_list(body.get(by_fields.transcript_key)))
    return (shown if shown and shown.transcript_key == by_fields.transcript_key else by_fields).name
