"""Rejects unchecked routes and WebSocket messages that could bypass `[policy]` or `history`."""

import fnmatch
import re

from turngate.apis import DEFAULT_API, paths
from turngate.engine.check import Checker
from turngate.engine.decide import Decision
from turngate.model.findings import Fault, Report
from turngate.model.rule import Rule
from turngate.model.text import quote
from turngate.proxy.inbound.exchange import Exchange
from turngate.proxy.inbound.target import Target
from turngate.proxy.records import verdict_record
from turngate.rules.contract.policy import policy_violation, tool_protocol_not_allowed

ONLY_WHAT_IS_NEW = "needs the whole conversation in each request, and on a WebSocket a client sends only what is new."
USE_HTTP = "Use HTTP requests."
_METHODS_THAT_ADD_NOTHING = ("GET", "HEAD", "OPTIONS", "DELETE")
# Providers keep adding routes that take a conversation, so this lists those that do not. Only plain spellings count.
_BRINGS_NO_TRANSCRIPT = re.compile(
    r"""(?: /(?: v\d\w* | api | openai | anthropic | deployments/[\w.-]+ ) )*
    /(?: embeddings | embed | rerank | moderations | tokenize | detokenize
       | messages/count_tokens | responses/input_tokens | responses/[\w-]+/cancel
       | (?: audio | images | videos | files | uploads ) (?: /[\w-]+ )*
       | (?: projects/[\w.-]+/locations/[\w-]+/ )? (?: publishers/\w+/ )?
         models/(?: [\w.@-]+:(?: countTokens | computeTokens | embedContent | batchEmbedContents )
                  | count-tokens:rawPredict )
       | model/[\w.:-]+(?: %3A\w+ )?/count-tokens
    )/?""",
    re.VERBOSE | re.ASCII,
)


def route_rejection(target: Target, method: str, has_body: bool) -> Report | None:
    """Returns the rejection of a request on an unchecked route, or None if it may pass."""
    upstream, shown = target.upstream, quote(target.local_path)
    policy, history = upstream.checker.policy, upstream.checker.history
    if not upstream.holds_credential:
        return None
    remedy = "Ask the proxy's operator to add it to allow_routes under [policy]."
    if policy is not None:
        path = "/" + "/".join(paths.segments(target.local_path))
        if any(fnmatch.fnmatchcase(path, pattern) for pattern in policy.allow_routes):
            return None
        problem = f"the route {shown} is not checked, and the policy does not allow it."
        return _report(policy_violation, problem, remedy)
    adds_nothing = method in _METHODS_THAT_ADD_NOTHING and not has_body
    if history == "direct" or adds_nothing or _BRINGS_NO_TRANSCRIPT.fullmatch(target.local_path):
        return None
    problem = f'the route {shown} is not checked, and could bring in what history = "{history}" keeps out.'
    return _report(tool_protocol_not_allowed, problem, remedy)


def unprojectable(checker: Checker) -> Report | None:
    """Returns why a WebSocket cannot carry checked requests, or None if it can."""
    if checker.history != "projected":
        return None
    return _report(tool_protocol_not_allowed, f'history = "projected" {ONLY_WHAT_IS_NEW}', USE_HTTP)


def barred(checker: Checker, what: str, remedy: str) -> Report | None:
    """Returns why messages may not pass unread, or None if they may."""
    if not checker.is_guarded:
        return None
    rule, bound = (policy_violation, "a policy") if checker.policy else (tool_protocol_not_allowed, "history")
    return _report(rule, f"{what} not checked, so {bound} could not be enforced on them.", remedy)


async def reject(exchange: Exchange, report: Report) -> None:
    exchange.event.record = verdict_record(exchange, "rejected", Decision("rejected", report))
    exchange.decide("rejected")
    await exchange.reject(report)


def _report(rule: Rule, problem: str, remedy: str) -> Report:
    return Report(Checker().findings(rule, DEFAULT_API.name, [Fault((), problem, remedy, subject=problem)]))
