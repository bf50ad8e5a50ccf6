"""The one interface behind which each API stands. Code outside `apis` knows an API only through it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

from turngate.model.edits.draft import Draft, replaced
from turngate.model.findings import Fault, Json, Level, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without
from turngate.model.request.display import Speech
from turngate.model.request.view import WHOLE, Image, Schema, Step, Tool, View

if TYPE_CHECKING:
    from turngate.model.reply.replies import Replies
    from turngate.model.reply.socket import SocketForm
    from turngate.model.reply.writer import Writer
    from turngate.model.request.pairing import Interruption
    from turngate.model.request.route import Route
    from turngate.model.rule import Rewrites, Rule


class Likeness(IntEnum):
    """How much a saved body, or one entry of it, looks like an API's own."""

    NONE = 0
    POSSIBLE = 1
    LIKELY = 2
    CERTAIN = 3


class WireApi(ABC):
    """The defaults are those of a transcript of messages with a `role` and a `content`."""

    name: ClassVar[str]
    title: ClassVar[str]
    short_title: ClassVar[str]
    usual_path: ClassVar[str]  # As its SDK sends it. Routes below it share its errors and its base URL.
    position: ClassVar[int]  # In listings. Where two APIs fit a body equally well, the first wins.
    rules: ClassVar[Sequence["Rule"]]  # Those that belong to this API alone.
    rewrites: ClassVar["Rewrites"]  # Its own parts of the plain steps.
    replies: ClassVar["Replies"]
    writer: ClassVar["Writer"]
    speech: ClassVar[Speech] = Speech()
    socket: ClassVar["SocketForm | None"] = None  # Where it is also spoken over a WebSocket, at the path of its POST.
    contract_levels: ClassVar[Mapping[str, Level]] = {}  # Contract rules that do not reject here.

    transcript_key: ClassVar[str] = "messages"
    content_key: ClassVar[str] = "content"  # The field of an entry that holds its text or its parts.
    slot_key: ClassVar[str] = "content"  # The field of an entry that a step's `slot` counts in.
    results_adjoin: ClassVar[bool] = True  # Results must come directly after their calls.
    result_form: ClassVar[str]  # How a result is written, for a remedy.
    tools_path: ClassVar[Path] = ("tools",)
    tool_fields: ClassVar[tuple[str, ...]] = ()  # Top-level fields, beyond the usual, that are about tools.
    vendor_fields: ClassVar[Path] = ()  # The object whose fields reach the model's maker as they are.
    substance: ClassVar[tuple[str, ...]] = ()  # Fields, beyond the usual, that an entry, a part or a tool is made of.
    token_limits: ClassVar[tuple[str, ...]]  # As `place_of` takes them.
    least_token_limit: ClassVar[int] = 1  # Some servers read 0 or -1 as "no limit".
    output_formats: ClassVar[tuple[Path, ...]] = ()  # The objects that hold the `schema` of a structured reply.
    reply_format: ClassVar[tuple[Path, ...]]  # The fields that say what form the reply takes. No fix touches them.
    essential_fields: ClassVar[tuple[str, ...]] = ()  # Top-level fields, beyond the usual, that are never just options.
    stores_by_default: ClassVar[bool] = False  # Without `store: false` the provider keeps the conversation.
    strict_by_default: ClassVar[bool] = False  # A tool is strict unless it says that it is not.
    output_is_strict: ClassVar[bool] = False
    beta_header: ClassVar[str | None] = None
    beta_field: ClassVar[str | None] = None  # Lists the betas where a platform takes no such header.
    key_header: ClassVar[str | None] = None  # Where its SDK puts the key, if not in a Bearer token.
    sdk_header: ClassVar[str | None] = None  # One that only its SDKs send, on any route.
    sdk_adds_version: ClassVar[bool] = (
        False  # Its SDK adds /v1 to a base URL. OpenAI's expects the base URL to have it.
    )
    batch_key: ClassVar[str | None] = None  # What holds the body in a line of a batch file that names no URL.

    def __reduce__(self) -> str:
        """There is one of each, which a helper process finds by this name in the API's package."""
        return "API"

    # Recognising a request.

    @abstractmethod
    def match(self, path: str) -> "Route | None":
        """`path` is decoded, and has no empty segment."""

    def owns(self, path: str) -> bool:
        """Whether its SDK is the one that calls this other route. `path` is in lower case, and ends in a slash."""
        return path.startswith(self.usual_path + "/")

    def path_for(self, model: str) -> str:
        """Where a body for this model goes, to get a whole reply."""
        return self.usual_path

    @abstractmethod
    def likeness_of_entry(self, entry: Json) -> Likeness: ...

    @abstractmethod
    def likeness_of_body(self, body: Json) -> Likeness:
        """By the fields other than the transcript's entries."""

    @abstractmethod
    def has_own_mark(self, body: Json) -> bool:
        """Whether a field other than the transcript is written as only this API writes it."""

    def holds_protocol(self, entry: Json) -> bool:
        """Whether an entry, in a body of any API, holds a call or a result in this API's form."""
        return self.likeness_of_entry(entry) == Likeness.CERTAIN

    def error_headers(self, body: Json) -> list[tuple[bytes, bytes]]:
        """What goes with an error body of ours, for SDKs that look for its kind in a header."""
        return []

    # Reading it.

    def normal_form(self, body: Json) -> Json:
        """What the view is made of: `body` itself, or a copy that means the same to the provider."""
        return body

    def model_name(self, written: str) -> str:
        """The model that a body's `model` field means."""
        return written

    def place_of(self, body: Json, option: str) -> Path:
        """Where an option stands or would stand. OpenAI's names, such as `top_p`, are known on every API."""
        return (option,)

    def role(self, entry: Json) -> str:
        """With the two speakers as "user" and "assistant", whatever the API calls them."""
        return as_text(entry.get("role"))

    def part_kind(self, part: Json) -> str:
        """Plain text is "text", and reasoning ends in "thinking" or "reasoning"."""
        return as_text(part.get("type"))

    def is_media(self, part: Json) -> bool:
        """Whether a part without a `type` is an image, a file or a sound, of which no text can be kept."""
        return False

    def declared(self, view: View) -> list[Tool]:
        """The tools that share one list and one space of names at the provider."""
        return [tool for tool in view.tools if tool.entry[:-1] == self.tools_path]

    def json_schema(self, tool: Tool) -> Any:
        """The JSON Schema of a tool's arguments, or None."""
        return tool.schema

    def output_schemas(self, view: View) -> Iterator[Schema]:
        """The JSON Schemas of a structured reply."""
        for place in self.output_formats:
            holder = as_object(value_at(view.body, place))
            if holder.get("schema") is not None:
                yield Schema(
                    (*place, "schema"), holder["schema"], self.output_is_strict or holder.get("strict") is True
                )

    def unsigned_calls(self, view: View) -> Iterable[Fault]:
        """The calls that lack the signature which Gemini wants back. A `detail` is the one that stands for none."""
        return ()

    @abstractmethod
    def read(self, view: View) -> None:
        """Fill a view from its body. Any value may have any type."""

    @abstractmethod
    def is_known(self, entry: Json) -> bool:
        """False if the entry is, or holds, something of a kind that the SDKs did not have when we last looked."""

    @abstractmethod
    def id_keys(self, step: Step) -> tuple[str, ...]:
        """The way from a call or a result to its id."""

    def name_keys(self, call: Step) -> tuple[str, ...] | None:
        """The way from a call to its name, or None for a kind of call that has none."""
        return ("name",)

    @abstractmethod
    def arguments_keys(self, call: Step) -> tuple[str, ...] | None:
        """The way from a call to its arguments, or None if it takes free text."""

    def all_parts(self, view: View) -> Iterator[tuple[Path, Json]]:
        for path, part in view.parts():
            if type(part) is dict:
                yield path, part

    @abstractmethod
    def image(self, part: Json) -> Image | None: ...

    @abstractmethod
    def reasoning(self, view: View) -> Iterable[Path]:
        """The place of each piece of replayed reasoning, in order."""

    def compactions(self, view: View) -> Iterable[Path]:
        """The place of each summary that stands for an earlier history."""
        return ()

    def is_assistants(self, entry: Json) -> bool:
        return self.role(entry) == "assistant"

    def says_something(self, entry: Json) -> bool:
        """False for an entry with nothing left to send. Thinking may not stand alone, so it does not count."""
        content = entry.get(self.content_key)
        if type(content) is list:
            content = any(not self.part_kind(as_object(part)).endswith("thinking") for part in content)
        return bool(content) or any(entry.get(key) for key in ("tool_calls", "function_call", "refusal", "audio"))

    def choice_faults(self, view: View, forms: Sequence[str]) -> Iterable[Fault]:
        """Where `tool_choice` is not as the API writes it. `forms` are those that the provider takes."""
        return ()

    def listed(self, body: Json) -> Json:
        """The body with its transcript as a list, where the API also takes a shorter form."""
        return body

    # Editing it.

    def message(self, role: str, text: str) -> Json:
        """An entry in which the `user` or the `assistant` says `text`."""
        return {"role": role, "content": text}

    def text_part(self, text: str, *, by_assistant: bool = False) -> Json:
        return {"type": "text", "text": text}

    @abstractmethod
    def declaration(self, name: str, description: str) -> Json:
        """A tool that takes any arguments."""

    def with_id(self, step: Step, new_id: str) -> Json:
        """A copy of a call or a result under another id."""
        return replaced(step.raw, self.id_keys(step), new_id)

    def left_by_tools(self, view: View, dropped: Collection[Path]) -> Iterable[Path]:
        """Name what may not stay once the tools at these places are gone."""
        return ()

    def drop_reasoning(self, draft: Draft, path: Path) -> None:
        draft.remove(path)

    @abstractmethod
    def new_result(self, call: Step, text: str) -> Json | None:
        """A result for `call`, or None if its kind of result has no room for plain text."""

    def entries_of_results(self, results: list[Json]) -> list[Json]:
        return results

    def split_after_results(self, entry: Json) -> list[Json]:
        """Returns an entry that holds results, or two entries if the API wants the text after them kept apart."""
        return [entry]

    def instructions_path(self, body: Json) -> Path | None:
        """Returns the place of the list of parts that instructs the model, if parts can be added to it."""
        return None

    @abstractmethod
    def entries_of_call(self, view: View, call: Step, note: str, new_id: str) -> list[Json]:
        """An assistant's turn that says `note` and repeats `call` under another id."""

    def beside_calls(self, view: View, call: Step) -> object:
        """What else the entry of a call holds."""
        entry = view.items[call.index]
        return None if call.slot == WHOLE else without(entry, self.slot_key)

    def place_for_results(self, view: View, interruption: "Interruption") -> tuple[int, int]:
        """The index and the slot behind which results go when they move before what held them up."""
        return interruption.between.index - 1, WHOLE

    def join_split_turns(self, draft: Draft, interruptions: Mapping[int, "Interruption"]) -> Iterable[int]:
        """Where what holds the results up is the rest of the calls' own turn, put it together. Yields such turns."""
        return ()

    def stranded(self, view: View, dropped_calls: Sequence[int]) -> Iterable[int]:
        """The entries that may not stay once the calls that were whole entries at these indexes are gone."""
        return ()

    @abstractmethod
    def visible(self, entry: Json) -> Json | None:
        """The entry without tool protocol and reasoning, or None if nothing is left."""

    def tidied(self, entry: Json) -> Json | None:
        """An entry that has lost a call or a part, as it may be sent: with no empty list, or else not at all."""
        tidy = without(entry, *(key for key in (self.slot_key, self.content_key) if entry.get(key) == []))
        return tidy if self.says_something(tidy) else None

    def last_part(self, entry: Json) -> Json:
        content = entry.get(self.content_key)
        return {"type": "text", "text": content} if type(content) is str else as_object((as_list(content) or [0])[-1])
