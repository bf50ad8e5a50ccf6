"""Provider rules on the declared tools that hold on more than one API."""

import re
from collections.abc import Iterator

from turngate.apis.chat.examples import chat, tool
from turngate.model import call_ids
from turngate.model.decoding import as_list
from turngate.model.findings import Fault
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View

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
    explanation="A tool's name is over 128 characters long. Over 64 is a warning, as that cap has been moving.",
    remedy="Shorten it to 64 characters.",
    bad=chat(tools=[tool("w" * 129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/mrexodia/ida-pro-mcp/issues/129",
)
def tool_name_too_long(view: View, context: Context, *, safe: int = 64, limit: int = 128) -> Iterator[Fault]:
    for path, name, _, _ in view.tools:
        if len(name) > safe:
            problem = f"the tool name {quote(name)} has {len(name)} characters."
            yield Fault((*path, "name"), problem, mild=len(name) <= limit)


@rule(
    Topic.TOOLS,
    explanation="There are over 128 tools.",
    remedy="Send only the tools that this step needs.",
    bad=chat(tools=[tool(f"tool_{number}") for number in range(129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/zed-industries/zed/issues/42393",
)
def too_many_tools(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    number = len(as_list(view.body.get("tools")))
    if number > limit:
        yield Fault(("tools",), f"there are {number} tools, and this provider takes {limit}.")


@rule(
    Topic.TOOLS,
    explanation="Two tools share a name. Anthropic's server tools count.",
    remedy="Remove or rename one of them.",
    bad=chat(tools=[tool(), tool()]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/danny-avila/LibreChat/issues/13162",
)
def duplicate_tool_name(view: View, context: Context) -> Iterator[Fault]:
    seen: set[str] = set()
    for path, name, _, _ in view.tools:
        if name and path[0] == "tools":
            if name in seen:
                yield Fault((*path, "name"), f"an earlier tool is also called {quote(name)}.")
            seen.add(name)
