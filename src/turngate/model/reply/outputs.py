"""Defines a reply as the reply rules see it, and what its request asked for. Both are the same for every API."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import TooDeep, Unreadable, decode, wire_bytes
from turngate.model.reply.validation import Validate, validate

# "normal" means that the model chose to stop. "other" is a filter, a refusal, a pause, or no stated reason.
Finish: TypeAlias = Literal["normal", "length", "other"]
UNJUDGED: Final = ...  # This stands for the `arguments` of a call that takes free text, or has a form of its own.


class NotJson(NamedTuple):
    """Stands for arguments that do not parse. `cause` quotes none of them."""

    cause: str


class OutputCall(NamedTuple):
    path: Path  # This is the call's place in the equivalent unstreamed reply.
    id: str | None  # It is None if the API needs no id, and empty if the id is missing.
    name: str | None  # It is None if this kind of call has no name, and empty if the name is missing.
    arguments: Any = UNJUDGED  # It is a JSON value or NotJson. Null and a blank string both give None.
    unfinished: bool = False  # The call may have been cut short. That matters only at the token limit.
    hosted: bool = False  # The provider runs it. It satisfies a forced choice, and is not judged.
    grouped: bool = False  # It names a namespace or a toolset, whose members the request may not list.


class Failure(NamedTuple):
    """Describes a reply with status 200 in which the provider says that it could not produce the answer."""

    meaning: str  # It completes "the provider says that".
    remedy: str | None = None
    mild: bool = False  # The rest of the reply is still usable.


MALFORMED = Failure("the model's output was malformed")


class Unchecked(Fault):
    """A rule yields this for a part of the reply that it could not judge."""


class Output(NamedTuple):
    """Holds one choice of a reply."""

    path: Path
    finish: Finish
    text: str = ""  # This excludes reasoning. For a stream it is only the gist.
    calls: Sequence[OutputCall] = ()
    has_more: bool = False  # It holds something that is no text, call or reasoning, such as an image.
    failure: Failure | None = None


class Asked(NamedTuple):
    """Holds what is kept of a request while its reply arrives."""

    model: str = ""
    tools: Collection[str] = ()
    hidden_tools: bool = False  # The model may have tools that `tools` does not name.
    hosted_tools: bool = False  # The provider may run a tool, and show no call of it.
    forces: bool = False
    forbids: bool = False
    allowed: Sequence[str] = ()  # If this is not empty, the model may call only these tools.
    wants_answer: bool = True
    used_ids: Collection[str] = ()
    schemas: Mapping[str, Any] = {}  # These are keyed by tool name, and kept only if a rule needs them.
    validate: Validate = validate  # This validates a value against one of `schemas`.
    name_forms: Sequence[re.Pattern[str]] = ()  # The provider accepts a replayed call's name in these forms.


def parsed_arguments(given: object) -> Any:
    """Parses arguments that an API writes as JSON in a string. Some servers send the value itself."""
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
