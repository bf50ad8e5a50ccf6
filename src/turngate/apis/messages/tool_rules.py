"""Holds provider rules on the results, server tools and deferred tools of a Messages request."""

from collections.abc import Iterator, Sequence

from turngate.apis.messages.examples import claude, claude_round_trip, claude_tool, tool_result, tool_use
from turngate.apis.messages.reader import declares_wait_tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import RELAXES_EVERY_TOOL, has_stray_words, replace_part, writes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.schemas import nodes, tool_schemas
from turngate.model.request.view import CALL, RESULT, Step, View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import quote

_WAIT = {"type": "wait_20261101", "name": "wait"}
_SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
_HITS = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
_SEARCHED = claude(ASK, say("assistant", [_SEARCH, _HITS, text("Yes.")]), ASK)
_FROM_CODE = say("assistant", [tool_use(caller={"type": "code_execution_20260120", "tool_id": "srvtoolu_1"})])
_MEMBER_CALL = say("assistant", [tool_use(name="screenshot", toolset_name="computer")])


def _results(view: View, having: str = "type") -> list[Step]:
    """Returns the results, or an empty list if no block at all has the field `having`."""
    return [step for step in view.steps if step.kind == RESULT] if having in view.inner_keys else []


def _only_results(message: dict[str, object]) -> bool:
    content = message.get("content")
    return type(content) is list and all(as_object(block).get("type") == "tool_result" for block in content)


@rule(
    Topic.CONTENT,
    doubted="anywhere",
    explanation="A result has `status: running`, and `tools` has no wait tool.",
    remedy='Add {"type": "wait_20261101", "name": "wait"} to tools.',
    bad=claude(*claude_round_trip(status="running")),
    good=claude(*claude_round_trip(status="running"), tools=[_WAIT]),
    evidence="The `wait_20261101` tool in the types of the anthropic SDK 2.25.0.",
)
def async_result_without_wait_tool(view: View, context: Context) -> Iterator[Fault]:
    running = [step for step in _results(view, "status") if step.repeatable]
    if running and not view.server_state and not declares_wait_tool(view):
        for step in running:
            problem = "a running result needs the wait tool."
            yield Fault(view.path(step, "status"), problem, mild=view.hidden_tools, subject=step.id)


@rule(
    Topic.CONTENT,
    explanation="A result has both `status` and `is_error`.",
    remedy="Keep one of them.",
    bad=claude(*claude_round_trip(status="failed", is_error=True)),
    good=claude(*claude_round_trip(status="failed")),
    evidence="The types of the anthropic SDK 2.25.0.",
)
def result_status_with_is_error(view: View, context: Context) -> Iterator[Fault]:
    for step in _results(view, "status"):
        if step.raw.get("status") is not None and step.raw.get("is_error") is not None:
            yield Fault(view.path(step, "status"), "this result has both status and is_error.", subject=step.id)


@result_status_with_is_error.fix("Removes `is_error`, unless it alone says that the tool failed.")
def _keep_status(draft: Draft, fault: Fault) -> str | None:
    if draft.at((*fault.path[:-1], "is_error")) and draft.at(fault.path) != "failed":
        return None
    draft.remove((*fault.path[:-1], "is_error"))
    return "removed is_error."


@rule(
    Topic.CONTENT,
    explanation="A result has `is_error: true` and empty content. Absent content is a warning.",
    remedy="Say in the content what went wrong.",
    bad=claude(*claude_round_trip(is_error=True, content="")),
    good=claude(*claude_round_trip(is_error=True, content="Timed out.")),
    evidence="Quoted error: https://github.com/bytedance/trae-agent/issues/230",
    fixes=[writes("a short error text")],
)
def error_result_empty(view: View, context: Context) -> Iterator[Fault]:
    for step in _results(view, "is_error"):
        content = step.raw.get("content")
        if step.raw.get("is_error") is True and not content:
            problem = f"the error result for {quote(step.id)} is empty."
            yield Fault(
                view.path(step, "content"),
                problem,
                mild=content is None,
                subject=step.id,
                detail=None if has_stray_words(step.raw, "content") else "The tool failed, and gave no message.",
            )


