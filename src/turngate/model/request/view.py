"""Defines the view of a request, which is the same for every API and remembers where each thing was.

A reader fills it in one pass. Pairing, the contract rules, the outline and repair work on it alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from operator import eq, itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar

from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at
from turngate.model.text import kind_of

if TYPE_CHECKING:
    from turngate.model.api.wire_api import WireApi

CALL: Final = 0
RESULT: Final = 1
ASIDE: Final = 2  # This step comes before results within their own turn, as text among a user's result blocks does.
BREAK: Final = 3  # This step ends the turn in which results may come.

WHOLE: Final = -1  # This is the `slot` of a step that is a whole message or item.
_ONLY_OBJECTS = frozenset({dict})
_T = TypeVar("_T")


@dataclass(slots=True)
class Step:
    """A step is a call, a result, or the first other thing that follows one."""

    kind: int
    index: int  # This is the entry's index in the transcript.
    slot: int  # This is the index in the entry's list of calls or blocks.
    raw: Json
    id: str = ""
    name: str = ""
    arguments: Any = None
    turn: int = -1  # This is the index at which the turn starts. Calls that were made together share it.
    # It needs no partner, because it is async, run by the server, or already reported as misplaced.
    optional: bool = False
    # Its id may recur: it is a result that another may follow, or a call whose id may not be unique.
    repeatable: bool = False
    pieces: Sequence["Step"] = ()  # These are the later parts of a call that was stored as it was streamed.


class Tool(NamedTuple):
    path: Path
    name: str  # It is empty for a hosted tool that has no name.
    spec: Json  # This is the object that holds the name, the schema and `strict`.
    schema_key: str | None  # It is set for the caller's own functions. Dots separate nested keys.

    @property
    def known_as(self) -> str:
        """A tool is known by its name. A built-in one may have only a type, or on Gemini only its fields."""
        return self.name or as_text(self.spec.get("type")) or ",".join(sorted(self.spec))

    @property
    def identity(self) -> str:
        """Tells the tool from the others of its request. MCP servers share one type, so each adds its label."""
        server = "" if self.name else as_text(self.spec.get("server_label") or self.spec.get("mcp_server_name"))
        return f"{self.known_as} {server}" if server else self.known_as

    @property
    def schema_keys(self) -> Path:
        return tuple(self.schema_key.split(".")) if self.schema_key else ()

    @property
    def schema(self) -> Any:
        """Returns the schema as it is written. `api.json_schema` converts it to JSON Schema."""
        return value_at(self.spec, self.schema_keys) if self.schema_key else None

    @property
    def entry(self) -> Path:
        """Returns the tool's place in the list that declares it."""
        return self.path if isinstance(self.path[-1], int) else self.path[:-1]


class Image(NamedTuple):
    media_type: str  # This is the declared type. It is empty for a URL.
    text: str  # This is the URL, or the string that holds the base64.
    start: int  # The base64 begins at this position in `text`. It is -1 for a URL.
    path: Path  # This leads from the part to `text`.
    type_path: Path | None = None  # This leads from the part to the media type, unless a data: URL holds that.
    bare_type: bool = False  # The type is written as "png", without "image/".


class Schema(NamedTuple):
    path: Path
    root: Any
    strict: bool


@dataclass(slots=True)
class Choice:
    """Holds what `tool_choice`, or the legacy `function_call`, asks for."""

    key: str
    forces: bool
    names: list[tuple[Path, str]] = field(default_factory=list)
    forbids: bool = False  # No call may be made.
    inside: Path = ()  # This is the place of the object that holds `key`, if that is not the body itself.

    @property
    def path(self) -> Path:
        return (*self.inside, self.key)


