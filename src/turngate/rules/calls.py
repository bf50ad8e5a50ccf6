"""Provider rules on replayed calls that hold on more than one API."""

from collections.abc import Iterator

from turngate.apis.chat.examples import chat, round_trip
from turngate.model import call_ids
from turngate.model.findings import Fault
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View

_GOOD = chat(*round_trip())


@rule(
    Topic.CALLS,
    needs="calls or results",
    explanation="A call id is over 64 characters long. On Chat, over 40 is "
    "a warning: that was the cap until early 2026.",
    remedy="Shorten it, in the call and in its result.",
    bad=chat(*round_trip("c" * 65)),
    good=_GOOD,
    evidence="Quoted error: https://github.com/vercel/ai/issues/8132",
)
def tool_call_id_too_long(view: View, context: Context, *, limit: int, safe: int | None = None) -> Iterator[Fault]:
    safe = safe or limit
    seen: set[str] = set()
    for step in view.steps if view.hidden_calls else view.calls:
        if len(step.id) > safe and step.id not in seen:
            seen.add(step.id)
            mild = len(step.id) <= limit
            bound = f"some models take {safe}" if mild else f"this provider takes {limit}"
            yield Fault(view.id_path(step), f"the id has {len(step.id)} characters, and {bound}.", mild=mild)


@rule(
    Topic.CALLS,
    explanation="A call id has a character other than ASCII letters, digits, `_` and `-`, as ids from other providers "
    "often do.",
    remedy="Replace the other characters, in the call and in its result.",
    bad=chat(*round_trip("functions.get_weather:0")),
    good=_GOOD,
    evidence="Quoted error: https://github.com/BerriAI/litellm/issues/21114",
)
def tool_call_id_pattern(view: View, context: Context) -> Iterator[Fault]:
    valid = call_ids.IDENTIFIER.fullmatch
    for call in view.calls:
        if call.id and not valid(call.id):
            yield Fault(view.id_path(call), f"the id {quote(call.id)} may hold only letters, digits, _ and -.")


@rule(
    Topic.CALLS,
    explanation="A call id is not exactly nine ASCII letters or digits. Mistral's tokenizers demand that; its hosted "
    "API has taken other ids since August 2026.",
    remedy="Use nine letters or digits, in the call and in its result.",
    bad=_GOOD,
    good=chat(*round_trip("a1B2c3D4e")),
    evidence="Source and recordings conflict: https://github.com/avante-corp/avante.nvim/pull/2951",
)
def tool_call_id_nine_alnum(view: View, context: Context) -> Iterator[Fault]:
    for call in view.calls:
        if call.id and not call_ids.NINE_ALPHANUMERICS.fullmatch(call.id):
            yield Fault(view.id_path(call), f"some Mistral servers refuse ids such as {quote(call.id)}.")
            return
