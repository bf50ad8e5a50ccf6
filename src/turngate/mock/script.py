"""Scripted replies. Python and a file use the same form: a string for text, or an object."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from turngate.model.text import inert


class Call(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    arguments: dict[str, JsonValue] | str | None = None  # Made up from the tool's schema if left out.
    id: str | None = None  # Made up if left out. An empty one stays empty.
    namespace: str | None = None  # Taken from the tool if left out. On Messages, its `toolset_name`.


class Reply(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    calls: list[Call] = []
    reasoning: str | None = None
    status: int | None = Field(default=None, ge=400, le=599)
    error: str | dict[str, JsonValue] | None = None  # An object is the whole body.
    until_gone: str | None = Field(default=None, min_length=1)  # Give this error to every request that holds the value.
    cut: bool = False  # Stop halfway, with no sign of completion.
    dropped: bool = False  # Stop halfway, and drop the connection.
    truncated: bool = False  # Hit the token limit: inside the last call, if there is one.

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        says_more = self.text or self.calls or self.reasoning or self.cut or self.dropped or self.truncated
        if (self.status or self.error) and says_more:
            raise ValueError("an error cannot also have text, calls, reasoning, cut, dropped or truncated")
        if self.until_gone and not self.error:
            raise ValueError("until_gone needs an error")
        return self

    def entry(self) -> str | dict[str, Any]:
        """Returns the shortest script entry that gives this reply."""
        fields = self.model_dump(exclude_defaults=True)
        return fields["text"] if fields.keys() == {"text"} else fields


def parse(replies: Iterable[str | Mapping[str, Any]]) -> list[Reply]:
    parsed = []
    for number, reply in enumerate(replies, 1):
        try:
            parsed.append(Reply(text=reply) if isinstance(reply, str) else Reply.model_validate(reply))
        except ValidationError as error:
            first = error.errors()[0]
            place = inert(".".join(map(str, first["loc"])))
            fields = ", ".join(Reply.model_fields)
            complaint = f"{place}: {first['msg']}" if place else first["msg"]
            raise ValueError(f"reply {number}: {complaint}. A reply is a string, or an object with {fields}") from None
    return parsed
