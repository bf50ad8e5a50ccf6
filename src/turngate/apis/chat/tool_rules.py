"""Holds provider rules on the tools of a Chat Completions request, and the forms of its `tool_choice`."""

from collections.abc import Iterator, Sequence

from turngate.apis.chat.examples import chat, tool
from turngate.model.edits.fixes import RELAXES_EVERY_TOOL, removes
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_object
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote


def choice_faults(view: View, forms: Sequence[str]) -> Iterator[Fault]:
    """`forms` may hold "null", "any text", and "function objects", "typed objects" or "any object"."""
    value, path = view.body.get("tool_choice"), ("tool_choice",)
    if value is None and "tool_choice" in view.body and "null" not in forms:
        yield Fault(path, "this provider refuses a null tool_choice.", "Leave the field out.")
    elif type(value) is str and value not in ("none", "auto", "required") and "any text" not in forms:
        yield Fault(path, f"{quote(value)} is not a valid tool_choice.")
    elif type(value) is dict and "function objects" in forms:
        if as_object(value.get("function")).get("name") is None:
            yield Fault(path, "this provider needs function.name in a tool_choice object.")
    elif type(value) is dict and "typed objects" in forms:
        kind = value.get("type")
        if kind is None:
            yield Fault(path, "the tool_choice object has no type.")
        elif kind in ("function", "custom") and as_object(value.get(kind)).get("name") is None:
            yield Fault(path, f"the tool_choice object has no {kind}.name.")
        elif kind in ("auto", "none", "required", "any", "tool") or (kind == "allowed_tools" and kind not in value):
            yield Fault(path, "the tool_choice object is in another API's form.")


@rule(
    Topic.TOOLS,
    doubted="anywhere",
    explanation="`parallel_tool_calls` is set and `tools` is absent.",
    remedy="Leave it out when there are no tools.",
    bad=chat(parallel_tool_calls=False),
    good=chat(tools=[tool()], parallel_tool_calls=False),
    evidence="Quoted error: https://github.com/Upsonic/Upsonic/issues/323",
    fixes=[removes("the field")],
)
def parallel_tool_calls_without_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("parallel_tool_calls") is not None and view.body.get("tools") is None:
        yield Fault(
            ("parallel_tool_calls",), "this field is allowed only together with tools.", mild=bool(view.inline_tools)
        )


@rule(
    Topic.TOOLS,
    explanation="`tools` is an empty list.",
    remedy="Leave the field out.",
    bad=chat(tools=[]),
    good=chat(),
    evidence="Quoted error: https://github.com/earendil-works/pi/pull/3650",
    fixes=[removes("the field")],
)
def empty_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("tools") == []:
        yield Fault(("tools",), "this provider refuses an empty list of tools.")


@rule(
    Topic.TOOLS,
    explanation="Some tools are strict and some are not.",
    remedy="Give every tool the same strict value.",
    bad=chat(tools=[tool(strict=True), tool("get_time")]),
    good=chat(tools=[tool(), tool("get_time")]),
    evidence="Quoted error: https://github.com/RooCodeInc/Roo-Code/issues/10334",
    fixes=[RELAXES_EVERY_TOOL],
    needs="tools",
)
def mixed_strict_tools(view: View, context: Context) -> Iterator[Fault]:
    functions = [tool for tool in view.tools if tool.schema_key]
    for other in functions[1:]:
        if (other.spec.get("strict") is True) != (functions[0].spec.get("strict") is True):
            yield Fault((*other.path, "strict"), "this tool's strict setting differs from the first tool's.")
            return
