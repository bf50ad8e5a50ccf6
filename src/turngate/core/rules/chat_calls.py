"""Provider rules on the calls that a transcript replays. Most are for Chat Completions."""

from collections.abc import Iterator

from turngate.core import providers
from turngate.core.decoding import Unreadable, as_list, as_object, as_text, decode, wire_bytes
from turngate.core.findings import Fault
from turngate.core.rules.examples import ASK, calls, chat, result, round_trip, say
from turngate.core.rules.registry import Context, rule
from turngate.core.rules.tools import thinks
from turngate.core.text import kind_of, quote
from turngate.core.view import View

_GOOD = chat(*round_trip())
_MANY = [f"call_{number}" for number in range(129)]


@rule(
    reject={"chat": "openai azure", "responses": "openai azure"},
    needs="calls or results",
    explanation=f"A call id is over {providers.CALL_ID_MAX} characters long. On Chat, over {providers.CALL_ID_SAFE} is "
    "a warning: that was the cap until early 2026.",
    remedy="Shorten it, in the call and in its result.",
    bad=chat(*round_trip("c" * 65)),
    good=_GOOD,
    evidence="Quoted error: https://github.com/vercel/ai/issues/8132",
)
def tool_call_id_too_long(view: View, context: Context) -> Iterator[Fault]:
    safe = providers.CALL_ID_SAFE if view.api == "chat" else providers.CALL_ID_MAX
    seen: set[str] = set()
    for step in view.steps if view.hidden_calls else view.calls:
        if len(step.id) > safe and step.id not in seen:
            seen.add(step.id)
            mild = len(step.id) <= providers.CALL_ID_MAX
            limit = f"some models take {safe}" if mild else f"this provider takes {providers.CALL_ID_MAX}"
            yield Fault(view.id_path(step), f"the id has {len(step.id)} characters, and {limit}.", mild=mild)


