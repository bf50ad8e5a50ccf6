"""Holds provider rules on the top-level fields of a Chat Completions request."""

from collections.abc import Iterator

from turngate.apis.chat.examples import chat, tool
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import remove_option, removes
from turngate.model.examples import say
from turngate.model.findings import Fault
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.request.view import View
from turngate.model.rule import Context, Fix, Topic, one_by_one, rule
from turngate.model.text import quote

_JSON_MODE = {"type": "json_object"}
_EMPTY_OBJECT = {"type": "object", "properties": {}, "additionalProperties": False}
_JSON_SCHEMA = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": _EMPTY_OBJECT}}
_RENAMES_THE_LIMIT = Fix("Keeps the lower limit, as `max_completion_tokens`.", one_by_one(remove_option))


@rule(
    Topic.OPTIONS,
    explanation="`stream_options` is set, and `stream` is not true.",
    remedy="Send it only when you stream.",
    bad=chat(stream_options={"include_usage": True}),
    good=chat(stream=True, stream_options={"include_usage": True}),
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/5803",
    fixes=[removes("the field")],
)
def stream_options_without_stream(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("stream_options") and view.body.get("stream") is not True:
        yield Fault(("stream_options",), "this field is allowed only when stream is true.")


@rule(
    Topic.OPTIONS,
    doubted="anywhere",
    explanation='`response_format` is `json_object`, and no message has the word "json" in any letter case.',
    remedy="Ask for JSON in a message, or use a json_schema format.",
    bad=chat(response_format=_JSON_MODE),
    good=chat(say("user", "Answer in JSON."), response_format=_JSON_MODE),
    evidence="Quoted error: https://github.com/agno-agi/agno/pull/5317",
)
def json_mode_without_keyword(view: View, context: Context) -> Iterator[Fault]:
    if as_object(view.body.get("response_format")).get("type") != "json_object":
        return
    for message in view.items:
        content = message.get("content")
        texts = [content, *(as_object(part).get("text") for part in as_list(content))]
        if any("json" in as_text(text).lower() for text in texts):
            return
    yield Fault(("messages",), 'JSON mode needs the word "json" in a message.')


@json_mode_without_keyword.fix("Puts a system message first that asks for JSON.")
def _ask_for_json(draft: Draft, fault: Fault) -> str | None:
    draft.insert(("messages", 0), draft.view.api.message("system", "Answer in JSON."))
    return "put a system message first that asks for JSON."


@rule(
    Topic.OPTIONS,
    explanation="Anthropic's compatible endpoint takes neither `json_object` nor a `json_schema` that is not strict.",
    remedy='Use a json_schema format with "strict": true.',
    bad=chat(response_format=_JSON_MODE),
    good=chat(response_format=_JSON_SCHEMA),
    evidence="Quoted error: https://github.com/chrisvel/tududi/pull/1355",
)
def response_format_unsupported(view: View, context: Context) -> Iterator[Fault]:
    wanted = as_object(view.body.get("response_format"))
    if wanted.get("type") == "json_object":
        yield Fault(("response_format", "type"), "this provider has no JSON mode.")
    elif wanted.get("type") == "json_schema" and as_object(wanted.get("json_schema")).get("strict") is not True:
        yield Fault(("response_format", "json_schema", "strict"), "this provider takes only strict schemas.")


@rule(
    Topic.OPTIONS,
    explanation="`response_format` has the type `json_schema` and no `json_schema` object.",
    remedy='Add "json_schema": {"name": ..., "schema": ...}.',
    bad=chat(response_format={"type": "json_schema"}),
    good=chat(response_format=_JSON_SCHEMA),
    evidence="Recorded 400s from Groq; required in https://github.com/openai/openai-openapi",
)
def response_format_missing_schema(view: View, context: Context) -> Iterator[Fault]:
    wanted = as_object(view.body.get("response_format"))
    if wanted.get("type") == "json_schema" and wanted.get("json_schema") is None:
        yield Fault(("response_format", "json_schema"), "the format names no schema.")


@rule(
    Topic.OPTIONS,
    explanation="Both `max_tokens` and `max_completion_tokens` are set.",
    remedy="Keep max_completion_tokens alone.",
    bad=chat(max_tokens=100, max_completion_tokens=100),
    good=chat(max_completion_tokens=100),
    evidence="Quoted error: https://github.com/langchain-ai/langgraph/issues/5943",
    fixes=[_RENAMES_THE_LIMIT],
)
def both_token_limits(view: View, context: Context) -> Iterator[Fault]:
    if view.body.get("max_tokens") is not None and view.body.get("max_completion_tokens") is not None:
        yield Fault(("max_tokens",), "max_tokens cannot be used together with max_completion_tokens.")


@rule(
    Topic.OPTIONS,
    explanation="`max_tokens` is set on a reasoning model: the o-series or the gpt-5 family. On Azure this is "
    "detected only if the deployment is named after the model.",
    remedy="Use max_completion_tokens.",
    bad=chat(model="gpt-5", max_tokens=100),
    good=chat(model="gpt-5", max_completion_tokens=100),
    evidence="Quoted error: https://github.com/anomalyco/opencode/issues/37964",
    fixes=[_RENAMES_THE_LIMIT],
)
def max_tokens_unsupported(view: View, context: Context) -> Iterator[Fault]:
    model = context.facts.model or view.model
    if view.body.get("max_tokens") is not None:
        yield Fault(("max_tokens",), f"{quote(model)} does not take max_tokens.")


@rule(
    Topic.OPTIONS,
    explanation="`reasoning_effort` clashes with another option: function tools on gpt-5.4-mini, or Gemini's own "
    "`thinking_config`.",
    remedy="Remove one of the two. On OpenAI, the Responses API takes both.",
    bad=chat(model="gpt-5.4-mini", tools=[tool()], reasoning_effort="medium"),
    good=chat(model="gpt-5.4-mini", tools=[tool()]),
    evidence="A report: https://github.com/coder/coder/pull/28273",
    fixes=[removes("`reasoning_effort`", lossy=True)],
)
def reasoning_option_conflict(view: View, context: Context, *, with_tools: bool = False) -> Iterator[Fault]:
    effort = view.body.get("reasoning_effort")
    if effort is None:
        return
    if as_object(as_object(view.body.get("extra_body")).get("google")).get("thinking_config") is not None:
        yield Fault(("reasoning_effort",), "reasoning_effort cannot be used together with thinking_config.")
    elif view.tools and effort != "none" and with_tools:
        yield Fault(("reasoning_effort",), f"{quote(view.model)} refuses reasoning_effort together with tools.")
