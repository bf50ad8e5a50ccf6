"""Defines the operator's limits on a request, and the fields that `extra_body` may not touch."""

from dataclasses import dataclass, field

from turngate.model.findings import Json

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
RESERVED_FIELDS = frozenset(
    (
        *("messages", "input", "instructions", "system", "previous_response_id", "conversation", "model"),
        *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
        *("stream", "stream_options", "response_format", *TOKEN_LIMIT_FIELDS),
        *("temperature", "top_p", "n", "stop", "stop_sequences", "seed"),
        *("presence_penalty", "frequency_penalty", "logit_bias"),
    )
)


@dataclass(frozen=True)
class Policy:
    models: tuple[str, ...] | None = None
    max_output_tokens: int | None = None
    pin: Json = field(default_factory=dict)
    reserved_add: tuple[str, ...] = ()
    reserved_remove: tuple[str, ...] = ()
    allow_routes: tuple[str, ...] = ()

    @property
    def reserved(self) -> frozenset[str]:
        return RESERVED_FIELDS.union(self.reserved_add).difference(self.reserved_remove)
