"""Provider rules on the size of a request."""

import marshal
from collections.abc import Iterator

from turngate.apis.chat.examples import chat
from turngate.model.examples import say
from turngate.model.findings import Fault, Json
from turngate.model.request.sizes import BYTES_PER_TOKEN, size_of
from turngate.model.request.view import View
from turngate.model.rule import Context, Rule, Topic, rule

_BATCH = 32
_LARGE_ENTRY_BYTES = 10_000


@rule(
    Topic.CONTENT,
    explanation="One entry has over 100,000 tokens, by estimate. If the conversation overflows, the agent's own "
    "compaction may not help, since it keeps recent turns and must itself send this one.",
    remedy="Shorten it before you add it, or cut its middle out with `turngate trim`.",
    bad=chat(say("user", "All work and no play. " * 20_000)),
    good=chat(),
    evidence="Public reports of conversations that died of one pasted file or one tool's output.",
)
def giant_entry(view: View, context: Context, *, most_tokens: int) -> Iterator[Fault]:
    least_bytes, size = most_tokens * BYTES_PER_TOKEN, context.document.size
    if (size or least_bytes) < least_bytes:
        return
    # Such large entries mostly hold files, which `size_of` skips and marshal would copy.
    are_large = (size or 0) > _LARGE_ENTRY_BYTES * len(view.items)
    for index in range(len(view.items)) if are_large else _suspects(view.items, least_bytes):
        if (tokens := size_of(view.items[index], "tokens")) > most_tokens:
            yield Fault((view.key, index), f"this entry has about {round(tokens, -3):,.0f} tokens.", subject="size")


def _suspects(entries: list[Json], size: float) -> Iterator[int]:
    """Yields the index of each entry that may have over `size` bytes. One measure clears a whole batch."""
    for start in range(0, len(entries), _BATCH):
        if _may_exceed(batch := entries[start : start + _BATCH], size):
            yield from (index for index, entry in enumerate(batch, start) if _may_exceed(entry, size))


def _may_exceed(value: Json | list[Json], size: float) -> bool:
    """marshal is several times as quick as JSON. It writes no escapes, which can double the length of a text."""
    try:
        return 2 * len(marshal.dumps(value, 2)) > size
    except ValueError:  # It holds an ExactNumber.
        return True


request_too_large = Rule(
    id="request_too_large",
    topic=Topic.REFUSAL,
    explanation="The request has more tokens than the model's context holds, or more bytes or PDF pages than the "
    "provider takes. Every later turn is refused too, and so may be the agent's own request for a summary.",
    remedy='Compact the conversation, or let turngate shorten it: `trim = "stuck"` in `rescue` mode, '
    "`turngate.trim` in Python, or `turngate trim FILE --to TOKENS`.",
    bad=chat(say("user", "All work and no play. " * 200)),
    good=chat(),
    evidence="Quoted errors from many providers in public reports, and llama.cpp.",
)