@rule(
    reject={"chat": "anthropic", "messages": "anthropic"},
    explanation="A call id has a character other than ASCII letters, digits, `_` and `-`, as ids from other providers "
    "often do.",
    remedy="Replace the other characters, in the call and in its result.",
    bad=chat(*round_trip("functions.get_weather:0")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/21114",
)
def tool_call_id_pattern(view: View, context: Context) -> Iterator[Fault]:
    valid = providers.IDENTIFIER.fullmatch
    for call in view.calls:
        if call.id and not valid(call.id):
            yield Fault(view.id_path(call), f"the id {quote(call.id)} may hold only letters, digits, _ and -.")


@rule(
    warn={"chat": "mistral"},
    explanation="A call id is not exactly nine ASCII letters or digits. Mistral's tokenizers demand that; its hosted "
    "API has taken other ids since August 2026.",
    remedy="Use nine letters or digits, in the call and in its result.",
    bad=_GOOD,
    good=chat(*round_trip("a1B2c3D4e")),
    evidence="Source and recordings conflict: https://github.com/avante-corp/avante.nvim/pull/2951",
)
def tool_call_id_nine_alnum(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if call.id and not providers.MISTRAL_CALL_ID.fullmatch(call.id):
            yield Fault(view.id_path(call), f"some Mistral servers refuse ids such as {quote(call.id)}.")
            return


@rule(
    reject={"chat": "openai dashscope"},
    explanation="`tool_calls` is an empty list.",
    remedy="Leave the field out.",
    bad=chat(ASK, say("assistant", "Yes.", tool_calls=[]), ASK),
    good=chat(ASK, say("assistant", "Yes."), ASK),
    evidence="Quoted error: https://github.com/openai/openai-python/issues/2061",
)
def empty_tool_calls(view: View, context: Context) -> Iterator[Fault]:
    if "tool_calls" in view.item_keys:
        for index, message in enumerate(view.items):
            if message.get("tool_calls") == [] and message.get("role") == "assistant":
                yield Fault(("messages", index, "tool_calls"), "this provider refuses an empty list of calls.")


@rule(
    reject={"chat": "openai"},
    needs="calls or results",
    explanation=f"One message has over {providers.CALLS_PER_MESSAGE_MAX} calls.",
    remedy="Split them over several turns.",
    bad=chat(ASK, calls(*_MANY), *map(result, _MANY)),
    good=_GOOD,
    evidence="Quoted error: https://github.com/openai/openai-dotnet/issues/317",
)
def too_many_tool_calls(view: View, context: Context) -> Iterator[Fault]:
    limit = providers.CALLS_PER_MESSAGE_MAX
    for call in view.calls[limit:]:
        if call.slot == limit:
            problem = f"the message has {len(view.items[call.index]['tool_calls'])} calls, and the most is {limit}."
            yield Fault(("messages", call.index, "tool_calls"), problem)


@rule(
    reject={"chat": "openai ollama"},
    needs="calls or results",
    explanation="A call's `arguments` is not a string.",
    remedy="Encode the arguments as JSON text.",
    bad=chat(*round_trip(arguments={"city": "Oslo"})),
    good=chat(*round_trip(arguments='{"city": "Oslo"}')),
    evidence="Quoted error: https://github.com/onyx-dot-app/onyx/issues/6458",
)
def arguments_not_string(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not str and call.raw.get("function") is not None:
            found = "absent or null" if call.arguments is None else kind_of(call.arguments)
            yield Fault(view.path(call, "function", "arguments"), f"the arguments are {found}, not a string.")


@rule(
    reject={"chat": "ollama sglang"},
    warn={"chat": "vllm dashscope"},
    explanation="A call's `arguments` does not parse as JSON. Ollama refuses an empty string too, and SGLang wants an "
    "object.",
    remedy='Replace it with a JSON object, such as "{}".',
    bad=chat(*round_trip(arguments='{"city": "Os')),
    good=_GOOD,
    evidence="Quoted error: https://github.com/HKUDS/nanobot/issues/1487",
)
def arguments_not_json(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if type(call.arguments) is not str or call.raw.get("function") is None:
            continue
        if not call.arguments and context.profile not in ("ollama", "sglang"):
            continue
        try:
            if type(decode(wire_bytes(call.arguments)).value) is dict or context.profile != "sglang":
                continue
            problem = "are not a JSON object"
        except Unreadable:
            problem = "are not JSON"
        mild = context.profile == "sglang" and view.model in providers.KEEPS_RAW_ARGUMENTS
        path = view.path(call, "function", "arguments")
        yield Fault(path, f"the arguments of {quote(call.id)} {problem}.", mild=mild)


@rule(
    reject={"chat": "openai mistral gemini"},
    needs="calls or results",
    explanation="The name in a replayed call is empty or has a character other than ASCII letters, digits, `_` and "
    "`-`. Gemini refuses only an empty one. A name that is merely absent from `tools` is no fault.",
    remedy="Correct the name in the history, or remove the call and its result.",
    bad=chat(*round_trip(name="multi_tool_use.parallel")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/continuedev/continue/issues/11645",
)
def history_tool_name_invalid(view: View, context: Context) -> Iterator[Fault]:
    names = {call.name for call in view.calls}
    bad = names & {""} if context.profile == "gemini" else {n for n in names if not providers.IDENTIFIER.fullmatch(n)}
    for call in view.calls if bad else ():
        if call.name in bad and call.raw.get("function") is not None:
            yield Fault(view.path(call, "function", "name"), f"this provider refuses the name {quote(call.name)}.")
    for index, message in enumerate(view.items if context.profile == "mistral" and "name" in view.item_keys else ()):
        name = as_text(message.get("name"))
        if message.get("role") == "tool" and name and not providers.IDENTIFIER.fullmatch(name):
            yield Fault(("messages", index, "name"), f"this provider may refuse the name {quote(name)}.", mild=True)


def _signed() -> list[dict[str, object]]:
    messages = round_trip()
    messages[1]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    return messages


@rule(
    reject={"chat": "gemini"},
    ending=True,
    doubted="anywhere",
    explanation="On Gemini 3, the first call of each assistant message since the latest user message needs the "
    "thought signature that came with it.",
    remedy="Keep extra_content when you store the call. For a call that Gemini did not make, use the signature "
    '"skip_thought_signature_validator".',
    bad=chat(*round_trip(), model="gemini-3-flash-preview"),
    good=chat(*_signed(), model="gemini-3-flash-preview"),
    evidence="https://ai.google.dev/gemini-api/docs/thought-signatures",
)
def thought_signature_missing(view: View, context: Context) -> Iterator[Fault]:
    if view.model not in providers.NEEDS_THOUGHT_SIGNATURE or view.model in providers.SIGNATURE_OPTIONAL:
        return
    latest = max((index for index, item in enumerate(view.items) if item.get("role") == "user"), default=-1)
    for call in view.calls:
        if call.index > latest and call.slot == 0:
            holders = as_object(call.raw.get("extra_content")).values()
            if not any(as_object(holder).get("thought_signature") for holder in holders):
                problem = f"the call {quote(call.id)} has no extra_content.google.thought_signature."
                yield Fault(view.path(call, "extra_content"), problem, subject=call.id)


@rule(
    reject={"chat": "moonshot"},
    warn={"chat": "deepseek"},
    explanation="Thinking is on, and a message with calls has no `reasoning_content`. Kimi K2.5 refuses that. DeepSeek "
    "does only when it no longer holds the turn.",
    remedy="Keep reasoning_content when you store the assistant's message.",
    bad=chat(*round_trip(), model="kimi-k2.5"),
    good=chat(*round_trip(reasoning_content="Look it up."), model="kimi-k2.5"),
    evidence="Quoted error: https://github.com/continuedev/continue/pull/11806",
)
def reasoning_content_missing(view: View, context: Context) -> Iterator[Fault]:
    if context.profile == "moonshot" and view.model not in providers.NEEDS_REASONING_CONTENT:
        return
    if view.calls and thinks(view, context.profile):
        for index, message in enumerate(view.items):
            if as_list(message.get("tool_calls")) and message.get("reasoning_content") is None:
                problem = "thinking is on, and this message has calls but no reasoning_content."
                yield Fault(("messages", index, "reasoning_content"), problem)
