"""Checks a reply, and says what must be kept of its request for that. It does no I/O."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from turngate import apis
from turngate.engine.check import Active, Checker, findings_of
from turngate.model.findings import MAX_FINDINGS, Api, Fault, Finding, Report
from turngate.model.json.decoding import Unreadable, as_object, decode, wire_bytes
from turngate.model.reply.outputs import UNJUDGED, Asked, Output, OutputCall, Unchecked
from turngate.model.reply.replies import Replies
from turngate.model.reply.stream import StreamReader
from turngate.model.reply.validation import Validate, validate
from turngate.model.request import call_ids
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.request.view import View
from turngate.model.rule import Judge, Rule
from turngate.providers import Catalogue
from turngate.rules.provider.calls import history_tool_name_invalid
from turngate.rules.reply.argument_schemas import require_validator
from turngate.rules.reply.replies import reply_arguments_violate_schema, unreadable_reply

_MAX_KEPT = 2048  # At most this many of a request's tool names are kept, and as many of its latest call ids.
_MAX_LENGTH = 256  # This limits the length of each name and id.


class Judged(NamedTuple):
    report: Report
    calls: Sequence[OutputCall] = ()  # These are the calls at fault.
    # A rule could not judge these. If there are any, the reply is not known to be clean.
    unchecked: Sequence[Fault] = ()


def require_extras(checker: Checker) -> None:
    """Raises ValueError if a rule is on that cannot run."""
    if _checks_schemas(checker):
        require_validator()


def _checks_schemas(checker: Checker) -> bool:
    return checker.overrides.get(reply_arguments_violate_schema.id, "off") != "off"


def asked_by(checker: Checker, view: View, facts: Facts) -> Asked:
    replies, tools = view.api.replies, [*view.tools, *view.inline_tools]
    names = [tool.name for tool in tools[:_MAX_KEPT] if 0 < len(tool.name) <= _MAX_LENGTH]
    unnamed = len(names) < len(tools)
    allowed = [name for choice in view.choices for _, name in choice.names]
    return Asked(
        model=(facts.model or view.model)[:_MAX_LENGTH],
        tools=names,
        hidden_tools=view.hidden_tools or facts.holds_tools or (unnamed and _hides_names(view)),
        hosted_tools=unnamed or view.hidden_tools,
        forces=any(choice.forces for choice in view.choices),
        forbids=any(choice.forbids for choice in view.choices),
        allowed=allowed if sum(map(len, allowed)) <= _MAX_KEPT * _MAX_LENGTH else (),
        wants_answer=replies.wants_answer(view),
        used_ids=[call.id for call in view.calls[-_MAX_KEPT:] if len(call.id) <= _MAX_LENGTH],
        schemas=_schemas(view) if _checks_schemas(checker) else {},
    )


def _hides_names(view: View) -> bool:
    """A tool without a name may stand for several, as an MCP server or a tool search does."""
    tools = [*view.tools, *view.inline_tools]
    kinds = (str(tool.spec.get("type")) for tool in tools if not tool.name)
    too_many = len(tools) > _MAX_KEPT or any(len(tool.name) > _MAX_LENGTH for tool in tools)
    return too_many or any(word in kind for kind in kinds for word in ("mcp", "toolset", "tool_search"))


def _schemas(view: View) -> dict[str, object]:
    """Returns the tools' schemas. If namespaces share a tool's name, we cannot say which schema applies."""
    schemas: dict[str, object] = {}
    for tool in view.tools:
        schema = view.api.json_schema(tool)
        schemas[tool.name] = schema if schemas.get(tool.name, schema) == schema else UNJUDGED
    return schemas


def judge(checker: Checker, api: Api, asked: Asked, outputs: Sequence[Output], validate: Validate = validate) -> Judged:
    has_calls = any(output.calls for output in outputs)
    if has_calls:
        asked = asked._replace(tools=dict.fromkeys(asked.tools), used_ids=frozenset(asked.used_ids), validate=validate)
        if any(call.name not in asked.tools for output in outputs for call in output.calls):
            asked = asked._replace(name_forms=_name_forms(checker, api, asked.model))
    found: list[Finding] = []
    at_fault: dict[object, OutputCall] = {}
    unchecked: list[Fault] = []

    def faults(check: Judge) -> Iterator[Fault]:
        """A rule runs only for as long as its findings are kept, and not at all if it is off."""
        for output in outputs:
            for fault in check(asked, output):
                if isinstance(fault, Unchecked):
                    unchecked.append(fault)
                    continue
                if fault.detail:
                    at_fault[fault.path] = fault.detail
                yield fault

    for rule, check in _reply_rules(checker.catalogue, has_calls):
        found += _findings(checker, rule, faults(check))
    found.sort(key=lambda finding: finding.severity != "reject")
    return Judged(Report(found[:MAX_FINDINGS]), list(at_fault.values())[:MAX_FINDINGS], unchecked)


@functools.lru_cache(maxsize=32)
def _reply_rules(catalogue: Catalogue, has_calls: bool) -> list[tuple[Rule, Judge]]:
    return [(one, one.judge) for one in catalogue.rules.values() if one.judge and (has_calls or one.needs is None)]


def _findings(checker: Checker, rule: Rule, faults: Iterable[Fault]) -> list[Finding]:
    level = checker.overrides.get(rule.id) or rule.level
    if level is None or level == "off" or (first := next(rest := iter(faults), None)) is None:
        return []
    return findings_of(Active(rule, level, tuple, rule.id in checker.overrides), "", chain([first], rest))


def _name_forms(checker: Checker, api: Api, model: str) -> list[re.Pattern[str]]:
    """Returns the patterns that a replayed call's name must match, or this provider will refuse the next request."""
    profile = checker.catalogue.resolve(checker.profile, api, model, checker.profiles)
    entries = [entry.limits for entry in profile.entries(history_tool_name_invalid.id) if entry.level == "reject"]
    patterns = [limits.get("pattern", call_ids.IDENTIFIER.pattern) for limits in entries]
    patterns += [f".{{1,{limits['limit']}}}" for limits in entries if "limit" in limits]
    return [re.compile(pattern, re.DOTALL) for pattern in patterns]


