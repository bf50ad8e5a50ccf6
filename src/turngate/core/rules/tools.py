"""Rules on the declared tools and on `tool_choice`."""

from collections.abc import Iterator

from turngate.core import providers
from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Fault
from turngate.core.rules.examples import FUNCTION, chat, choose, responses, tool
from turngate.core.rules.registry import EVERYWHERE, Context, rule
from turngate.core.text import inert, nearest, quote
from turngate.core.view import View

_GOOD = chat(tools=[tool()])


@rule(
    stage="contract",
    reject=EVERYWHERE,
    explanation="The request forces a call and supplies no tools. On Chat, OpenAI and Azure refuse `auto` and `none` "
    "without `tools` too, and xAI refuses `auto`.",
    remedy="Supply the tools, or leave the choice out.",
    bad=chat(tool_choice="required"),
    good=chat(tools=[tool()], tool_choice="required"),
    evidence="Quoted error: https://github.com/BerriAI/litellm/pull/41781",
)
def tool_choice_without_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.tools or view.hidden_tools or view.inline_tools:
        return
    for choice in view.choices:
        value = view.body[choice.key]
        if choice.forces:
            yield Fault((choice.key,), f"{choice.key} forces a call, but the request supplies no tools.")
        elif (
            view.api == "chat"
            and choice.key == "tool_choice"
            and view.body.get("tools") is None
            and value in providers.UNFORCED_CHOICES_NEEDING_TOOLS.get(context.profile, ())
        ):
            yield Fault((choice.key,), f"this provider refuses tool_choice {quote(value)} when there are no tools.")


@rule(
    stage="contract",
    reject=EVERYWHERE,
    explanation="A named or allowed tool is not among those supplied. Where the provider may hold further tools, the "
    "name passes.",
    remedy="Correct the name, or supply the tool.",
    bad=chat(tools=[tool()], tool_choice=choose("get_wether")),
    good=chat(tools=[tool()], tool_choice=choose("get_weather")),
    evidence="Quoted error: https://github.com/vllm-project/vllm/pull/40399",
)
def forced_tool_not_supplied(view: View, context: Context) -> Iterator[Fault]:
    for choice in view.choices:
        if not choice.names or view.hidden_tools or (choice.forces and not (view.tools or view.inline_tools)):
            continue
        supplied = dict.fromkeys(filter(None, (*(tool.name for tool in view.tools), *sorted(view.inline_tools))))
        for path, name in choice.names:
            if name not in supplied:
                match = nearest(name, supplied)
                listed = inert(", ".join(supplied), 200) or "none"
                hint = f"Did you mean {quote(match)}?" if match else f"Supplied: {listed}."
                yield Fault(path, f"{choice.key} names {quote(name)}, which is not among the tools. {hint}")


@rule(
    reject={"chat": "openai azure vllm groq", "responses": "openai azure"},
    explanation="`tool_choice` is in none of the provider's forms: a bare tool name, or one API's object on the "
    "other's route. vLLM takes only function objects, and Groq refuses an explicit null.",
    remedy='Use "auto", "none", "required" or {"type": "function", "function": {"name": ...}}.',
    bad=chat(tools=[tool()], tool_choice="get_weather"),
    good=chat(tools=[tool()], tool_choice=choose("get_weather")),
    evidence="Quoted error: https://github.com/langchain-ai/langchain/issues/16767",
)
def tool_choice_malformed(view: View, context: Context) -> Iterator[Fault]:
    value, path = view.body.get("tool_choice"), ("tool_choice",)
    choice = as_object(value)
    kind = choice.get("type")
    if view.api == "responses":
        if kind == "function" and choice.get("name") is None:
            yield Fault(path, "a function choice has no top-level name.", 'Use {"type": "function", "name": ...}.')
    elif context.profile == "groq":
        if value is None and "tool_choice" in view.body:
            yield Fault(path, "this provider refuses a null tool_choice.", "Leave the field out.")
    elif type(value) is str:
        if value not in ("none", "auto", "required"):
            yield Fault(path, f"{quote(value)} is not a mode.")
    elif type(value) is dict:
        if context.profile == "vllm":
            if as_object(choice.get("function")).get("name") is None:
                yield Fault(path, "this provider needs function.name in a tool_choice object.")
        elif kind is None:
            yield Fault(path, "the tool_choice object has no type.")
        elif kind in ("function", "custom") and as_object(choice.get(kind)).get("name") is None:
            yield Fault(path, f"the tool_choice object has no {kind}.name.")
        elif kind in ("auto", "none", "required", "any", "tool") or (kind == "allowed_tools" and kind not in choice):
            yield Fault(path, "the tool_choice object is in another API's form.")


