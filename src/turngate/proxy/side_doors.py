"""Which requests may go on unread. With the operator's key, an unchecked route could be a way around the bounds."""

import fnmatch
import re

from turngate.apis import DEFAULT_API, paths
from turngate.engine.check import Checker
from turngate.model.findings import Fault, Report
from turngate.model.rule import Rule
from turngate.model.text import quote
from turngate.proxy.target import Target
from turngate.rules.bounds import policy_violation, tool_protocol_not_allowed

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


def route_refusal(target: Target, method: str, has_body: bool) -> Report | None:
    """Why a request on a route that we do not check may not pass, if it may not."""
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


def _report(rule: Rule, problem: str, remedy: str) -> Report:
    return Report(Checker().findings(rule, DEFAULT_API.name, [Fault((), problem, remedy, subject=problem)]))