@rule(
    Topic.CONTENT,
    doubted="anywhere",
    explanation="A server or MCP tool's call has no result, and a later user turn holds more than tool results. At the "
    "end of the transcript, or while only results follow, the call is still in flight.",
    remedy="Keep the call's result block in the history, or remove the call.",
    bad=claude(ASK, say("assistant", [_SEARCH]), ASK),
    good=_SEARCHED,
    evidence="https://platform.claude.com/docs/en/agents-and-tools/tool-use/server-tools",
)
def server_tool_use_without_result(view: View, context: Context) -> Iterator[Fault]:
    if not view.unpaired:
        return
    spoken = (index for index, item in enumerate(view.items) if item.get("role") == "user" and not _only_results(item))
    last_spoken = max(spoken, default=-1)
    answered = {step.id: step.index for step in view.unpaired if step.kind == RESULT}
    for step in view.unpaired:
        known = step.raw["type"] in ("server_tool_use", "mcp_tool_use")
        if known and not step.optional and answered.get(step.id, -1) < step.index < last_spoken:
            yield Fault(
                view.path(step), f"the server tool call {quote(step.id)} has no result.", subject=step.id, detail=step
            )


@server_tool_use_without_result.fix_all("Drops the call.", order=7)
def _drop_cut_off_calls(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """A call stays if its code made other calls, since those name its block."""
    callers = (as_object(step.raw.get("caller")).get("tool_id") for step in (*draft.view.calls, *draft.view.unpaired))
    named = {caller for caller in callers if type(caller) is str}
    for fault in faults:
        if fault.detail.id not in named:
            draft.remove_step(fault.detail)
            yield fault.path, f"dropped the cut-off call {quote(fault.detail.id)}."


@rule(
    Topic.CONTENT,
    doubted="anywhere",
    explanation="A server tool's result has no earlier call with its id.",
    remedy="Keep the result's call block in the history, or remove the result.",
    bad=claude(ASK, say("assistant", [_HITS, text("Yes.")]), ASK),
    good=_SEARCHED,
    evidence="Quoted error: https://github.com/anthropics/claude-code/issues/64383",
)
def server_result_without_use(view: View, context: Context) -> Iterator[Fault]:
    called: set[str] = set()
    for step in view.unpaired:
        if step.kind == CALL:
            called.add(step.id)
        elif step.id and step.id not in called and not view.server_state:
            yield Fault(view.path(step), f"the server tool result {quote(step.id)} has no call.", subject=step.id)


@server_result_without_use.fix("Rewrites the result as text, if it is in an assistant message.", lossy=True)
def _result_into_words(draft: Draft, fault: Fault) -> str | None:
    """Turns a result into text, except where it would gain the authority of the user or the system."""
    return replace_part(draft, fault) if draft.at(fault.path[:2])["role"] == "assistant" else None


@rule(
    Topic.CONTENT,
    ending=True,
    explanation="While a call made from code execution is pending, the user turn may hold only results with text, and "
    "the request must name the `container`.",
    remedy="Send only text results, with the container's id.",
    bad=claude(ASK, _FROM_CODE, say("user", [tool_result()])),
    good=claude(ASK, _FROM_CODE, say("user", [tool_result()]), container="container_1"),
    evidence="https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling",
)
def programmatic_result_constraints(view: View, context: Context) -> Iterator[Fault]:
    last = len(view.items) - 1
    callers = (as_object(call.raw.get("caller")) for call in view.calls if call.index == last - 1)
    if not any(as_text(caller.get("type")).startswith("code_execution") for caller in callers):
        return
    if not _only_results(view.items[last]):
        yield Fault(("messages", last, "content"), "code execution is waiting, and this turn holds more than results.")
    for step in _results(view):
        parts = as_list(step.raw.get("content")) if step.index == last else []
        if any(as_object(part).get("type") != "text" for part in parts):
            yield Fault(view.path(step, "content"), "a result for code execution holds more than text.")
    if view.body.get("container") is None:
        yield Fault(("container",), "code execution is waiting, and the request names no container.")


@rule(
    Topic.CONTENT,
    explanation="Every tool is deferred, a deferred tool has `cache_control`, or a `tool_reference` names a tool that "
    "is not declared.",
    remedy="Load at least one tool from the start, cache only those, and declare every tool that is referred to.",
    bad=claude(tools=[claude_tool(defer_loading=True)]),
    good=claude(tools=[claude_tool(defer_loading=True), claude_tool("find_tools")]),
    evidence="https://platform.claude.com/docs/en/agents-and-tools/tool-use/tool-search-tool",
)
def deferred_tool_constraints(view: View, context: Context) -> Iterator[Fault]:
    if view.hidden_tools or view.inline_tools:
        return
    deferred = [tool for tool in view.tools if tool.spec.get("defer_loading") is True]
    if deferred and len(deferred) == len(view.tools):
        yield Fault(("tools",), "every tool is deferred.", detail=(*deferred[0].path, "defer_loading"))
    for tool in deferred:
        if tool.spec.get("cache_control") is not None:
            yield Fault(path := (*tool.path, "cache_control"), "a deferred tool cannot be cached.", detail=path)
    declared = {tool.name for tool in view.tools}
    for path, part in view.parts_of_type("tool_reference"):
        if (name := as_text(part.get("tool_name"))) not in declared:
            yield Fault(path[:-1], f"this result refers to the undeclared tool {quote(name)}.", detail=path)


@deferred_tool_constraints.fix(
    "Stops deferring the first tool, removes the cache marker, or replaces the reference with a note that the tool "
    "is no longer available."
)
def _undefer(draft: Draft, fault: Fault) -> str | None:
    if fault.detail[0] == "tools":
        draft.remove(fault.detail)
        return f"removed {fault.detail[-1]}."
    draft.set(
        fault.detail,
        text(f"(The tool {quote(as_text(draft.at(fault.detail).get('tool_name')))} is no longer available.)"),
    )
    return "put a note in place of the reference."


@rule(
    Topic.CONTENT,
    explanation="A call to a member of a toolset has a `toolset_name`, and its result does not repeat it.",
    remedy="Copy toolset_name from the call to its result.",
    bad=claude(ASK, _MEMBER_CALL, say("user", [tool_result()])),
    good=claude(ASK, _MEMBER_CALL, say("user", [tool_result(toolset_name="computer")])),
    evidence="The tool runner of the anthropic SDK 2.25.0.",
    fixes=[writes("the call's `toolset_name`")],
)
def toolset_name_mismatch(view: View, context: Context) -> Iterator[Fault]:
    for call, result in context.pairing.answers if "toolset_name" in view.inner_keys else ():
        wanted = as_text(call.raw.get("toolset_name"))
        if wanted and result.raw.get("toolset_name") != wanted:
            problem = (
                f"the call {quote(call.id)} belongs to the toolset {quote(wanted)}, and its result does not say so."
            )
            yield Fault(
                view.path(result, "toolset_name"), problem, related=(call.index,), subject=call.id, detail=wanted
            )


@rule(
    Topic.SCHEMAS,
    explanation="There are over 20 strict tools, or together they have over 24 optional or 16 union parameters.",
    remedy="Make fewer tools strict, or simplify their schemas.",
    bad=claude(tools=[claude_tool(f"tool_{number}", strict=True) for number in range(21)]),
    good=claude(tools=[claude_tool(strict=True)]),
    evidence="Recorded 400s from Anthropic.",
    fixes=[RELAXES_EVERY_TOOL],
    needs="tools",
)
def strict_tool_limits(
    view: View, context: Context, *, most_tools: int, most_optional: int, most_unions: int
) -> Iterator[Fault]:
    strict = [schema for schema in tool_schemas(view) if schema.strict]
    optional = unions = 0
    for _, _, node in (found for schema in strict for found in nodes(schema)):
        properties = as_object(node.get("properties"))
        optional += len(properties.keys() - {name for name in as_list(node.get("required")) if type(name) is str})
        unions += sum("anyOf" in one or type(one.get("type")) is list for one in map(as_object, properties.values()))
    for number, limit, what in (
        (len(strict), most_tools, "strict tools"),
        (optional, most_optional, "optional parameters in strict tools"),
        (unions, most_unions, "union parameters in strict tools"),
    ):
        if number > limit:
            yield Fault(("tools",), f"there are {number} {what}, and the limit is {limit}.")