def thinks(view: View, profile: str) -> bool:
    """Whether thinking is certain to be on."""
    if profile == "dashscope":
        return view.body.get("enable_thinking") is True
    kind = as_object(view.body.get("thinking")).get("type")
    if kind is None and view.body.get("reasoning_effort") != "none":
        return view.model in providers.THINKS_BY_DEFAULT
    return bool(kind == "enabled")


@rule(
    reject={"chat": "deepseek dashscope moonshot anthropic", "messages": "anthropic"},
    explanation="The request forces a call while thinking is on. DeepSeek v4 and Kimi K2.5 and K2.6 think by "
    "default. Claude's adaptive thinking allows a forced call, except on the newest models, which refuse any.",
    remedy="Let the model choose, or turn thinking off.",
    bad=chat(tools=[tool()], tool_choice="required", thinking={"type": "enabled"}),
    good=chat(tools=[tool()], tool_choice="required", thinking={"type": "disabled"}),
    evidence="Recorded 400s from DeepSeek and DashScope; https://github.com/cloudwego/eino/issues/994",
)
def forced_tool_choice_with_thinking(view: View, context: Context) -> Iterator[Fault]:
    for choice in view.choices:
        if choice.forces and view.model in providers.NO_FORCED_TOOL:
            yield Fault((choice.key,), "this model always thinks, and refuses a forced call.", "Let the model choose.")
        elif choice.forces and thinks(view, context.profile):
            yield Fault((choice.key,), "this provider refuses a forced call while thinking is on.")


@rule(
    reject={"chat": "openai azure"},
    doubted="anywhere",
    explanation="`parallel_tool_calls` is set and `tools` is absent.",
    remedy="Leave it out when there are no tools.",
    bad=chat(parallel_tool_calls=False),
    good=chat(tools=[tool()], parallel_tool_calls=False),
    evidence="Quoted error: https://github.com/Upsonic/Upsonic/issues/323",
)
def parallel_tool_calls_without_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("parallel_tool_calls") is not None and view.body.get("tools") is None:
        yield Fault(
            ("parallel_tool_calls",), "this field is allowed only together with tools.", mild=bool(view.inline_tools)
        )


