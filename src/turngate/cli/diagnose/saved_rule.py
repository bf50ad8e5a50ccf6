"""A turngate plugin that names a fault which a provider refuses. `turngate diagnose` wrote it.

Use it with `--plugin`. It goes by what the probes showed, so narrow it or widen it as you learn more.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import turngate

# The rule applies to this API and this model. A request has a fault if it has all of that fault's signs.
FOUND: dict[str, Any] = {"api": "", "model": "", "severity": "reject", "errors": [], "faults": []}

Place = tuple[Any, ...]


@turngate.rule(severity=FOUND["severity"], errors=FOUND["errors"])
def diagnosed_fault(request: turngate.Request) -> Iterator[tuple[str, str]]:
    """The provider refuses this, as `turngate diagnose` found by sending it parts of a request."""
    if request.api == FOUND["api"] and request.model in ("", FOUND["model"]):
        for signs in FOUND["faults"]:
            for place in places_of(signs, request.body):
                param = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
                yield param.removeprefix("."), signs[-1]["message"]


def places_of(signs: list[dict[str, Any]], body: dict[str, Any]) -> list[Place]:
    """Give the places of the last sign, if the body has every sign."""
    found = [
        [place for place, value in nodes(body.get(sign["in"]), (sign["in"],)) if fits(sign, place, value, body)]
        for sign in signs
    ]
    return found[-1] if all(found) else []


def nodes(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    yield place, value
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from nodes(child, (*place, key))


def fits(sign: dict[str, Any], place: Place, value: Any, body: dict[str, Any]) -> bool:
    """Tell whether one value of the body passes all the tests that the sign has."""
    text = value if isinstance(value, str) else ""
    spelt = text if "key" in sign else str(place[-1])  # A name is the value of a known field, or else a key.
    tests: dict[str, Callable[[Any], bool]] = {
        "key": lambda key: place[-1] == key and (len(place) > 1 or key in body),
        "depth": lambda depth: len(place) == depth,
        "json_type": lambda name: type(value).__name__ == name,
        "digests": lambda wanted: digest(value) in wanted,
        "holds": lambda piece: piece in text or (text[:1] == "{" and json.dumps(piece)[1:-1] in text),
        "named": lambda name: spelt == name,
        "form": lambda wanted: form(spelt) == wanted,
        "is_broken_json": lambda wanted: is_broken_json(text),
        "shape": lambda wanted: shape(value) == wanted,
        "after": lambda wanted: shape(neighbour(body, place, -1)) == wanted,
        "is_late": lambda wanted: neighbour(body, place, -1) is not None,
        "is_last": lambda wanted: neighbour(body, place, 1) is None,
        "at_least": lambda least: isinstance(value, str | list | dict) and len(value) >= least,
        "many": lambda many: sum(shape(one) == many[0] for _, one in nodes(value, ())) >= many[1],
        "bytes": lambda least: len(json.dumps(body, separators=(",", ":"))) >= least,
    }
    return all(tests[name](wanted) for name, wanted in sign.items() if name in tests)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def form(text: str) -> str:
    return re.sub(r"[^\W_]", "x", text)


def is_broken_json(text: str) -> bool:
    try:
        json.loads(text or "{}")
    except (ValueError, RecursionError):
        return True
    return False


def shape(value: Any) -> str | None:
    """Say what kind of message, block or tool a value is."""
    if not isinstance(value, dict):
        return None
    kind = str(value.get("role") or value.get("type") or min(value, default=""))
    return f"{kind} with calls" if value.get("tool_calls") else kind


def neighbour(body: Any, place: Place, offset: int) -> Any:
    for step in place[:-1]:
        body = body[step]
    is_there = isinstance(place[-1], int) and 0 <= place[-1] + offset < len(body)
    return body[place[-1] + offset] if is_there else None