def check_saved(
    checker: Checker,
    request: object,
    reply: object,
    api: Api | None = None,
    facts: Facts = NO_FACTS,
    validate: Validate = validate,
) -> Report:
    """Checks a saved reply. Both arguments are bytes or JSON values, and the reply's bytes may be a whole stream."""
    require_extras(checker)
    named = None if api is None else apis.named(api).name
    try:
        body = _request_body(request, checker.max_depth)
        name = named or apis.detect(body)
        view = apis.read(body, name)
        outputs = _saved_outputs(view.api.replies, view.api.replies.choices(body), wire_bytes(reply))
    except Unreadable as error:
        return Report(_findings(checker, unreadable_reply, [Fault((), f"the reply was not checked: {error}")]))
    report, _, unchecked = judge(checker, name, asked_by(checker, view, facts), outputs, validate)
    found = [*report.findings, *_findings(checker, unreadable_reply, unchecked)]
    return Report(sorted(found, key=lambda finding: finding.severity != "reject")[:MAX_FINDINGS])


def _request_body(request: object, max_depth: int) -> dict[str, object]:
    try:
        body = as_object(decode(wire_bytes(request), max_depth).value)
    except Unreadable:
        body = {}
    if not body:
        raise Unreadable("its request is no JSON object.")
    return body


def _saved_outputs(replies: Replies, choices: int, data: bytes) -> list[Output]:
    if (framing := replies.framing_of(data)) is None:
        outputs = replies.outputs(as_object(decode(data).value))
    else:
        reader = StreamReader(framing, replies.assembly(choices))
        reader.feed(data)
        reader.finish()
        if reader.assembly.failed:
            raise Unreadable("the stream ends in an error.")
        if not reader.complete:
            raise Unreadable("it is neither a JSON object nor a stream that reaches its end.")
        outputs = replies.outputs_of_stream(reader.assembly)
    if not outputs:
        raise Unreadable("it holds no answer that can be read in this API's form.")
    return outputs
