"""The view of a request that is the same for all three APIs, and remembers where each thing stood.

A reader fills it in one pass. Pairing, the contract rules, the outline and repair work on it alone.
"""

from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Api, Fault, Json, Path
from turngate.core.text import kind_of

CALL: Final = 0
RESULT: Final = 1
ASIDE: Final = 2  # Stands in the way of results, but within their turn: text among a user's result blocks.
BREAK: Final = 3  # Ends the turn in which results may come.

WHOLE: Final = -1  # The `slot` of a step that is a whole message or item.


@dataclass(slots=True)
class Step:
    """A call, a result, or the first other thing after one."""

    kind: int
    index: int  # In the transcript.
    slot: int  # In the message's list of calls or blocks.
    raw: Json
    id: str = ""
    name: str = ""
    arguments: Any = None
    turn: int = -1  # Calls made together share it: the index at which their turn starts.
    optional: bool = False  # Needs no partner: async, run by the server, or already reported as misplaced.
    repeatable: bool = False  # A result that a later one may follow, or a call whose id we cannot vouch for.


class Tool(NamedTuple):
    path: Path
    name: str  # Empty for a hosted tool that has none.
    spec: Json  # The object that holds the name, the schema and `strict`.
    schema_key: str | None  # Set for a function of the caller's own.


class Schema(NamedTuple):
    path: Path
    root: Any
    strict: bool


@dataclass(slots=True)
class Choice:
    """What `tool_choice`, or the legacy `function_call`, asks for."""

    key: str
    forces: bool
    names: list[tuple[Path, str]] = field(default_factory=list)


@dataclass(slots=True)
class View:
    api: Api
    body: Json
    key: str  # The field that holds the transcript.
    slot_key: str  # The field of a message that a step's `slot` counts in.
    model: str = ""
    items: list[Json] = field(default_factory=list)  # An unreadable entry is an empty object here.
    steps: list[Step] = field(default_factory=list)
    calls: list[Step] = field(default_factory=list)
    unpaired: list[Step] = field(default_factory=list)  # Legacy and server-side calls and results.
    structured: list[int] = field(default_factory=list)  # Content that is no string (on Chat: nor null beside calls).
    item_keys: set[str] = field(default_factory=set)  # Every message key, unless it is in its usual place.
    inner_keys: set[str] = field(default_factory=set)  # Every key of every call or block.
    tools: list[Tool] = field(default_factory=list)
    schemas: list[Schema] | None = None  # Those of the tools, once a rule has asked for them.
    choices: list[Choice] = field(default_factory=list)
    shape_faults: list[Fault] = field(default_factory=list)
    misplaced: list[Fault] = field(default_factory=list)

    results_adjoin: bool = True  # Results must come directly after their calls.
    server_state: bool = False  # Part of the conversation is held by the provider.
    hidden_calls: bool = False  # A result may answer a call that the request does not show.
    hidden_results: bool = False
    hidden_tools: bool = False
    inline_tools: set[str] = field(default_factory=set)  # The names of tools that the transcript itself supplies.
    paused: bool = False  # The request goes on with its last turn, or asks for no reply: it may end anywhere.

    def path(self, step: Step, *rest: str) -> Path:
        if step.slot == WHOLE:
            return (self.key, step.index, *rest)
        return (self.key, step.index, self.slot_key, step.slot, *rest)

    def id_path(self, step: Step) -> Path:
        if self.api == "responses":
            return self.path(step, "call_id")
        if step.kind == CALL:
            return self.path(step, "id")
        return self.path(step, "tool_call_id" if self.api == "chat" else "tool_use_id")

    def at(self, index: int) -> str:
        return f"{self.key}[{index}]"

    def supply(self, tools: object) -> None:
        """Note tools that stand outside `tools`. The provider's rules on declarations are not known to hold there."""
        for tool in map(as_object, as_list(tools)):
            spec = as_object(tool.get("function") or tool.get("custom")) or tool
            self.inline_tools.add(as_text(spec.get("name")))
            self.supply(tool.get("tools"))

    def wrong_type(self, path: Path, value: object, wanted: str) -> None:
        """Note that the rules cannot read something."""
        if len(self.shape_faults) < 1000:  # Far more than any report shows.
            found = "absent or null" if value is None else kind_of(value)
            self.shape_faults.append(Fault(path, f"this must be {wanted}, but it is {found}."))

    def objects(self, path: Path, value: object) -> list[Json]:
        """The entries of an optional list of objects, with an empty object for each one that is none."""
        if type(value) is not list:
            if value is not None:
                self.wrong_type(path, value, "a list")
            return []
        if set(map(type, value)) <= {dict}:
            return value
        entries = []
        for position, entry in enumerate(value):
            if type(entry) is not dict:
                self.wrong_type((*path, position), entry, "an object")
            entries.append(entry if type(entry) is dict else {})
        return entries

    def text(self, path: Path, value: object, *, required: bool = True) -> str:
        if type(value) is str:
            return value
        if required or value is not None:
            self.wrong_type(path, value, "a string")
        return ""
