"""The part of an API that says where things are in a request, and what its top-level fields are for."""

from abc import ABC, abstractmethod
from typing import ClassVar

from turngate.model.findings import Json, Path
from turngate.model.request.view import Step


class Layout(ABC):
    transcript_key: ClassVar[str] = "messages"
    content_key: ClassVar[str] = "content"  # This field of an entry holds its text or its parts.
    slot_key: ClassVar[str] = "content"  # A step's `slot` is an index into this field of an entry.
    results_adjoin: ClassVar[bool] = True  # Results must come directly after their calls.
    tools_path: ClassVar[Path] = ("tools",)
    vendor_fields: ClassVar[Path] = ()  # The fields of this object reach the model's maker unchanged.
    beta_field: ClassVar[str | None] = None  # This field lists the betas on a platform that has no header for them.
    token_limits: ClassVar[tuple[str, ...]]  # These are option names, for `place_of`.
    least_token_limit: ClassVar[int] = 1  # Some servers read 0 or -1 as "no limit".
    output_formats: ClassVar[tuple[Path, ...]] = ()  # These objects hold the `schema` of a structured reply.
    reply_format: ClassVar[tuple[Path, ...]]  # These fields say what form the reply takes. No fix touches them.

    # These three add to the fields that all APIs share.
    tool_fields: ClassVar[tuple[str, ...]] = ()  # These top-level fields are about tools.
    essential_fields: ClassVar[tuple[str, ...]] = ()  # These top-level fields are never mere options.
    substance: ClassVar[tuple[str, ...]] = ()  # These fields hold the content of an entry, a part or a tool.

    stores_by_default: ClassVar[bool] = False  # Without `store: false` the provider keeps the conversation.
    strict_by_default: ClassVar[bool] = False  # A tool is strict unless it says that it is not.
    output_is_strict: ClassVar[bool] = False

    def place_of(self, body: Json, option: str) -> Path:
        """Returns where an option is or would be. OpenAI's names, such as `top_p`, work on every API."""
        return (option,)

    @abstractmethod
    def id_keys(self, step: Step) -> tuple[str, ...]:
        """Returns the keys that lead from a call or a result to its id."""

    def name_keys(self, call: Step) -> tuple[str, ...] | None:
        """Returns the keys that lead from a call to its name, or None if this kind of call has no name."""
        return ("name",)

    @abstractmethod
    def arguments_keys(self, call: Step) -> tuple[str, ...] | None:
        """Returns the keys that lead from a call to its arguments, or None if it takes free text."""

    def instructions_path(self, body: Json) -> Path | None:
        """Returns the place of the list of parts that instructs the model, if parts can be added to it."""
        return None
