"""Holds rules on the model's reply. Each judges one answer against what its request asked for."""

import re
from collections.abc import Iterator

from turngate.apis.chat.examples import calls, chat, choose, round_trip, tool
from turngate.model.examples import ASK
from turngate.model.findings import Fault, Json
from turngate.model.reply.markup import markup_in
from turngate.model.reply.outputs import UNJUDGED, Asked, NotJson, Output, OutputCall, Unchecked
from turngate.model.rule import Example, Rule, Topic, reply_rule
from turngate.model.text import MAX_HINTS, MAX_SHOWN, kind_of, nearest, quote
from turngate.rules.reply.argument_schemas import NotChecked, violation


def _answered(request: Example, message: Json, reason: str | None = None) -> Example:
    reason = reason or ("tool_calls" if "tool_calls" in message else "stop")
    return request._replace(reply={"choices": [{"message": message, "finish_reason": reason}]})


_NAME = re.compile(r"[\w.:/-]{1,200}")  # No provider is known to accept more than this in the name of a replayed call.
_WRAPPER = "multi_tool_use.parallel"  # OpenAI's models use it for parallel calls, and it should never come out.
_REQUEST = chat(tools=[tool()])
_GOOD = _answered(_REQUEST, calls("call_1", arguments='{"city": "Oslo"}'))
_TEXT = {"role": "assistant", "content": "It may rain."}
_ASK_AGAIN = "Do not run or save this reply: ask again."


def shown_name(name: str) -> str:
    """A model may put a command or its arguments where the name belongs, and those stay out of records."""
    start = _NAME.match(name)
    word = start[0] if start else ""
    return name if word == name else f"{word}..."


def _own(output: Output) -> Iterator[OutputCall]:
    return (call for call in output.calls if not call.hosted)


def _is_cut(output: Output, call: OutputCall) -> bool:
    return call.unfinished and output.finish == "length"


def _has_bad_name(asked: Asked, call: OutputCall) -> bool:
    name = call.name
    if name is None or name in asked.tools:
        return False
    forms = (_NAME, *(() if asked.hidden_tools else asked.name_forms))
    return name == _WRAPPER or not all(form.fullmatch(name) for form in forms)


def _fault(call: OutputCall, problem: str, *, mild: bool = False) -> Fault:
    return Fault(call.path, problem, mild=mild, detail=call)


def _the(call: OutputCall) -> str:
    return f"the call of {quote(shown_name(call.name))}" if call.name else "a call"


@reply_rule(
    "reject",
    explanation="The reply has status 200, but its finish reason says that the provider failed to produce it, as "
    "Gemini's `MALFORMED_RESPONSE` and Bedrock's `malformed_model_output` do. An agent that reads only the content "
    "takes it for an answer. Gemini's `TOO_MANY_TOOL_CALLS` and `NO_IMAGE` only warn. A filter's stop is no failure.",
    remedy=_ASK_AGAIN,
    bad=_answered(chat(), _TEXT, "error"),
    good=_answered(chat(), _TEXT),
    evidence="The finish reasons in the SDKs of Google, AWS and Anthropic",
)
def reply_failed(asked: Asked, output: Output) -> Iterator[Fault]:
    if failure := output.failure:
        problem = f"the reply failed: the provider says that {failure.meaning}."
        yield Fault(output.path, problem, failure.remedy, failure.mild)


