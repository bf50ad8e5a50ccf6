"""Holds rules on `tool_choice`."""

from collections.abc import Iterable, Iterator, Sequence

from turngate.apis.chat.examples import chat, choose, tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import TURNS_THINKING_OFF, removes
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_object, value_at
from turngate.model.request.thinking import thinks
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Topic, rule
from turngate.model.text import MAX_HINTS, inert, nearest, quote


@rule(
    Topic.CONTRACT,
    explanation="The request forces a call and supplies no tools. On Chat, OpenAI and Azure refuse `auto` and `none` "
    "without `tools` too, and xAI refuses `auto`.",
    remedy="Supply the tools, or leave the choice out.",
    bad=chat(tool_choice="required"),
    good=chat(tools=[tool()], tool_choice="required"),
    evidence="Quoted error: https://github.com/BerriAI/litellm/pull/41781",
    fixes=[removes("a choice that forces nothing")],
)
def tool_choice_without_tools(view: View, context: Context, *, also_refused: Sequence[str] = ()) -> Iterator[Fault]:
    if view.tools or view.hidden_tools or view.inline_tools:
        return
    for choice in view.choices:
        value = value_at(view.body, choice.path)
        if choice.forces:
            yield Fault(choice.path, f"{choice.key} forces a call, but the request supplies no tools.")
        elif choice.key == "tool_choice" and view.body.get("tools") is None and value in also_refused:
            yield Fault((choice.key,), f"this provider refuses tool_choice {quote(value)} when there are no tools.")


@rule(
    Topic.CONTRACT,
    explanation="`tool_choice` names a tool that is not in `tools`. This is not checked when the provider may store "
    "more tools than the request shows.",
    remedy="Correct the name, or supply the tool.",
    bad=chat(tools=[tool()], tool_choice=choose("get_wether")),
    good=chat(tools=[tool()], tool_choice=choose("get_weather")),
    evidence="Quoted error: https://github.com/vllm-project/vllm/pull/40399",
)
def forced_tool_not_supplied(view: View, context: Context) -> Iterator[Fault]:
    for choice in view.choices:
        if not choice.names or view.hidden_tools or (choice.forces and not (view.tools or view.inline_tools)):
            continue
        supplied = dict.fromkeys(tool.name for tool in (*view.tools, *view.inline_tools) if tool.name)
        missing = [(path, name) for path, name in choice.names if name not in supplied]
        listed = inert(", ".join(supplied), 200) if missing else ""
        for number, (path, name) in enumerate(missing):
            match = nearest(name, supplied) if number < MAX_HINTS else None
            hint = f"Did you mean {quote(match)}?" if match else f"Supplied: {listed or 'none'}."
            yield Fault(path, f"{choice.key} names {quote(name)}, which is not among the tools. {hint}")


@rule(
    Topic.TOOLS,
    explanation="`tool_choice` is in a format that the provider does not accept, such as a bare tool name or another "
    "API's object. vLLM accepts only objects that name a function, and Groq refuses an explicit null.",
    remedy='Use "auto", "none", "required" or {"type": "function", "function": {"name": ...}}.',
    bad=chat(tools=[tool()], tool_choice="get_weather"),
    good=chat(tools=[tool()], tool_choice=choose("get_weather")),
    evidence="Quoted error: https://github.com/langchain-ai/langchain/issues/16767",
)
def tool_choice_malformed(view: View, context: Context, *, forms: Sequence[str]) -> Iterable[Fault]:
    return view.api.choice_faults(view, forms)


@tool_choice_malformed.fix("Removes a null `tool_choice`. Any other value is left for you to correct.")
def _remove_null(draft: Draft, fault: Fault) -> str | None:
    if draft.at(fault.path) is not None:
        return None
    draft.remove(fault.path)
    return "removed the null."


@rule(
    Topic.TOOLS,
    explanation="The request forces a call while thinking is on. DeepSeek v4 and Kimi K2.5 and K2.6 think by "
    "default. Claude's adaptive thinking allows a forced call, except on the newest models, which refuse any.",
    remedy="Let the model choose, or turn thinking off.",
    bad=chat(tools=[tool()], tool_choice="required", thinking={"type": "enabled"}),
    good=chat(tools=[tool()], tool_choice="required", thinking={"type": "disabled"}),
    evidence="Recorded 400s from DeepSeek and DashScope; https://github.com/cloudwego/eino/issues/994",
)
def forced_tool_choice_with_thinking(
    view: View,
    context: Context,
    *,
    never_forced: bool = False,
    thinks_by_default: bool = False,
    switch: str | None = None,
) -> Iterator[Fault]:
    options = as_object(value_at(view.body, view.api.vendor_fields))
    off: Json = {switch: False} if switch else {"thinking": {"type": "disabled"}}
    for choice in view.choices:
        if choice.forces and never_forced:
            yield Fault(choice.path, "this model always thinks, and refuses a forced call.", "Let the model choose.")
        elif choice.forces and thinks(options, by_default=thinks_by_default, switch=switch):
            yield Fault(choice.path, "this provider refuses a forced call while thinking is on.", detail=off)


@forced_tool_choice_with_thinking.fix_all("Turns thinking off, if the model allows that.", lossy=True)
def _stop_thinking(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterable[Change]:
    return TURNS_THINKING_OFF.apply(draft, context, faults) if faults[0].detail else ()
