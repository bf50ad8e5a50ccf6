"""Holds provider rules on the top-level fields of a Messages request."""

from collections.abc import Iterator

from turngate.apis.messages.examples import claude
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_object, without
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule


@rule(
    Topic.OPTIONS,
    ending=True,
    explanation="The request has no `max_tokens`, which Messages requires. Requests to `count_tokens` have none, "
    "so a body without its URL, as in `turngate.check`, gets only a warning. A saved conversation, a trace and a body "
    "that names no model are not checked.",
    remedy="Set max_tokens.",
    bad=claude()._replace(body=without(as_object(claude().body), "max_tokens")),
    good=claude(),
    evidence="`MessageCreateParams` in the types of the anthropic SDK 2.25.0.",
)
def max_tokens_missing(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("max_tokens") is None and (context.facts.model or view.model):
        mild = not context.facts.routed or view.server_state or view.paused
        yield Fault(("max_tokens",), "this field is required, except by count_tokens.", mild=mild)
