"""Holds provider rules on the declared tools that hold on more than one API."""

import re
from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import chat, round_trip, tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import DROPS_THE_TOOL, drop_tools
from turngate.model.findings import Fault, Json
from turngate.model.request import call_ids
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Count, Topic, rule
from turngate.model.text import count, quote

_GOOD = chat(tools=[tool()])


@rule(
    Topic.TOOLS,
    needs="tools",
    explanation="A tool's name has a character other than ASCII letters, digits, `_` and `-`. Gemini also takes dots "
    "and colons, but wants a letter or `_` first. Anthropic takes 128 characters at most.",
    remedy="Rename the tool with letters, digits, _ and - only.",
    bad=chat(tools=[tool("get weather")]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/ragapp/ragapp/pull/210",
    fixes=[DROPS_THE_TOOL],
)
def tool_name_pattern(
    view: View, context: Context, *, pattern: str = call_ids.IDENTIFIER.pattern, limit: int | None = None
) -> Iterator[Fault]:
    valid = re.compile(pattern).fullmatch
    for path, name, _, schema_key in view.tools:
        if schema_key and not valid(name):
            yield Fault((*path, "name"), f"this provider refuses the tool name {quote(name)}.")
        elif schema_key and limit and len(name) > limit:
            yield Fault((*path, "name"), f"the name is over {limit} characters long.", "Shorten it.")


@rule(
    Topic.TOOLS,
    needs="tools",
    on_any_api=True,
    explanation="A tool's name is over 128 characters long. Over 64 is a warning, as that cap has been moving.",
    remedy="Shorten it to 64 characters.",
    bad=chat(tools=[tool("w" * 129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/mrexodia/ida-pro-mcp/issues/129",
    fixes=[DROPS_THE_TOOL],
)
def tool_name_too_long(view: View, context: Context, *, safe: int = 64, limit: int = 128) -> Iterator[Fault]:
    for path, name, _, _ in view.tools:
        if len(name) > safe:
            problem = f"the tool name {quote(name)} has {len(name)} characters."
            yield Fault((*path, "name"), problem, mild=len(name) <= limit)


@rule(
    Topic.TOOLS,
    on_any_api=True,
    explanation="There are over 128 tools, or over 512 functions on Gemini.",
    remedy="Send only the tools that this step needs.",
    bad=chat(tools=[tool(f"tool_{number}") for number in range(129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/zed-industries/zed/issues/42393",
    counts=Count(("tools", "functions", "function declarations"), lambda view: len(view.api.declared(view))),
    needs="tools",
)
def too_many_tools(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    if len(view.tools) > limit and len(declared := view.api.declared(view)) > limit:
        problem = f"there are {len(declared)} tools, and this provider takes {limit}."
        yield Fault(declared[limit].entry[:-1], problem, detail=len(declared) - limit)


@too_many_tools.fix_all("Leaves out the last tools that the history has not called.", lossy=True)
def _keep_the_first(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    needed = {call.name for call in view.calls} | {name for choice in view.choices for _, name in choice.names}
    spare = [tool for tool in view.api.declared(view) if tool.name not in needed]
    return drop_tools(draft, spare[-faults[0].detail :])


@rule(
    Topic.TOOLS,
    on_any_api=True,
    explanation="Two tools share a name. Anthropic's server tools count.",
    remedy="Remove or rename one of them.",
    bad=chat(tools=[tool(), tool()]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/danny-avila/LibreChat/issues/13162",
    fixes=[DROPS_THE_TOOL],
    needs="tools",
)
def duplicate_tool_name(view: View, context: Context) -> Iterator[Fault]:
    if len({declared.name for declared in view.tools}) == len(view.tools):
        return
    seen: dict[str, Json] = {}
    for declared in view.api.declared(view):
        if declared.name:
            first = seen.setdefault(declared.name, declared.spec)
            if first is not declared.spec:
                problem = f"an earlier tool is also called {quote(declared.name)}."
                yield Fault((*declared.path, "name"), problem, detail=declared if first == declared.spec else None)


@duplicate_tool_name.fix_all("Removes an exact copy.")
def _drop_copies(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    return drop_tools(draft, [fault.detail for fault in faults if fault.detail])


@rule(
    Topic.TOOLS,
    needs="calls or results",
    explanation="The history has calls, and the request declares no tools, as a summarising request often does. "
    "Bedrock refuses that.",
    remedy="Send the tools too, or remove the calls and results from the history, as turngate.project does.",
    bad=chat(*round_trip(), model="claude-sonnet-4-5")._replace(profile="generic"),
    good=chat(*round_trip(), model="claude-sonnet-4-5", tools=[tool()])._replace(profile="generic"),
    evidence="Quoted error: https://github.com/agentgateway/agentgateway/pull/2192",
)
def tool_history_without_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.calls and not (view.tools or view.hidden_tools or view.inline_tools):
        yield Fault(view.api.tools_path[:1], "the history has calls, and no tool is declared.")


@tool_history_without_tools.fix(
    "Declares the tools that the history calls, with a description that tells the model not to call them.", lossy=True
)
def _declare_past_tools(draft: Draft, fault: Fault) -> str | None:
    names = dict.fromkeys(call.name for call in draft.view.calls)
    api = draft.view.api
    draft.set(api.tools_path, [api.declaration(name, "No longer available. Do not call it.") for name in names])
    return f"declared {count(len(names), 'tool')} of the history, as no longer available."
