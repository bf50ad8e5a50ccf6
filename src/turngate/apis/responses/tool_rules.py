"""Holds provider rules on the tools of a Responses request."""

from collections.abc import Iterator

from turngate.apis.responses.examples import FUNCTION, responses
from turngate.model.edits.draft import Draft
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_object, as_text, without
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule


@rule(
    Topic.TOOLS,
    explanation="A function tool has no top-level `name`: it is in the form of Chat Completions.",
    remedy='Use {"type": "function", "name": ..., "parameters": ...}.',
    bad=responses(tools=[{"type": "function", "function": {"name": "get_weather"}}]),
    good=responses(tools=[FUNCTION]),
    evidence="Quoted error: https://github.com/stanfordnlp/dspy/issues/9943",
    needs="tools",
)
def chat_shaped_tool(view: View, context: Context) -> Iterator[Fault]:
    for path, _, spec, schema_key in view.tools:
        if schema_key and spec.get("name") is None:
            yield Fault((*path, "name"), "a function tool has no top-level name.")


@chat_shaped_tool.fix("Moves the fields of `function` to the top of the tool.")
def _flatten(draft: Draft, fault: Fault) -> str | None:
    declared = draft.at(fault.path[:-1])
    if as_object(declared.get("function")).get("name") is None:
        return None
    draft.set(fault.path[:-1], {**without(declared, "function"), **declared["function"]})
    return "moved the fields of function to the top of the tool."


def _label(tool: Json) -> str:
    """Returns what distinguishes a tool from the others, both in `tools` and in `allowed_tools`."""
    return as_text(tool.get("name") or tool.get("server_label") or tool.get("type"))


def _allow(*entries: object) -> dict[str, object]:
    return {"type": "allowed_tools", "mode": "auto", "tools": list(entries)}


@rule(
    Topic.TOOLS,
    explanation="An entry of `allowed_tools` is an MCP server without `server_label`, a custom tool without `name`, "
    "or a deferred, namespaced or tool-search tool.",
    remedy="List only tools that are loaded from the start, each with its name or server_label.",
    bad=responses(tools=[FUNCTION], tool_choice=_allow({"type": "mcp"})),
    good=responses(tools=[FUNCTION], tool_choice=_allow({"type": "function", "name": "get_weather"})),
    evidence="A live probe: https://github.com/vercel/ai/pull/18998",
)
def allowed_tools_entry_invalid(view: View, context: Context) -> Iterator[Fault]:
    choice = as_object(view.body.get("tool_choice"))
    if choice.get("type") != "allowed_tools":
        return
    eager = {_label(tool.spec) for tool in view.tools if len(tool.path) == 2 and not tool.spec.get("defer_loading")}
    late = {
        _label(tool.spec) for tool in view.tools if tool.spec.get("defer_loading") or tool.path[2:3] == ("tools",)
    } - eager
    for position, entry in enumerate(map(as_object, as_list(choice.get("tools")))):
        kind, path = as_text(entry.get("type")), ("tool_choice", "tools", position)
        needed = {"mcp": "server_label", "custom": "name"}.get(kind)
        if needed and entry.get(needed) is None:
            yield Fault(path, f"this entry has no {needed}.")
        elif kind in ("namespace", "tool_search") or _label(entry) in late:
            yield Fault(path, "a deferred, namespaced or tool-search tool cannot be listed here.")