@rule(
    reject={"chat": "dashscope"},
    warn={"chat": "vllm"},
    explanation="`tools` is an empty list.",
    remedy="Leave the field out.",
    bad=chat(tools=[]),
    good=chat(),
    evidence="Quoted error: https://github.com/earendil-works/pi/pull/3650",
)
def empty_tools(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("tools") == []:
        yield Fault(("tools",), "this provider refuses an empty list of tools.")


@rule(
    reject={"chat": "openai mistral gemini", "messages": "anthropic"},
    needs="tools",
    explanation="A tool's name has a character other than ASCII letters, digits, `_` and `-`. Gemini also takes dots "
    "and colons, but wants a letter or `_` first. Anthropic takes 128 characters at most.",
    remedy="Rename the tool with letters, digits, _ and - only.",
    bad=chat(tools=[tool("get weather")]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/ragapp/ragapp/pull/210",
)
def tool_name_pattern(view: View, context: Context) -> Iterator[Fault]:
    valid = (providers.GEMINI_TOOL_NAME if context.profile == "gemini" else providers.IDENTIFIER).fullmatch
    for path, name, _, schema_key in view.tools:
        if schema_key and not valid(name):
            yield Fault((*path, "name"), f"this provider refuses the tool name {quote(name)}.")
        elif schema_key and view.api == "messages" and len(name) > providers.TOOL_NAME_MAX:
            yield Fault((*path, "name"), f"the name is over {providers.TOOL_NAME_MAX} characters long.", "Shorten it.")


@rule(
    reject={"chat": "openai deepseek dashscope mistral"},
    needs="tools",
    explanation=f"A tool's name is over {providers.TOOL_NAME_MAX} characters long. Over {providers.TOOL_NAME_SAFE} is "
    "a warning, as that cap has been moving.",
    remedy=f"Shorten it to {providers.TOOL_NAME_SAFE} characters.",
    bad=chat(tools=[tool("w" * 129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/mrexodia/ida-pro-mcp/issues/129",
)
def tool_name_too_long(view: View, context: Context) -> Iterator[Fault]:
    for path, name, _, _ in view.tools:
        if len(name) > providers.TOOL_NAME_SAFE:
            problem = f"the tool name {quote(name)} has {len(name)} characters."
            yield Fault((*path, "name"), problem, mild=len(name) <= providers.TOOL_NAME_MAX)


@rule(
    reject={"chat": "openai"},
    explanation=f"There are over {providers.TOOLS_MAX} tools.",
    remedy="Send only the tools that this step needs.",
    bad=chat(tools=[tool(f"tool_{number}") for number in range(129)]),
    good=_GOOD,
    evidence="Quoted error: https://github.com/zed-industries/zed/issues/42393",
)
def too_many_tools(view: View, context: Context) -> Iterator[Fault]:
    number = len(as_list(view.body.get("tools")))
    if number > providers.TOOLS_MAX:
        yield Fault(("tools",), f"there are {number} tools, and this provider takes {providers.TOOLS_MAX}.")


@rule(
    reject={"chat": "deepseek gemini anthropic", "messages": "anthropic"},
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


@rule(
    reject={"chat": "cerebras"},
    explanation="Some tools are strict and some are not.",
    remedy="Give every tool the same strict value.",
    bad=chat(tools=[tool(strict=True), tool("get_time")]),
    good=chat(tools=[tool(), tool("get_time")]),
    evidence="Quoted error: https://github.com/RooCodeInc/Roo-Code/issues/10334",
)
def mixed_strict_tools(view: View, context: Context) -> Iterator[Fault]:
    functions = [tool for tool in view.tools if tool.schema_key]
    for other in functions[1:]:
        if (other.spec.get("strict") is True) != (functions[0].spec.get("strict") is True):
            yield Fault((*other.path, "strict"), "this tool differs from the first in strict.")
            return


@rule(
    reject={"responses": "openai azure"},
    explanation="A function tool has no top-level `name`: it is in the form of Chat Completions.",
    remedy='Use {"type": "function", "name": ..., "parameters": ...}.',
    bad=responses(tools=[tool()]),
    good=responses(tools=[FUNCTION]),
    evidence="Quoted error: https://github.com/stanfordnlp/dspy/issues/9943",
)
def chat_shaped_tool(view: View, context: Context) -> Iterator[Fault]:
    for path, _, spec, schema_key in view.tools:
        if schema_key and spec.get("name") is None:
            yield Fault((*path, "name"), "a function tool has no top-level name.")


def _allow(*entries: object) -> dict[str, object]:
    return {"type": "allowed_tools", "mode": "auto", "tools": list(entries)}


@rule(
    warn={"responses": "openai azure"},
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
    eager = {tool.name for tool in view.tools if len(tool.path) == 2 and not tool.spec.get("defer_loading")}
    late = {tool.name for tool in view.tools if tool.spec.get("defer_loading") or tool.path[2:3] == ("tools",)} - eager
    for position, entry in enumerate(map(as_object, as_list(choice.get("tools")))):
        kind, path = as_text(entry.get("type")), ("tool_choice", "tools", position)
        needed = {"mcp": "server_label", "custom": "name"}.get(kind)
        if needed and entry.get(needed) is None:
            yield Fault(path, f"this entry has no {needed}.")
        elif kind in ("namespace", "tool_search") or as_text(entry.get("name")) in late:
            yield Fault(path, "a deferred, namespaced or tool-search tool cannot be listed here.")
