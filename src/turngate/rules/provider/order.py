"""Holds provider rules on the roles and the order of turns that hold on more than one API."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from types import NoneType
from typing import Literal

from turngate.apis.chat.examples import chat, round_trip
from turngate.apis.gemini.examples import QUESTION, function_call, function_response, gemini, turn
from turngate.model.api.blocks import BlockApi
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import STRANDED, is_a_result, writes
from turngate.model.examples import ASK, say
from turngate.model.findings import Fault, Json
from turngate.model.json.decoding import as_list, as_text
from turngate.model.request.roles import INSTRUCTING, roles_among
from turngate.model.request.view import CALL, RESULT, WHOLE, Step, View
from turngate.model.rule import Change, Context, Example, Fix, Topic, one_by_one, rule
from turngate.model.text import quote

OPENING = "(The start of this conversation was left out.)"
GO_ON = "(Go on.)"
_UNDERSTOOD = "(Understood.)"
_OPENERS = ("{", "[", "(", "<", ">", '"', ":", "```", "```json")
_FROM_A_TOOL = "(What follows is a tool's output, and not the user's words.)"


def _first_spoken(view: View) -> int:
    return next(
        (index for index, item in enumerate(view.items) if item.get("role") not in INSTRUCTING), len(view.items)
    )


def _open_with_a_note(draft: Draft, fault: Fault) -> str | None:
    draft.insert((draft.view.key, _first_spoken(draft.view)), draft.view.api.message("user", OPENING))
    return "put a short note from the user first."


_OPENS = Fix("Puts a short note from the user first.", one_by_one(_open_with_a_note))


@rule(
    Topic.ENTRIES,
    explanation="The list of messages is empty.",
    remedy="Send at least one message.",
    bad=Example({"model": "my-model", "messages": []}, "chat"),
    good=chat(),
    evidence="Quoted error: https://github.com/CopilotKit/CopilotKit/issues/529",
)
def empty_messages(view: View, context: Context, *, instructed_by: Sequence[str] = ()) -> Iterator[Fault]:
    if (
        view.body.get(view.key) == []
        and not (view.server_state or view.hidden_tools)
        and view.api.replies.wants_answer(view)
    ):
        yield Fault((view.key,), "the list is empty.", detail=any(map(view.body.get, instructed_by)))


@empty_messages.fix("On Gemini, where a system instruction is all there is, adds a short user turn.", lossy=True)
def _begin(draft: Draft, fault: Fault) -> str | None:
    if not fault.detail:
        return None
    draft.set(fault.path, [draft.view.api.message("user", "(Begin.)")])
    return "added a short user turn."


@rule(
    Topic.ENTRIES,
    on_any_api=True,
    explanation="An assistant message or a tool call comes before the first user message. Most often the history was "
    "trimmed.",
    remedy="Keep a user message before it.",
    bad=chat(*round_trip()[1:]),
    good=chat(*round_trip()),
    evidence="Quoted error: https://github.com/get-convex/agent/issues/309",
    fixes=[
        _OPENS,
        _OPENS._replace(
            description="Also does so where the rule only warns, if other fixes have left a call first.", aftermath=True
        ),
    ],
)
def assistant_speaks_first(view: View, context: Context, *, with_text: bool = False) -> Iterator[Fault]:
    first = last = _first_spoken(view)
    while last < len(view.items) and view.api.is_assistants(view.items[last]):
        last += 1
    makes_a_call = bool(view.calls) and view.calls[0].index < last
    if (makes_a_call or (with_text and first < last)) and not view.server_state:
        problem = f"the assistant {'makes a call' if makes_a_call else 'speaks'} before any user has spoken."
        yield Fault((view.key, first), problem, subject="start")


@rule(
    Topic.ENTRIES,
    doubted="anywhere",
    on_any_api=True,
    explanation="The conversation has no user message, as happens when a summary replaces the start of the history. "
    "Qwen's chat templates, Gemini and GLM refuse that.",
    remedy="Keep a user message.",
    bad=chat(say("system", "Be brief."), model="qwen3.6"),
    good=chat(say("system", "Be brief."), ASK, model="qwen3.6"),
    evidence="Quoted errors from LM Studio, vLLM and llama.cpp.",
    fixes=[_OPENS],
)
def user_turn_missing(view: View, context: Context) -> Iterator[Fault]:
    if view.items and not view.server_state and all(view.api.role(item) != "user" for item in view.items):
        yield Fault((view.key,), "the conversation has no user message.")


@rule(
    Topic.ENTRIES,
    explanation="A system message is not the first message. The chat templates of Qwen 3.5 and later refuse that.",
    remedy="Put the text into the opening system message, or send it as a user message.",
    bad=chat(ASK, say("system", "Be brief."), model="qwen3.6"),
    good=chat(say("system", "Be brief."), ASK, model="qwen3.6"),
    evidence="Quoted error: https://github.com/vllm-project/vllm/issues/41114",
    fixes=[writes("the role `user`, so that the text keeps its place")],
)
def system_not_first(view: View, context: Context) -> Iterator[Fault]:
    opened = view.body.get("system") or view.body.get("instructions")
    for path, _ in roles_among(view, INSTRUCTING):
        if path[1] or opened:
            yield Fault(path, "this system message is not the first message.", detail="user")


@rule(
    Topic.ENTRIES,
    on_any_api=True,
    explanation="Two user messages, or two assistant messages, come in a row. Gemma's chat templates, Perplexity and "
    "some others require the roles to alternate. Gemini requires it before a tool call.",
    remedy="Join the two messages.",
    bad=chat(ASK, ASK, model="gemma-3"),
    good=chat(ASK, model="gemma-3"),
    evidence="Public reports, and workarounds in other projects.",
)
def roles_not_alternating(view: View, context: Context, *, only_calls: bool = False) -> Iterator[Fault]:
    calling = {call.index for call in view.calls}
    for index, (before, role) in enumerate(pairwise(map(view.api.role, view.items)), 1):
        if role == before and role in ("user", "assistant") and (index in calling or not only_calls):
            yield Fault((view.key, index), f"this is the second {role} message in a row.")


def _merged(view: View, first: Json, second: Json) -> Json | None:
    """Return None if the two cannot be one without a loss, as when they have different names or both are signed."""
    key = view.api.content_key
    merged = {**second, **{name: value for name, value in first.items() if value is not None}}
    for name in first.keys() & second.keys() - {key, "role", "id", "status", "phase"}:
        if name in ("reasoning", "reasoning_content") and type(first[name]) is type(second[name]) is str:
            merged[name] = f"{first[name]}\n\n{second[name]}"
        elif None not in (first[name], second[name]) and first[name] != second[name]:
            return None
    contents = [one for one in (first.get(key), second.get(key)) if one]
    if first.get("name") != second.get("name") or any(type(one) not in (str, list) for one in contents):
        return None
    if not isinstance(view.api, BlockApi) and all(type(one) is str for one in contents):
        return {**merged, key: "\n\n".join(contents)}
    by_assistant = view.api.is_assistants(first)
    lists = (one if type(one) is list else [view.api.text_part(one, by_assistant=by_assistant)] for one in contents)
    return {**merged, key: [part for one in lists for part in one]}


@roles_not_alternating.fix_all("Merges them into one message.")
def _merge_neighbours(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    view = draft.view
    merged: Json = {}
    first = last = -2  # These are the entries that `merged` stands for.
    for index in (int(fault.path[1]) for fault in faults):
        if index != last + 1:
            first, merged = index - 1, view.items[index - 1]
        if both := _merged(view, merged, view.items[index]):
            merged, last = both, index
            draft.set((view.key, first), merged)
            draft.remove_entry(index)
            yield (view.key, index), "merged this into the message before it."


@roles_not_alternating.fix("Where they cannot be merged, inserts a short message with the other role.", order=11)
def _put_a_turn_between(draft: Draft, fault: Fault) -> str | None:
    by_user = draft.view.api.role(draft.at(fault.path)) == "user"
    role, words = ("assistant", _UNDERSTOOD) if by_user else ("user", GO_ON)
    draft.insert(fault.path, draft.view.api.message(role, words))
    return f"put a short {role} turn before this."


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    on_any_api=True,
    explanation="A user message directly follows a tool's result. Mistral's hosted API takes that now, and older "
    "servers for its models do not.",
    remedy="Put an assistant message between them.",
    bad=chat(*round_trip("a1B2c3D4e"), ASK, model="devstral-small"),
    good=chat(*round_trip("a1B2c3D4e"), model="devstral-small"),
    evidence="The validator of mistral-common, until April 2026.",
)
def user_after_result(view: View, context: Context) -> Iterator[Fault]:
    for step, after in pairwise(view.steps):
        if step.kind == RESULT and after.kind not in (CALL, RESULT) and view.items[after.index].get("role") == "user":
            yield Fault(view.path(after), "a user message directly follows a tool result.", detail=after)


@user_after_result.fix("Also does so where the rule only warns, if other fixes have brought it about.", aftermath=True)
@user_after_result.fix("Puts a short assistant turn between them.")
def _answer_the_result(draft: Draft, fault: Fault) -> str | None:
    view, after = draft.view, fault.detail
    entry, key, between = view.items[after.index], view.api.slot_key, view.api.message("assistant", _UNDERSTOOD)
    if after.slot > 0:  # The words share a message with the results.
        draft.set((view.key, after.index, key), entry[key][: after.slot])
        draft.insert((view.key, after.index + 1), between, {**entry, key: entry[key][after.slot :]})
    else:
        draft.insert((view.key, after.index), between)
    return "put a short assistant turn before this."


@rule(
    Topic.ENDING,
    echo=True,
    ending=True,
    doubted="near",
    on_any_api=True,
    explanation="The request ends with an assistant message (a prefill). Mistral requires `prefix: true` on it. "
    "Claude 4.6, Gemini 3.6 and later models do not accept a prefill. llama.cpp refuses two in a row, or one with "
    "calls. Resuming a paused turn is fine.",
    remedy="End with a user message or a tool result.",
    bad=chat(ASK, say("assistant", "It is"))._replace(profile="mistral"),
    good=chat(ASK, say("assistant", "It is", prefix=True))._replace(profile="mistral"),
    evidence="A recorded 400 from Anthropic; https://github.com/lobehub/lobehub/issues/16916",
    fixes=[STRANDED],
)
def trailing_assistant(
    view: View, context: Context, *, refuses: Literal["text", "unmarked", "repeats or calls"]
) -> Iterator[Fault]:
    if not view.items or view.api.role(view.items[-1]) != "assistant" or view.paused:
        return
    index, last = len(view.items) - 1, view.items[-1]
    if refuses == "text":
        is_text = not as_list(last.get(view.api.content_key)) or view.api.part_kind(view.api.last_part(last)) == "text"
        resumes = view.body.get("fallback_credit_token") or any(step.index == index for step in view.unpaired)
        refused = is_text and not resumes
    elif refuses == "unmarked":
        refused = last.get("prefix") is not True
    else:
        twice = index > 0 and view.items[-2].get("role") == "assistant" and not view.body.get("continue_final_message")
        refused = bool(last.get("tool_calls")) or twice
    if refused:
        yield Fault((view.key, index), "this model cannot continue from a final assistant message.", subject="end")


@trailing_assistant.fix(
    "Adds a short user turn that asks the model to go on. Text that opens a bracket, a tag or a code block is left, "
    "since the caller waits for the rest of it.",
    lossy=True,
)
def _ask_to_go_on(draft: Draft, fault: Fault) -> str | None:
    view = draft.view
    if as_text(view.api.last_part(view.items[-1]).get("text")).rstrip().endswith(_OPENERS):
        return None
    draft.insert((view.key, len(view.items)), view.api.message("user", GO_ON))
    return "added a short user turn that asks the model to go on."


@rule(
    Topic.ENTRIES,
    on_any_api=True,
    explanation="The model refuses this role: `developer` on DeepSeek, Mistral and many servers, `system` inside "
    "DeepSeek's Messages, `function` on o3, `system` and `developer` on o1-mini. Roles that are not listed pass.",
    remedy="Use another role.",
    bad=chat(say("developer", "Be brief."), ASK)._replace(profile="deepseek"),
    good=chat(say("system", "Be brief."), ASK)._replace(profile="deepseek"),
    evidence="Recorded 400s from OpenAI; https://github.com/OpenCoworkAI/open-codesign/issues/316",
    fixes=[writes("the role `system` for `developer`, and `user` for `system`")],
)
def role_unsupported(view: View, context: Context, *, refused: Sequence[str] = ()) -> Iterator[Fault]:
    instead = {"developer": "user" if "system" in refused else "system", "system": "user"}
    for path, role in roles_among(view, refused):
        yield Fault(path, f"this model refuses the role {quote(role)}.", detail=instead.get(role))


@rule(
    Topic.ENTRIES,
    explanation="A message has a role that Gemini or Converse does not have, most often another API's `tool`, "
    "`function` or `system`. Older Gemini models accepted `function`.",
    remedy='Send tool results with the role "user", and instructions in systemInstruction (Gemini) or system '
    "(Converse).",
    bad=gemini(QUESTION, turn("model", function_call()), turn("function", function_response())),
    good=gemini(QUESTION, turn("model", function_call()), turn("user", function_response())),
    evidence="A recorded 400 from Gemini, and the roles in botocore 1.45's model of the service.",
)
def role_unknown(view: View, context: Context, *, takes: Sequence[str]) -> Iterator[Fault]:
    for index, role in enumerate(view.column("role")):
        if role not in takes and as_text(role) and role.lower() not in takes:
            yield Fault(
                (view.key, index, "role"), f"this provider takes the roles {', '.join(takes)}, and not {quote(role)}."
            )


@role_unknown.fix_all(
    "Moves the text of a system message to `systemInstruction` (Gemini) or `system` (Converse).", order=9
)
def _move_instructions(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterator[Change]:
    """A message stays if the provider holds the instructions, or if it is all that the model has left to answer."""
    view, api = draft.view, draft.view.api
    place = api.instructions_path(view.body)
    if place is None or view.server_state or type(draft.at(place)) not in (list, NoneType):
        return
    spoken = [index for index, item in enumerate(view.items) if api.role(item).lower() not in INSTRUCTING]
    last = max(spoken, default=-1)
    limit = len(view.items) if spoken and not api.is_assistants(view.items[last]) else last
    instructions = list(as_list(draft.at(place)))
    for index in (int(fault.path[1]) for fault in faults if draft.at(fault.path).lower() in INSTRUCTING):
        parts = as_list(view.items[index].get(api.content_key))
        if index < limit and parts and all(api.part_kind(part) == "text" for part in parts):
            instructions += parts
            draft.set(place, instructions)
            draft.remove_entry(index)
            yield (view.key, index), f"moved this text to {place[0]}."


@role_unknown.fix("Gives the role `user` to a system message that cannot be moved.", lossy=True)
def _let_the_user_instruct(draft: Draft, fault: Fault) -> str | None:
    if draft.at(fault.path).lower() not in INSTRUCTING:
        return None
    draft.set(fault.path, "user")
    return 'wrote the role "user".'


@role_unknown.fix(
    "Changes the role to this API's equivalent. Plain text from a tool gets a note that marks it as tool output."
)
def _name_the_speaker(draft: Draft, fault: Fault) -> str | None:
    view, index = draft.view, int(fault.path[1])
    role, parts = view.items[index]["role"].lower(), as_list(view.items[index].get(view.api.content_key))
    if role not in ("assistant", "model", "tool", "function", "human"):
        return None
    meant = view.api.message("assistant" if role in ("assistant", "model") else "user", "")["role"]
    draft.set(fault.path, meant)
    plain = next((slot for slot, part in enumerate(parts) if not is_a_result(part)), None)
    if role in ("tool", "function") and plain is not None:
        draft.insert((view.key, index, view.api.content_key, plain), view.api.text_part(_FROM_A_TOOL))
    return f"wrote the role {quote(meant)}."


_TWO_CALLS = (QUESTION, turn("model", function_call(), function_call("get_time")))


@rule(
    Topic.ENTRIES,
    needs="calls or results",
    explanation="The results of parallel calls are spread over several messages. Google AI accepts that. Vertex and "
    "Converse have refused it.",
    remedy="Send all the results of a turn in one message.",
    bad=gemini(*_TWO_CALLS, turn("user", function_response()), turn("user", function_response("get_time"))),
    good=gemini(*_TWO_CALLS, turn("user", function_response(), function_response("get_time"))),
    evidence="Quoted errors in public reports, and workarounds in other projects.",
)
def results_split(view: View, context: Context) -> Iterator[Fault]:
    turns: dict[int, list[Step]] = {}
    for call, result in context.pairing.answers:
        turns.setdefault(call.turn, []).append(result)
    for start, results in turns.items():
        first, last = results[0].index, results[-1].index
        if first != last and start not in context.pairing.interruptions:
            problem = f"the results of this turn's calls are spread over {view.at(first)} to {view.at(last)}."
            yield Fault((view.key, start), problem, related=(first, last), detail=results)


@results_split.fix("Also does so where the rule only warns, if other fixes have brought it about.", aftermath=True)
@results_split.fix("Moves the later results into the message that holds the first.")
def _gather_results(draft: Draft, fault: Fault) -> str | None:
    staying = [result for result in fault.detail if result.index == fault.detail[0].index]
    for result in fault.detail[len(staying) :]:
        draft.remove_step(result)
        draft.add_result(result.raw, staying[-1].index, staying[-1].slot)
    return "put the results of this turn into one entry."


@roles_not_alternating.fix_all("First merges the messages that hold the results of one turn.", order=9)
def _keep_results_together(draft: Draft, context: Context, faults: Sequence[Fault]) -> Iterable[Change]:
    assert results_split.check is not None
    split = [fault for fault in results_split.check(draft.view, context) if fault.detail[0].slot != WHOLE]
    return one_by_one(_gather_results)(draft, context, split)
