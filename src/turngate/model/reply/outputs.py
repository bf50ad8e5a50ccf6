"""A reply as the reply rules see it, and what its request asked of it. Both are the same for every API."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import TooDeep, Unreadable, decode, wire_bytes
from turngate.model.reply.validation import Validate, validate

# "normal": the model chose to stop, with or without calls. "other": a filter, a refusal, a pause, or nothing said.
Finish: TypeAlias = Literal["normal", "length", "other"]
UNJUDGED: Final = ...  # The `arguments` of a call that takes free text, or has a form of its own.


class NotJson(NamedTuple):
    """Stands for arguments that do not parse. `cause` quotes none of them."""

    cause: str


class OutputCall(NamedTuple):
    path: Path  # In the reply as it would be in one piece.
    id: str | None  # None where the API needs none, and empty where one is missing.
    name: str | None  # None for a kind of call that has none, and empty where one is missing.
    arguments: Any = UNJUDGED  # A JSON value or NotJson. None for null, and for a blank string.
    unfinished: bool = False  # Nothing shows that the model got to its end. It counts only at the token limit.
    hosted: bool = False  # The provider runs it. It satisfies a forced choice, and is not judged.
    grouped: bool = False  # It names a namespace or a toolset, whose members the request may not list.


class Failure(NamedTuple):
    """The provider's own word, in a reply with status 200, that it could not produce the answer."""

    meaning: str  # It completes "the provider says that".
    remedy: str | None = None
    mild: bool = False  # What the reply does hold is fit for use.


MALFORMED = Failure("the model's output was malformed")


class Unchecked(Fault):
    """A rule yields this for a part of the reply that it could not judge."""


class Output(NamedTuple):
    """One answer. A reply has one for each choice."""

    path: Path
    finish: Finish
    text: str = ""  # Not reasoning. Of a stream, only its gist.
    calls: Sequence[OutputCall] = ()
    has_more: bool = False  # It holds something that is no text, call or reasoning, such as an image.
    failure: Failure | None = None


class Asked(NamedTuple):
    """All that is kept of a request while its reply comes."""

    model: str = ""
    tools: Collection[str] = ()
    hidden_tools: bool = False  # The model may have tools that `tools` does not name.
    hosted_tools: bool = False  # The provider may run a tool, and show no call of it.
    forces: bool = False
    forbids: bool = False
    allowed: Sequence[str] = ()  # If any, the model may call only these.
    wants_answer: bool = True
    used_ids: Collection[str] = ()
    schemas: Mapping[str, Any] = {}  # By tool, and only if a rule needs them.
    validate: Validate = validate  # It holds a value to one of `schemas`.
    name_forms: Sequence[re.Pattern[str]] = ()  # What this provider takes back as the name of a call.


def parsed_arguments(given: object) -> Any:
    """For an API that writes arguments as JSON in a string. Some servers send the value itself."""
    if type(given) is not str:
        return given
    if not given.strip():
        return None
    try:
        return decode(wire_bytes(given)).value
    except TooDeep:
        return UNJUDGED
    except Unreadable as error:
        return NotJson(str(error).removeprefix("the body ").removeprefix("is not JSON: ").removesuffix("."))