@dataclass(slots=True)
class View:
    api: "WireApi"
    body: Json
    model: str = ""
    # This is the transcript. An unreadable entry is an empty object here.
    items: list[Json] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    calls: list[Step] = field(default_factory=list)
    unpaired: list[Step] = field(default_factory=list)  # These are legacy and server-side calls and results.
    tools: list[Tool] = field(default_factory=list)
    inline_tools: list[Tool] = field(default_factory=list)  # These tools are declared inside the transcript.
    tool_changes: list[Path] = field(default_factory=list)  # At these places the transcript adds or withdraws tools.
    choices: list[Choice] = field(default_factory=list)
    shape_faults: list[Fault] = field(default_factory=list)
    misplaced: list[Fault] = field(default_factory=list)
    # These are fields that stand in two spellings, on an API that has two.
    respelt: list[Fault] = field(default_factory=list)
    runs_on: set[int] = field(default_factory=set)  # These are the entries that end between two pieces of a call.

    # These indexes spare most rules a walk through a long transcript.
    structured: list[int] = field(default_factory=list)  # These are the entries whose content is more than plain text.
    item_keys: set[str] = field(default_factory=set)  # It holds every key of every entry.
    inner_keys: set[str] = field(default_factory=set)  # It holds every key of every call or block.
    schemas: list[Schema] | None = None  # This caches the tools' schemas, once a rule has asked for them.
    schema_nodes: list[tuple[Schema, Path, Json]] | None = None  # This caches the nodes of those schemas.
    _images: list[tuple[Path, Image]] | None = None
    _parts: list[tuple[Path, Any]] | None = None
    _all_parts: list[tuple[Path, Json]] | None = None
    _cache: dict[object, Any] = field(default_factory=dict)
    _columns: dict[str, list[Any]] = field(default_factory=dict)
    _part_columns: dict[str, list[Any]] = field(default_factory=dict)

    # These say what the request cannot show.
    server_state: bool = False  # Part of the conversation is held by the provider.
    hidden_calls: bool = False  # A result may answer a call that the request does not show.
    hidden_results: bool = False
    hidden_tools: bool = False
    paused: bool = False  # The request continues its last turn, or asks for no reply, so it may end anywhere.

    @property
    def key(self) -> str:
        return self.api.transcript_key

    def path(self, step: Step, *rest: str) -> Path:
        if step.slot == WHOLE:
            return (self.key, step.index, *rest)
        return (self.key, step.index, self.api.slot_key, step.slot, *rest)

    def id_path(self, step: Step) -> Path:
        return self.path(step, *self.api.id_keys(step))

    def pairing_path(self, step: Step) -> Path:
        """Returns the place of a step's id, or the step's own place if it is paired without an id."""
        return self.id_path(step) if value_at(step.raw, self.api.id_keys(step)) else self.path(step)

    def parts(self) -> list[tuple[Path, Any]]:
        """Returns the parts or blocks of every entry whose content is a list. They may be of any type."""
        if self._parts is None:
            key, content_key, items = self.key, self.api.content_key, self.items
            self._parts = [
                ((key, index, content_key, slot), part)
                for index in self.structured
                if type(content := items[index].get(content_key)) is list
                for slot, part in enumerate(content)
            ]
        return self._parts

    def images(self) -> list[tuple[Path, Image]]:
        if self._images is None:
            image_of = self.api.image
            self._images = [(path, image) for path, part in self.all_parts() if (image := image_of(part))]
        return self._images

    def all_parts(self) -> list[tuple[Path, Json]]:
        """Returns the parts that are objects, including those inside results."""
        if self._all_parts is None:
            self._all_parts = list(self.api.all_parts(self))
        return self._all_parts

    def cached(self, compute: Callable[["View"], _T]) -> _T:
        """Calls `compute` once for this view, so that a fix need not walk the request again for each fault."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        value: _T = self._cache[compute]
        return value

    def column(self, key: str) -> list[Any]:
        """Returns one field of every entry, or None. `in`, `any` and `all` search it much faster than a loop could."""
        if key not in self._columns:
            self._columns[key] = list(map(dict.get, self.items, repeat(key)))
        return self._columns[key]

    def part_column(self, key: str) -> list[Any]:
        """Returns one field of every part in `all_parts`, as `column` does for entries."""
        if key not in self._part_columns:
            self._part_columns[key] = list(map(dict.get, map(itemgetter(1), self.all_parts()), repeat(key)))
        return self._part_columns[key]

    def entries_where(self, key: str, value: object) -> list[tuple[int, Json]]:
        """Returns the entries whose field `key` equals `value`, each with its index."""
        if key not in self.item_keys or value not in self.column(key):
            return []
        return list(compress(enumerate(self.items), map(eq, self.column(key), repeat(value))))

    def parts_of_type(self, kind: str) -> list[tuple[Path, Json]]:
        if kind not in self.part_column("type"):
            return []
        return list(compress(self.all_parts(), map(eq, self.part_column("type"), repeat(kind))))

    def read_transcript(self, value: object) -> None:
        self.items = self.objects((self.key,), value)
        self.item_keys.update(*self.items)

    def was_unreadable(self, index: int) -> bool:
        """Tells whether this entry is a placeholder for a value that was not an object, and has been reported."""
        return self.body[self.key][index] is not self.items[index]

    def at(self, index: int) -> str:
        return f"{self.key}[{index}]"

    def supply(self, path: Path, tool: object) -> None:
        """Note a tool that stands outside `tools`. Providers' rules on declarations are not known to hold there."""
        declared = as_object(tool)
        spec = as_object(declared.get("function") or declared.get("custom")) or declared
        self.inline_tools.append(Tool(path, as_text(spec.get("name")), spec, None))
        for member in as_list(declared.get("tools")):
            self.supply(path, member)

    def wrong_type(self, path: Path, value: object, wanted: str) -> None:
        """Note that the rules cannot read something."""
        if len(self.shape_faults) < 1000:  # This is far more than any report shows.
            found = "absent or null" if value is None else kind_of(value)
            self.shape_faults.append(Fault(path, f"this must be {wanted}, but it is {found}."))

    def objects(self, path: Path, value: object) -> list[Json]:
        """Returns the entries of an optional list of objects. Any other value in it becomes an empty object."""
        if type(value) is not list:
            if value is not None:
                self.wrong_type(path, value, "a list")
            return []
        if _ONLY_OBJECTS.issuperset(map(type, value)):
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
