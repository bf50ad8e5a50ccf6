"""Takes a request apart into its options, its tools and its turns, and makes a well-formed request of any few."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Final, Literal, NamedTuple

from turngate.engine.check import Reading
from turngate.engine.diagnose import words
from turngate.model.edits.draft import replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, value_at
from turngate.model.request import options
from turngate.model.request.limits import limit_places
from turngate.model.request.view import RESULT, View

GONE: Final = object()
_NEVER_DROPPED = ("model", "model_id", "anthropic_version")
# A probe that holds the caller's text is never sent without these.
_HELD = frozenset(("stream", "store", *options.RESTRICTIONS))
_GROUPS_OF_OPTIONS = ("generation_config", "inference_config", "additional_model_request_fields")
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls", "tool_config")


class Part(NamedTuple):
    """An option, a tool, or a turn. The turn of a call also holds its result, and whatever stands between them."""

    section: Literal["option", "tool", "turn"]
    paths: tuple[Path, ...]
    kind: Hashable = None  # Parts of one kind may count towards one limit.


class Cut(NamedTuple):
    """What is left of a request. Its places are those of the whole request."""

    parts: Sequence[Part]
    changes: Mapping[Path, object] = {}  # Each is a new value, or GONE.
    names: Mapping[str, str] = {}


class Anatomy:
    """Lists the `parts` that a probe may go without, and apart from them the restrictions, which are `held`."""

    def __init__(self, reading: Reading) -> None:
        self.view = view = reading.view
        self.pairing = reading.context.pairing
        self._results = {step.index for step in view.steps if step.kind == RESULT}
        self._is_listed = type(view.body.get(view.key)) is list
        tools = list(_tools(view))
        fields = list(self._options(view.body, (), {part.paths[0][:at] for part in tools for at in (1, 2)}))
        self.held = [part for part in fields if options.snake_case(str(part.paths[0][-1])) in _HELD]
        self.parts = [*(part for part in fields if part not in self.held), *tools, *self._turns()]

    def _options(self, holder: Json, path: Path, of_tools: set[Path]) -> Iterator[Part]:
        view = self.view
        limits = limit_places(view.body, view.api)
        transcript = [(view.key,)] if self._is_listed else []  # One that is a plain string counts as an option.
        for key, value in holder.items():
            place, name = (*path, key), options.snake_case(key)
            if type(value) is dict and not path and (name in _GROUPS_OF_OPTIONS or place in of_tools):
                yield from self._options(value, place, of_tools)
            elif place not in (*of_tools, *limits, *transcript) and name not in _NEVER_DROPPED:
                yield Part("option", (place,))

    def _turns(self) -> Iterator[Part]:
        view, items = self.view, self.view.items
        reach = list(range(len(items)))  # For each entry, the last one that may not be parted from it.
        pairing, by_id = self.pairing, {step.id: step for step in view.unpaired if step.id}
        pairs = [*pairing.answers, *pairing.duplicate_results, *pairing.early]
        for one, other in (*pairs, *((step, by_id[step.id]) for step in view.unpaired if step.id)):
            reach[one.index] = max(reach[one.index], other.index)
        for at, (entry, after) in enumerate(pairwise(items)):
            is_one_reply = view.api.is_assistants(entry) and view.api.is_assistants(after) and "role" not in entry
            if is_one_reply or at in view.runs_on:
                reach[at] = max(reach[at], at + 1)
        start = 0
        for at, furthest in enumerate(accumulate(reach, max)):
            if at == furthest:
                indexes, start = range(start, at + 1), at + 1
                yield Part("turn", tuple((view.key, index) for index in indexes), frozenset(self._kinds(indexes)))

    def _kinds(self, indexes: Iterable[int]) -> Iterator[str]:
        api = self.view.api
        for index in indexes:
            yield self._speaker(index)
            yield from map(api.part_kind, map(as_object, as_list(self.view.items[index].get(api.content_key))))

    def _speaker(self, index: int) -> str:
        api, entry = self.view.api, self.view.items[index]
        if index in self._results:
            return "result"
        if api.is_assistants(entry):
            return "assistant"
        return "user" if api.role(entry) == "user" else "system" if "role" in entry else "other"

    def body(self, cut: Cut) -> Json:
        """Make the request. Wherever something was left out, a stand-in keeps it well-formed."""
        view, kept = self.view, set(cut.parts)
        dropped = {path: GONE for part in self.parts if part not in kept for path in part.paths}
        tree = _tree({**cut.changes, **dropped})
        entries = tree.pop(view.key, {}) if self._is_listed else {}
        body: Json = _applied(view.body, tree)
        if self._is_listed:
            made = ((at, _applied(entry, entries.get(at, {}))) for at, entry in enumerate(view.body[view.key]))
            body[view.key] = list(self._bridged([(at, entry) for at, entry in made if entry is not GONE]))
        elif view.key in view.body and view.key not in body:
            body[view.key] = [view.api.message("user", words.FILLER)]
        body = self._with_declarations(_without_emptied(body, view), kept)
        return words.renamed(body, cut.names) if cut.names else body

    def _bridged(self, kept: Sequence[tuple[int, Json]]) -> Iterator[Json]:
        """Entries that were neighbours stay so, since their order may be the very fault."""
        speakers = list(map(self._speaker, range(len(self.view.items))))
        last, said = -1, "nothing"
        for at, entry in (*kept, (len(speakers), None)):
            between = _bridge(said, speakers[last + 1 : at], speakers[at] if at < len(speakers) else "end")
            yield from (self.view.api.explicit_message(role, words.FILLER) for role in between)
            if at < len(speakers):
                yield entry  # type: ignore[misc]
                is_opening = speakers[at] in ("system", "other") and said == "nothing" and not between
                last, said = at, "nothing" if is_opening else speakers[at]

    def _with_declarations(self, body: Json, kept: set[Part]) -> Json:
        """A call or a choice whose tool was left out gets a bare declaration of it."""
        view, api = self.view, self.view.api
        places = {path for part in kept for path in part.paths}
        named = [tool for tool in view.tools if tool.name and tool.path[:1] == api.tools_path[:1]]
        declared = {tool.name for tool in named if any(tool.path[:at] in places for at in (2, 3, 4))}
        wanted = [call.name for call in view.calls if (view.key, call.index) in places]
        about_tools = [path for path in places if options.snake_case(str(path[0])) in _ABOUT_TOOLS and path[2:] == ()]
        if about_tools:
            wanted += [name for choice in view.choices for _, name in choice.names]
        missing = [tool.name for tool in named if tool.name in wanted and tool.name not in declared]
        present = as_list(value_at(body, api.tools_path))
        if about_tools and not present and not missing:
            missing = [tool.name for tool in named[:1]]
        stand_ins = [api.declaration(name, words.FILLER) for name in dict.fromkeys(missing)]
        return replaced(body, api.tools_path, [*present, *stand_ins]) if stand_ins else body


def _tools(view: View) -> Iterator[Part]:
    """A namespace counts as one tool."""
    entries = {tool.entry: None for tool in view.tools}
    outermost = [entry for entry in entries if not any(entry[:at] in entries for at in range(len(entry)))]
    groups = {entry[: len(view.api.tools_path) + 1] for entry in outermost}
    listed = ((*view.api.tools_path, at) for at in range(len(as_list(value_at(view.body, view.api.tools_path)))))
    for entry in (*outermost, *(place for place in listed if place not in groups)):
        yield Part("tool", (entry,), "tool")


def _bridge(said: str, left_out: Sequence[str], coming: str) -> Sequence[str]:
    """Give the roles of the turns that stand in for those left out between two speakers."""
    spoken = [speaker for speaker in left_out if speaker in ("user", "assistant", "result")]
    if coming == "end":
        return ["user"] if left_out and said not in ("user", "result") else []
    if not spoken:
        return []
    if coming == "user":
        return ["assistant"] if said in ("user", "result") else []
    opening = [] if said in ("user", "result") else ["user"]
    return [*opening, "assistant"] if coming != "assistant" and spoken[-1] == "assistant" else opening


def _without_emptied(body: Json, view: View) -> Json:
    """Providers refuse an empty list of tools, and an empty group of them or of options."""

    def tidy(value: Any, original: Any, depth: int) -> Any:
        if value is original or not depth or type(value) not in (dict, list):
            return value
        if type(value) is list:  # Gemini's tools stand in groups.
            return [one for one in value if one in original or any(as_object(one).values()) or type(one) is not dict]
        made = {key: tidy(one, as_object(original).get(key), depth - 1) for key, one in value.items()}
        return {key: one for key, one in made.items() if one not in ([], {}) or one == as_object(original).get(key)}

    groups = [key for key in body if options.snake_case(key) in (*_GROUPS_OF_OPTIONS, "functions")]
    keys = [key for key in (*groups, view.api.tools_path[0]) if key in body]
    tidied = tidy({key: body[key] for key in keys}, view.body, 3)
    return {key: tidied.get(key, value) for key, value in body.items() if key in tidied or key not in keys}


_Tree = dict[Any, Any]  # The key None holds a node's own new value.


def _tree(changes: Mapping[Path, object]) -> _Tree:
    root: _Tree = {}
    for path, value in changes.items():
        node = root
        for key in path:
            node = node.setdefault(key, {})
        node[None] = value
    return root


def _applied(value: Any, tree: _Tree) -> Any:
    if None in tree:
        return tree[None]
    if type(value) is dict:
        fields = ((key, _applied(one, tree[key]) if key in tree else one) for key, one in value.items())
        return {key: one for key, one in fields if one is not GONE}
    if type(value) is list:
        members = (_applied(one, tree[at]) if at in tree else one for at, one in enumerate(value))
        return [one for one in members if one is not GONE]
    return value
