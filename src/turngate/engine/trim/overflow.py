"""The strategy for a request that the provider found too large: whether to trim it, and how far."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from turngate.engine.repair import Mender
from turngate.engine.trim.cut import Cut, Cutter
from turngate.engine.trim.kept import KeptCut, latest_cut
from turngate.engine.trim.planning import Planner, Target
from turngate.model.json.decoding import as_list, as_object, as_text, value_at
from turngate.model.provider_error import Overflow, ProviderError
from turngate.model.request.limits import highest_limit
from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.sizes import files_in, size_of
from turngate.model.request.view import View

Trim: TypeAlias = Literal["off", "stuck", "always"]

_DEPTH = 0.55  # Of the room that the transcript has, a cut leaves this much in use.
_FIRST_GUESS, _LATER_GUESS = 0.9, 0.6  # An error without numbers is taken to allow this much of what was sent.
_USEFUL_OUTPUT = 2048  # In tokens, beyond any thinking budget.
_MAX_GUESSES = 2  # A bare refusal may have any cause, so size gets only this many tries.
_MUCH_MEDIA = 1_000_000  # In bytes. No provider is known to refuse less for its size.
_BARE = 200  # An error of more characters says something.
_PROMPT_ENDS = 4000  # An agent's instructions for a summary stand this near the start or the end of its message.
_ASKS_FOR_A_SUMMARY = re.compile(
    r"\bsummar(?:y|i[sz]e)\b[^.\n]{0,60}\b(?:conversation|session|transcript)\b|\bconversation to summari[sz]e"
    r"|\bcontext checkpoint\b|\bcontinuing our conversation\b|<state_snapshot>",
    re.IGNORECASE,
)


class Trimming(NamedTuple):
    """Where trimming stands for one request."""

    kept: KeptCut | None = None  # The latest try was made with this cut.
    known: Sequence[KeptCut] = ()  # These are remembered of the conversation, the latest first.
    tries: int = 0
    guesses: int = 0  # So many of the tries followed a bare refusal.
    before_guessing: KeptCut | None = None
    is_a_guess: bool = False
    passed_on: KeptCut | None = None  # This is the first overflow, which the agent is to see.

    @property
    def cut(self) -> Cut:
        return self.kept.cut if self.kept else Cut()

    def without_guesses(self) -> "Trimming":
        return self._replace(kept=self.before_guessing, guesses=_MAX_GUESSES, is_a_guess=False)


def may_be_size(error: ProviderError, sent: View) -> bool:
    """Some servers say only "Bad Request" of a body that has too many bytes."""
    if error.kind != "content" or error.rules or error.places or len(error.text) > _BARE:
        return False
    media = sum(len(file.text) for file in files_in(sent.body))
    return media >= _MUCH_MEDIA and 2 * media > size_of(sent.body, "bytes")


def is_compaction(view: View) -> bool:
    """Tell whether the agent is asking for a summary. Some put the whole history into one new message for that."""
    spoken = (entry for entry in reversed(view.items) if view.api.role(entry) not in INSTRUCTING)
    last = next(spoken, {view.api.content_key: as_text(view.body.get(view.key))})
    if any(path[1] == len(view.items) - 1 for path in view.api.compactions(view) if len(path) == 2):
        return True
    content = last.get(view.api.content_key) if view.api.role(last) in ("user", "") else None
    texts = [as_text(content), *(as_text(as_object(part).get("text")) for part in as_list(content))]
    return any(_ASKS_FOR_A_SUMMARY.search(end) for one in texts for end in (one[:_PROMPT_ENDS], one[-_PROMPT_ENDS:]))


def next_trim(
    setting: Trim, state: Trimming, cutter: Cutter, sent: View, error: ProviderError
) -> tuple[Trimming, Mender | None]:
    """Return the new state, and the shorter request if there is one to send. Without an overflow, this is a guess."""
    caller, is_a_guess = cutter.mender.original.view, error.overflow is None
    if is_a_guess and state.guesses >= _MAX_GUESSES:
        return state, None
    kept = None if state.tries else latest_cut(state.known, caller)  # Another worker may have cut it already.
    if kept is None or kept.cut == state.cut:
        if setting == "stuck" and not is_a_guess and _is_first(state, caller):
            return state._replace(passed_on=KeptCut.of(Cut(), caller)), None
        kept = KeptCut.of(_deeper(state, cutter, sent, _apart_from_output(error, sent)), caller)
    if kept.cut == state.cut or (shorter := cutter.trimmed(kept.cut)) is cutter.mender:
        return state, None
    settled = state.before_guessing if state.is_a_guess else state.kept
    return Trimming(kept, state.known, state.tries + 1, state.guesses + is_a_guess, settled, is_a_guess), shorter


def _is_first(state: Trimming, view: View) -> bool:
    return state.kept is None and not any(one.holds_for(view) for one in state.known) and not is_compaction(view)


def _apart_from_output(error: ProviderError, sent: View) -> Overflow | None:
    """Where an error gives only what was "requested", that is the sum of the input and the output limit."""
    overflow, asked = error.overflow, highest_limit(sent)
    if overflow is None or overflow.unit != "tokens" or overflow.output or not error.says("requested"):
        return overflow
    used = (overflow.used or 0) - asked
    return overflow._replace(used=used, output=asked) if used > 0 else overflow


def _deeper(state: Trimming, cutter: Cutter, sent: View, overflow: Overflow | None) -> Cut:
    """The error's numbers give the ratio of the provider's count to our estimate, so no tokenizer is needed."""
    unit, used, limit, output = overflow or Overflow("bytes")
    size, cut, whole = size_of(sent.body, unit), state.cut, cutter.mender.reading.view
    share = _LATER_GUESS if state.tries else _FIRST_GUESS
    if unit == "tokens" and used and limit:
        asked = highest_limit(sent)
        useful = _least_output(whole) + _USEFUL_OUTPUT
        # Some servers stop counting at the limit. The room that they leave is then false, so this is tried once.
        if not state.tries and useful <= limit - used < asked:
            return cut._replace(output=max((limit - used) * 3 // 4, useful))
        reserved = 0
        if output or used <= limit:  # The output limit counts, so it gets a quarter of the context at most.
            wanted = highest_limit(whole, default=output or 0)
            reserved = min(wanted, max(limit // 4, min(useful, _least_output(whole) + limit // 4)))
            cut = cut._replace(output=reserved if reserved < wanted else None)
            if used + reserved <= limit and reserved < asked:
                return cut
        share = min((limit - reserved) / used, share if state.tries or used + reserved <= limit else 1)
    elif unit != "tokens" and limit and limit < size:
        share = limit / size
    fixed = min(_fixed_size(whole, overflow), size * share)
    target = Target(unit, size * share, fixed + (size * share - fixed) * _DEPTH, only_media=overflow is None)
    return Planner(cutter, cut, target).plan()


def _least_output(view: View) -> int:
    """Anthropic wants the output limit above the thinking budget."""
    budget = value_at(view.body, (*view.api.vendor_fields, "thinking", "budget_tokens"))
    return budget if type(budget) is int else 0


def _fixed_size(view: View, overflow: Overflow | None) -> float:
    """Measure the tools, the options and the system text, which no cut touches."""
    system = [entry for entry in view.items if view.api.role(entry) in INSTRUCTING]
    return size_of({**view.body, view.key: system}, overflow.unit if overflow else "bytes")
