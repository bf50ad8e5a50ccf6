"""The request as a plugin's rule sees it. Whatever a rule can reach through it is immutable, or is a copy."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from turngate.model.findings import Json, Path, show_path
from turngate.model.json.decoding import Unreadable, as_text, decode, encode, wire_bytes, with_python_numbers
from turngate.model.request.display import Display
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import CALL, RESULT, WHOLE, Step, View


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that the request offers. A built-in tool that has no name is known by its type."""

    param: str
    name: str
    description: str
    _schema: Any = field(repr=False)

    @property
    def schema(self) -> Any:
        """The JSON Schema of its arguments, or None."""
        return with_python_numbers(self._schema)


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call that the model made earlier."""

    param: str
    id: str
    name: str
    _arguments: Any = field(repr=False)

    @property
    def arguments(self) -> Any:
        """They are decoded where the API sends them as JSON text. Text that is not JSON stays text."""
        if type(self._arguments) is not str:
            return with_python_numbers(self._arguments)
        try:
            return decode(wire_bytes(self._arguments)).value
        except Unreadable:
            return self._arguments


@dataclass(frozen=True, slots=True)
class Result:
    """A tool's result. `id` is that of its call, and a result that is JSON has that JSON as its `text`."""

    param: str
    id: str
    text: str = field(repr=False)
    is_error: bool


@dataclass(frozen=True, slots=True)
class Text:
    """The text of one message, or of the system prompt. `role` is "system" for a developer's message too."""

    param: str
    role: str
    text: str = field(repr=False)


class Request:
    """One request, in the same form for every API. Each tool, call, result and text has its place as `param`."""

    __slots__ = ("_body", "_model", "_view")

    def __init__(self, view: View, model: str) -> None:
        self._view, self._model = view, model
        self._body: Json | None = None

    def __repr__(self) -> str:
        return f"<turngate.Request api={self.api!r}>"

    @property
    def api(self) -> str:
        return self._view.api.name

    @property
    def model(self) -> str:
        """It comes from the URL if the API names it there, and is empty if the request names none."""
        return self._model

    @property
    def body(self) -> dict[str, Any]:
        """This is a copy of the JSON body, so a change to it changes nothing that is sent."""
        if self._body is None:
            self._body = with_python_numbers(self._view.body)
        return self._body

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self._view.cached(_tools)

    @property
    def calls(self) -> tuple[Call, ...]:
        return self._view.cached(_calls)

    @property
    def results(self) -> tuple[Result, ...]:
        return self._view.cached(_results)

    @property
    def texts(self) -> tuple[Text, ...]:
        """They leave out reasoning, results and media."""
        return self._view.cached(_texts)


def _tools(view: View) -> tuple[Tool, ...]:
    return tuple(
        Tool(
            show_path(tool.entry),
            tool.known_as,
            as_text(tool.spec.get("description")),
            view.api.json_schema(tool) if tool.schema_key else tool.spec.get("parameters"),
        )
        for tool in (*view.tools, *view.inline_tools)
    )


def _steps(view: View, kind: int) -> list[Step]:
    steps = (step for step in (*view.steps, *view.unpaired) if step.kind == kind)
    return sorted(steps, key=lambda step: (step.index, step.slot))


def _calls(view: View) -> tuple[Call, ...]:
    arguments = view.api.display.arguments
    return tuple(Call(show_path(view.path(one)), one.id, one.name, arguments(one)) for one in _steps(view, CALL))


def _results(view: View) -> tuple[Result, ...]:
    display = view.api.display
    outcomes = ((step, display.outcome(step)) for step in _steps(view, RESULT))
    return tuple(
        Result(
            show_path(view.path(step)),
            step.id,
            encode(value).decode() if type(value) is dict else _text_of(display, value),
            failed,
        )
        for step, (value, failed) in outcomes
    )


def _text_of(display: Display, content: object) -> str:
    """Join the text parts of some content with line breaks."""
    if type(content) is list:
        return "\n".join(filter(None, (_text_of(display, part) for part in content)))
    if type(content) is not dict:
        return as_text(content)
    piece = display.of_part(content)
    if piece is None or piece.kind not in ("text", "refusal"):
        return ""
    return encode(piece.value).decode() if type(piece.value) is dict else _text_of(display, piece.value)


def _contents(view: View) -> Iterator[tuple[Path, str, object]]:
    """Yield the place, the role and the content of the system prompt and of each message."""
    api, body = view.api, view.body
    for key, value in body.items():
        if key != view.key and (instructions := api.display.instructions({key: value})) is not None:
            yield (key,), "system", instructions
    if type(body.get(view.key)) is str:
        yield (view.key,), "user", body[view.key]
        return
    results = {step.index for step in _steps(view, RESULT) if step.slot == WHOLE}
    for index, entry in enumerate(view.items):
        role = api.role(entry)
        if index not in results and (role or not api.is_assistants(entry)):
            yield (view.key, index), "system" if role in INSTRUCTING else role or "user", entry.get(api.content_key)


def _texts(view: View) -> tuple[Text, ...]:
    found = ((path, role, _text_of(view.api.display, content)) for path, role, content in _contents(view))
    return tuple(Text(show_path(path), role, text) for path, role, text in found if text)
