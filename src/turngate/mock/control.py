"""The routes through which a test in any language scripts the strict provider, or explores with it."""

from collections.abc import Callable
from typing import Any

from turngate import apis
from turngate.mock import script
from turngate.mock.director import Director
from turngate.mock.search import search
from turngate.model.findings import Json
from turngate.model.json.decoding import Unreadable, as_object, decode

Command = Callable[[Any, Director], Json]


def _script(replies: Any, director: Director) -> Json:
    if not isinstance(replies, list):
        raise ValueError("the body must be a JSON list of replies")
    parsed = script.parse(replies)
    director.search = None
    director.reset()
    director.queue.extend(parsed)
    return {"replies": len(parsed)}


def _explore(options: Any, director: Director) -> Json:
    runs = as_object(options).get("runs")
    if type(runs) is not int or runs < 1:
        raise ValueError('the body must give a number of runs, as in {"runs": 25}')
    director.search = search(runs)
    director.reset(next(director.search))
    return {"again": True, "failure": None}


def _next(_: Any, director: Director) -> Json:
    if director.search is None:
        raise ValueError("no exploration is under way. POST to /mock/explore first, from one test at a time")
    try:
        director.reset(director.search.send(director.broken))
    except StopIteration as end:
        director.search, found = None, end.value
        director.reset()
        failure = found and f"{found.description}\n\nThis script replays it:\n{found.as_json()}"
        return {"again": False, "failure": failure}
    return {"again": True, "failure": None}


_COMMANDS: dict[str, Command] = {"script": _script, "explore": _explore, "next": _next}


def command_at(path: str) -> Command | None:
    """Any prefix is allowed, so that a test can add the route to whichever base URL it has."""
    _, found, name = path.rpartition("/mock/")
    return _COMMANDS.get(name) if found else None


def obey(command: Command, data: bytes, director: Director) -> tuple[int, Json]:
    """Returns the status and the body of the answer."""
    try:
        return 200, command(decode(data).value if data else None, director)
    except Unreadable:
        problem = "the body is not JSON"
    except ValueError as error:
        problem = str(error)
    fields = {"message": f"turngate: {problem}.", "type": "invalid_request_error", "code": None, "param": None}
    return 400, apis.DEFAULT_API.replies.error_body(fields, "")