@reply_rule(
    "reject",
    explanation="The reply hit its token limit inside a call. Its arguments are partial, though they may look whole: "
    "Claude sends what could be parsed of them. An agent that saves the call and does not answer it is refused later.",
    remedy="Do not run or save this reply. Raise the token limit, or ask for less in one call.",
    bad=_answered(_REQUEST, calls("call_1", arguments='{"city": "Os'), "length"),
    good=_answered(_REQUEST, calls("call_1", arguments='{"city": "Oslo"}'), "length"),
    evidence="Reported: https://github.com/DataDog/integrations-core/pull/24260",
    needs="calls or results",
)
def reply_call_truncated(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        if _is_cut(output, call):
            yield _fault(call, f"the reply hit its token limit inside {_the(call)}.")


@reply_rule(
    "reject",
    explanation="Two calls of one reply have the same id. Their results cannot be told apart, and every later request "
    "that holds them is refused.",
    remedy=_ASK_AGAIN,
    bad=_answered(_REQUEST, calls("call_1", "call_1")),
    good=_answered(_REQUEST, calls("call_1", "call_2")),
    evidence="Reported: https://github.com/can1357/oh-my-pi/issues/2055",
    needs="calls or results",
)
def reply_duplicate_call_id(asked: Asked, output: Output) -> Iterator[Fault]:
    seen = set()
    for call in _own(output):
        if call.id and call.id in seen:
            yield _fault(call, f"the model gave two calls the id {quote(call.id)}.")
        seen.add(call.id)


@reply_rule(
    "reject",
    explanation="A call has no name, or one that the provider would refuse in the next request, such as "
    f"`{_WRAPPER}` or a whole command line. A name that the request supplied always passes.",
    remedy=_ASK_AGAIN,
    bad=_answered(_REQUEST, calls("call_1", name=_WRAPPER)),
    good=_GOOD,
    evidence="Reported: https://github.com/earendil-works/pi/pull/1643",
    needs="calls or results",
)
def reply_tool_name_invalid(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        if not _has_bad_name(asked, call):
            continue
        if call.name:
            yield _fault(call, f"the model called {quote(shown_name(call.name))}, which is no valid name for a tool.")
        else:
            yield _fault(call, "the model made a call with no name.")


@reply_rule(
    "reject",
    explanation="A call's arguments do not parse, or are no JSON object. Many providers refuse a history that holds "
    "them. An empty string or null only warns, as some servers write that for a call without arguments.",
    remedy=_ASK_AGAIN,
    bad=_answered(_REQUEST, calls("call_1", arguments='{"city": Oslo}')),
    good=_GOOD,
    evidence="Reported: https://github.com/NousResearch/hermes-agent/pull/4724",
    needs="calls or results",
)
def reply_arguments_not_json(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        arguments = call.arguments
        if type(arguments) is dict or arguments is UNJUDGED or _is_cut(output, call):
            continue
        if arguments is None:
            problem = f"the arguments of {_the(call)} are empty or null."
            yield Fault(call.path, problem, "Save them as {}.", mild=True, detail=call)
        elif type(arguments) is NotJson:
            yield _fault(call, f"the arguments of {_the(call)} are not JSON: {arguments.cause}.")
        else:
            yield _fault(call, f"the arguments of {_the(call)} are {kind_of(arguments)}, not an object.")


@reply_rule(
    "reject",
    explanation="The request forced a call and the reply finished normally without one, or the reply calls a tool that "
    "the choice ruled out. Some servers take `tool_choice` and ignore it. Where a tool that the provider runs may have "
    "met the choice unseen, this only warns.",
    remedy="Ask again. If it goes on, this server or model does not honour the choice.",
    bad=_answered(chat(tools=[tool()], tool_choice=choose("get_weather")), _TEXT),
    good=_answered(chat(tools=[tool()], tool_choice=choose("get_weather")), calls("call_1")),
    evidence="Reported: https://github.com/mudler/cogito/pull/72",
)
def reply_ignored_tool_choice(asked: Asked, output: Output) -> Iterator[Fault]:
    if asked.forces and not output.calls and output.finish == "normal" and asked.wants_answer:
        wanted = f"a call of {quote(asked.allowed[0])}" if len(asked.allowed) == 1 else "a call"
        problem = f"the request forced {wanted}, and the reply finished without any."
        yield Fault(output.path, problem, mild=asked.hosted_tools and not asked.allowed)
    names, allowed = frozenset(asked.allowed), quote(", ".join(asked.allowed[:MAX_SHOWN]))
    for call in _own(output):
        if asked.forbids:
            yield _fault(call, f"the request allowed no calls, and the reply has {_the(call)}.")
        elif names and call.name and call.name not in names and not _is_cut(output, call):
            yield _fault(
                call, f"the request allowed only {allowed}, and the reply has {_the(call)}.", mild=call.grouped
            )


@reply_rule(
    "warn",
    explanation="The reply calls a tool that the request did not supply. Agents often recover by answering with an "
    "error. Where the provider may hold further tools, any name passes.",
    remedy="Answer the call with an error that lists the tools, or ask again.",
    bad=_answered(_REQUEST, calls("call_1", name="get_wether")),
    good=_GOOD,
    evidence="Reported: https://github.com/mckaywrigley/chatbot-ui/issues/2035",
    needs="calls or results",
)
def reply_unknown_tool(asked: Asked, output: Output) -> Iterator[Fault]:
    if asked.hidden_tools:
        return
    hints: dict[str, str | None] = {}
    for call in _own(output):
        if call.name and call.name not in asked.tools and not call.grouped and not _has_bad_name(asked, call):
            if call.name not in hints and len(hints) < MAX_HINTS:
                hints[call.name] = nearest(call.name, asked.tools)
            hint = f" The nearest is {quote(match)}." if (match := hints.get(call.name)) else ""
            yield _fault(call, f"the model called {quote(call.name)}, which is not among the tools.{hint}")


@reply_rule(
    "warn",
    explanation="A call has no id, on an API whose results name their call by one. Some frameworks make one up.",
    remedy="Give the call an id before you save it, and use that in its result.",
    bad=_answered(_REQUEST, calls("")),
    good=_GOOD,
    evidence="Recorded replies of servers that speak Chat Completions",
    needs="calls or results",
)
def reply_missing_call_id(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        if call.id == "":
            yield _fault(call, f"{_the(call)} has no id.")


@reply_rule(
    "warn",
    explanation="A call has the id of an earlier one in the history, as when a server numbers each reply's calls from "
    "zero. The next request then holds that id twice.",
    remedy='Give the call a new id before you save it, or let mode = "repair" do so.',
    bad=_answered(chat(*round_trip("call_1"), ASK, tools=[tool()]), calls("call_1")),
    good=_answered(chat(*round_trip("call_1"), ASK, tools=[tool()]), calls("call_2")),
    evidence="Follows from reused_tool_call_id, which the next request would break",
    needs="calls or results",
)
def reply_reused_call_id(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        if call.id and call.id in asked.used_ids:
            yield _fault(call, f"the model gave a call the id {quote(call.id)}, which the history has already.")


@reply_rule(
    "warn",
    explanation="The reply finished normally with no text and no call. Reasoning alone counts as nothing. Several "
    "providers refuse a history that holds such a turn.",
    remedy="Leave this turn out of the history.",
    bad=_answered(chat(), {"role": "assistant", "content": ""}),
    good=_answered(chat(), _TEXT),
    evidence="Reported: https://github.com/embabel/embabel-agent/issues/1936",
)
def reply_empty(asked: Asked, output: Output) -> Iterator[Fault]:
    is_blank = not (output.calls or output.has_more or output.text.strip())
    if is_blank and output.finish == "normal" and asked.wants_answer:
        yield Fault(output.path, "the reply finished normally with nothing in it.")


@reply_rule(
    "warn",
    explanation="The request has tools, and the reply holds a model's own markup for a call as text, and no call. The "
    "server did not parse it, so the agent takes it for a final answer.",
    remedy="Ask again. On your own server, check the chat template and the tool-call parser.",
    bad=_answered(_REQUEST, {"role": "assistant", "content": '<tool_call>{"name": "get_weather"}</tool_call>'}),
    good=_answered(_REQUEST, _TEXT),
    evidence="Reported: https://github.com/Yeachan-Heo/gajae-code/pull/2144",
)
def reply_call_as_text(asked: Asked, output: Output) -> Iterator[Fault]:
    if (asked.tools or asked.hidden_tools) and not any(_own(output)) and markup_in(output.text):
        yield Fault(output.path, "the reply's text holds the markup of a call, and the reply has no call.")


@reply_rule(
    "off",
    explanation="A call's arguments do not fit its tool's JSON Schema. It needs the `schema` extra. A reference to "
    "another document is never fetched. If a schema cannot be used, or takes too long, the reply counts as unchecked.",
    remedy="Answer the call with an error that says so, or ask again.",
    bad=_answered(_REQUEST, calls("call_1", arguments='{"city": 7}')),
    good=_GOOD,
    evidence="Recorded replies on Chat Completions, Messages and Gemini",
    needs="calls or results",
)
def reply_arguments_violate_schema(asked: Asked, output: Output) -> Iterator[Fault]:
    for call in _own(output):
        schema, may_fit = asked.schemas.get(call.name or ""), type(call.arguments) is dict or call.arguments is UNJUDGED
        if schema is None or not may_fit or _is_cut(output, call):
            continue
        try:
            if broken := violation(schema, call.arguments, asked.validate):
                yield _fault(call, f"the arguments of {_the(call)} do not fit its schema: {broken}.")
        except NotChecked as cause:
            problem = f"the arguments of {_the(call)} were not checked against its schema: {cause}."
            yield Unchecked(call.path, problem, "Check them before you run the call.")


unreadable_reply = Rule(
    id="unreadable_reply",
    topic=Topic.REPLY,
    level="warn",
    explanation="A saved reply was not checked: it is an error, a stream that was cut, or in a form that turngate does "
    "not know. Or the schema rule could not check one of its calls. The proxy passes such a reply on, "
    "and counts it as unchecked.",
    remedy="Give the whole body of a successful reply, decompressed, with its own request.",
    bad=_REQUEST._replace(reply={"error": {"message": "Overloaded."}}),
    good=_GOOD,
    evidence="turngate's own: what it has not read, it does not call clean",
)
