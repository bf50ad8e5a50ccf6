"""The part of an API that reads a request into a view, and answers the rules' questions about it."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turngate.model.api.layout import Layout
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without
from turngate.model.request.view import WHOLE, Image, Schema, Step, Tool, View


class Reading(Layout):
    def normal_form(self, body: Json) -> Json:
        """Returns the body that the view is read from: `body`, or a copy that means the same to the provider."""
        return body

    def listed(self, body: Json) -> Json:
        """Returns the body with its transcript as a list. Some APIs also accept a shorter form."""
        return body

    @abstractmethod
    def read(self, view: View) -> None:
        """Fills a view from its body, in which any value may have any type."""

    def model_name(self, written: str) -> str:
        """Returns the model that a body's `model` field names."""
        return written

    # These read one entry or part.

    @abstractmethod
    def is_known(self, entry: Json) -> bool:
        """Returns False if the entry is, or holds, a kind of thing that we have not seen in the SDKs."""

    def role(self, entry: Json) -> str:
        """Returns an entry's role. The two speakers are "user" and "assistant", whatever the API calls them."""
        return as_text(entry.get("role"))

    def is_assistants(self, entry: Json) -> bool:
        return self.role(entry) == "assistant"

    def says_something(self, entry: Json) -> bool:
        """Returns False if an entry has nothing to send. Thinking does not count, as it may not be sent alone."""
        content = entry.get(self.content_key)
        if type(content) is list:
            content = any(not self.part_kind(as_object(part)).endswith("thinking") for part in content)
        return bool(content) or any(entry.get(key) for key in ("tool_calls", "function_call", "refusal", "audio"))

    def last_part(self, entry: Json) -> Json:
        content = entry.get(self.content_key)
        return {"type": "text", "text": content} if type(content) is str else as_object((as_list(content) or [0])[-1])

    def part_kind(self, part: Json) -> str:
        """Returns "text" for plain text, and a kind that ends in "thinking" or "reasoning" for reasoning."""
        return as_text(part.get("type"))

    def is_media(self, part: Json) -> bool:
        """Tells whether a part without a `type` is an image, a file or a sound that has no text to keep."""
        return False

    @abstractmethod
    def image(self, part: Json) -> Image | None: ...

    def beside_calls(self, view: View, call: Step) -> object:
        """Returns what the entry of a call holds apart from its calls."""
        entry = view.items[call.index]
        return None if call.slot == WHOLE else without(entry, self.slot_key)

    # These search the whole request.

    def all_parts(self, view: View) -> Iterator[tuple[Path, Json]]:
        for path, part in view.parts():
            if type(part) is dict:
                yield path, part

    @abstractmethod
    def reasoning(self, view: View) -> Iterable[Path]:
        """Yields the place of each piece of replayed reasoning, in order."""

    def compactions(self, view: View) -> Iterable[Path]:
        """Yields the place of each summary that replaces earlier history."""
        return ()

    def names_a_summary(self, view: View, words: str) -> bool:
        """Tells whether an error's words hold the id of one of the `compactions`."""
        ids = (as_text(value_at(view.body, (*path, "id"))) for path in self.compactions(view))
        return any(one and one in words for one in ids)

    def declared(self, view: View) -> list[Tool]:
        """Returns the tools that share one list and one namespace at the provider."""
        return [tool for tool in view.tools if tool.entry[:-1] == self.tools_path]

    def json_schema(self, tool: Tool) -> Any:
        """Returns the JSON Schema of a tool's arguments, or None."""
        return tool.schema

    def output_schemas(self, view: View) -> Iterator[Schema]:
        """Yields the JSON Schemas that a structured reply must match."""
        for place in self.output_formats:
            holder = as_object(value_at(view.body, place))
            if holder.get("schema") is not None:
                yield Schema(
                    (*place, "schema"), holder["schema"], self.output_is_strict or holder.get("strict") is True
                )

    def unsigned_calls(self, view: View) -> Iterable[Fault]:
        """Finds the calls that lack Gemini's thought signature. A fault's `detail` is a placeholder signature."""
        return ()

    def choice_faults(self, view: View, forms: Sequence[str]) -> Iterable[Fault]:
        """Finds where `tool_choice` is malformed. `forms` are the forms that the provider accepts."""
        return ()
