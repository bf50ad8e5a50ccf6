"""Provider rules on the size of a request."""

from turngate.apis.chat.examples import chat
from turngate.model.examples import say
from turngate.model.rule import Rule, Topic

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
