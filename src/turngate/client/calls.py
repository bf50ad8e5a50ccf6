"""Reads one call of an SDK's `post(path, body=..., options={"extra_json": ...})`, and gives it an edited body."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from turngate import apis
from turngate.client.values import is_left_out, plain, refuse, replayable, stand_in
from turngate.engine.check import Checker
from turngate.engine.rescue.idempotency import idempotency_key
from turngate.model.findings import Finding
from turngate.model.json.decoding import as_text, encode
from turngate.model.request.route import Facts, Route
from turngate.rules.contract.body import overrides, reserved_field_override


class Call(NamedTuple):
    arguments: dict[str, Any]  # These are the caller's, in a form that can be sent more than once.
    headers: dict[str, Any]  # The client's and the call's are merged, under names in lower case.
    route: Route
    facts: Facts
    data: bytes  # This is the body with `extra_body` merged into it.
    overrides: list[Finding]  # These are the faults of `extra_body`, which the merged body no longer shows.

    def with_body(self, body: bytes | None) -> dict[str, Any]:
        """Returns the arguments that send `body`. None stands for the caller's own."""
        options = dict(self.arguments.get("options") or {})
        if body is None:
            return {**self.arguments, "options": options}
        options.pop("extra_json", None)
        if keys := {name: key for name, key in self.headers.items() if name.endswith("idempotency-key") and key}:
            others = {name: value for name, value in (options.get("headers") or {}).items() if name.lower() not in keys}
            options["headers"] = others | {name: idempotency_key(key.encode(), body) for name, key in keys.items()}
        if key := options.get("idempotency_key"):
            options["idempotency_key"] = idempotency_key(key.encode(), body)
        others = {name: value for name, value in self.arguments.items() if name != "content"}
        return {**others, "body": json.loads(body), "options": options}  # The SDK still routes and signs it.


def read_call(client: Any, path: str, arguments: dict[str, Any], checker: Checker, *, exact: bool) -> Call | None:
    """Returns None for a call that is not checked. With `exact`, `data` is fit to be edited and sent."""
    local = path.partition("?")[0]
    if (route := apis.route(local)) is None:
        return None
    options, body = dict(arguments.get("options") or {}), arguments.get("body")
    if isinstance(body, Mapping):
        body = replayable(body)
    extra = replayable(options.get("extra_json") or {})
    if not isinstance(extra, dict):
        raise TypeError(f"extra_body must be a mapping, not {type(options['extra_json']).__name__}")
    if extra:
        options["extra_json"] = extra
    arguments = {**arguments, "body": body, "options": options}
    merged = (*client.default_headers.items(), *(options.get("headers") or {}).items())
    headers = {name.lower(): value for name, value in merged}
    whole_route = apis.route(client.base_url.path + local) or route  # The base may name the model or the agent.
    facts = whole_route.facts(lambda name: as_text(headers.get(name)))

    given = body if isinstance(body, Mapping) else body or arguments.get("content") or {}
    if isinstance(given, bytes):
        return Call(arguments, headers, route, facts, given, [])
    if not isinstance(given, dict):
        return None  # This is a stream of bytes, which cannot be read without using it up.
    otherwise = refuse if exact else stand_in
    given = plain(given, otherwise)
    # In extra_body, a null or an Omit erases the field that the call itself set.
    wiping = [key for key, value in extra.items() if value is None or is_left_out(value)]
    added = plain(extra, otherwise)
    effective = added | {key: "wiped" for key in wiping if given.get(key) is not None}
    faults = overrides(given, ("extra_body",), effective, checker.reserved)
    data = encode({key: value for key, value in (given | added).items() if not is_left_out(extra.get(key))})
    return Call(
        arguments, headers, route, facts, data, checker.findings(reserved_field_override, route.api.name, faults)
    )
