"""Says in words what a provider's refusal means, what `rescue` did about it, and what to do next.

The page, `turngate logs`, `turngate explain` and the summary of `turngate run` all use these words. Code stands between
backticks.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turngate.model.findings import Json
from turngate.model.provider_error import ProviderError
from turngate.model.rule import Rule, Topic
from turngate.model.text import count, inert
from turngate.providers import Catalogue
from turngate.rules import shipped
from turngate.rules.provider.size import request_too_large

NO_RULE = "No rule is known for this error."
DIAGNOSE_FILE = "Save the request to a file, and run `turngate diagnose FILE` to find the part that is refused."
_FEW = 3
_LOST = "What it lost"
TRY_TRIM = "`turngate trim FILE --to TOKENS` shortens a file, and the setting `trim` does it in the proxy."
_KINDS = {
    "too_large": "The request is larger than the model or the provider takes. Shorten it, or lower its output limit.",
    "key": "The provider does not accept the key, or the key may not do this, so no edit helps.",
    "quota": "A rate limit, a quota or the account's credit has run out, so no edit helps.",
    "policy": "The provider's content filter refused the request. turngate never rewords such a request.",
    "outage": "The provider failed or is overloaded, so no edit helps. Send the request again later.",
    "slip": "The model made a mistake in its own reply. The same request may work when it is sent again.",
    "not_found": "The provider does not know the model or the route. Check the model's name and the base URL.",
}
_STRATEGIES = {
    "remembered": "remembered from an earlier refusal",
    "numbers": "from the limit that the error gives",
    "words": "from the error's words",
    "place": "from the place that the error points to",
    "warnings": "from the request's warnings",
    "trim": "to make the request smaller",
    "plain": "tried without a hint from the error",
}


class Note(NamedTuple):
    label: str
    text: str


class Account(NamedTuple):
    """What became of a request that the provider refused."""

    outcome: str
    notes: list[Note]
    tries: list[str]  # One for each call, if `rescue` made several.

    def as_json(self) -> Json:
        return {**self._asdict(), "notes": [note._asdict() for note in self.notes]}


def meaning_of_kind(kind: str | None) -> str | None:
    """Returns None for an error about the request's content, whose meaning is a rule's to give."""
    return _KINDS.get(kind or "")


def is_incurable(rule: Rule) -> bool:
    """An overflow has no fix of its own, but trimming cures it."""
    return rule.topic == Topic.REFUSAL and not rule.fixes and rule.id != request_too_large.id


def rules_of(error: ProviderError) -> Sequence[str]:
    """Returns the ids of the rules that explain an error."""
    return error.rules or ([request_too_large.id] if error.kind == "too_large" else [])


def rule_json(rule: Rule) -> Json:
    return {"id": rule.id, "explanation": rule.explanation, "remedy": rule.remedy, "incurable": is_incurable(rule)}


def error_json(error: ProviderError, catalogue: Catalogue, rules: Iterable[str] | None = None) -> Json:
    """Explains an error by `rules`, which by default are those whose words it uses."""
    known = _known(catalogue, rules_of(error) if rules is None else rules)
    meaning = None if known else meaning_of_kind(error.kind)
    is_explained = bool(known or meaning)
    return {
        "kind": error.kind,
        "code": error.code,
        "meaning": meaning if is_explained else NO_RULE,
        "rules": list(map(rule_json, known)),
        "next_step": None if is_explained else DIAGNOSE_FILE,
    }


def arguments_for(store: str | None) -> list[str]:
    """Returns the options that lead a command to this store. A URL with a password in it is not printed."""
    return ["--store", "STORE_URL" if re.search(r"://.*(?::.*@|password=)", store) else store] if store else []


def command_line(*words: str) -> str:
    """Writes a turngate command so that it can be printed, and pasted into a shell."""
    return shlex.join(inert(word, 4096) for word in ("turngate", *words))


def account_of(
    record: Json, capture: str = "unknown", store_arguments: Sequence[str] = (), catalogue: Catalogue | None = None
) -> Account | None:
    """Returns None unless the record is of a refusal or a rescue. `capture` is the state of the request's body."""
    tries = record.get("tries") or []
    answer = answer_of(record.get("upstream_status"), record.get("upstream_code"))
    if record["event"] == "rescued":
        edits = record.get("edits") or []
        lossy = sum(bool(edit.get("lossy")) for edit in edits)
        edited = count(tries[-1]["edit_count"] if tries else len(edits), "edit")
        if lossy:
            edited += f" ({lossy:,} lossy)"
        outcome = f"The provider first answered {answer}. turngate sent it again after {edited}, and that worked."
        notes = list(_of_rescue(record, edits, tries, catalogue or shipped()))
    elif record["event"] == "upstream_rejected":
        outcome = f"turngate forwarded this request, and the provider answered {answer}."
        if tries[1:]:
            outcome += f" Rescue mode sent {count(len(tries) - 1, 'edited request')}, and none was accepted."
        elif record.get("rescue_would_mend"):
            outcome += " Rescue mode would edit it and send it again."
        notes = list(
            _of_refusal(record, _diagnose(record["request_id"], capture, store_arguments), catalogue or shipped())
        )
    else:
        return None
    if changes := record.get("since_accepted"):
        notes.append(Note("Since the last accepted request", _changes(changes)))
    lines = [_try(one, worked=one is tries[-1] and record["event"] == "rescued") for one in tries]
    return Account(outcome, notes, lines if tries[1:] else [])


def _of_rescue(record: Json, edits: list[Json], tries: list[Json], catalogue: Catalogue) -> Iterator[Note]:
    rules = tries[-1]["rules"] if tries else [edit["rule"] for edit in edits]
    how = _STRATEGIES.get(tries[-1]["strategy"]) if tries else None
    yield Note("What worked", f"{_names(rules)}{f', {how}' if how else ''}.")
    is_whole = not tries or tries[-1]["edit_count"] <= len(edits)
    nothing = "Nothing." if is_whole else f"Nothing in the first {len(edits):,} edits, which are all that is recorded."
    yield from losses(edits) or [Note(_LOST, nothing)]
    known = _known(catalogue, [record["rule"], *rules])
    if remedies := dict.fromkeys(filter(None, map(_change_after_rescue, known))):
        yield Note("Change in the client", " ".join(remedies))


def losses(edits: Sequence[Json] | None) -> list[Note]:
    """Returns one note if an edit is lossy. After a rescue, the same loss recurs in each turn's `repaired` record."""
    lost = [f"`{inert(edit['param'])}`: {inert(edit['message'], 200)}" for edit in edits or () if edit.get("lossy")]
    more = [f"And {count(len(lost) - _FEW, 'more lossy edit')}."] if lost[_FEW:] else []
    return [Note(_LOST, " ".join(f"{one.removesuffix('.')}." for one in (*lost[:_FEW], *more)))] if lost else []


def _change_after_rescue(rule: Rule) -> str:
    """The remedy for an overflow advises trimming, which is on already."""
    return "Compact the conversation before it outgrows the limit." if rule.id == request_too_large.id else rule.remedy


def _of_refusal(record: Json, diagnose: Note, catalogue: Catalogue) -> Iterator[Note]:
    rule = catalogue.rules.get(record["rule"] or "")
    if record["rule"] == request_too_large.id:  # Its finding gives the sizes, and the setting that helps.
        return
    if meaning := meaning_of_kind(record.get("upstream_kind")):
        yield Note("Meaning", meaning)
    elif not record["rule"]:
        yield Note("Meaning", f"{NO_RULE} Its message is not stored, so look for it in the client's log.")
        yield diagnose
    elif rule and is_incurable(rule):
        yield Note("No edit can help", rule.explanation)
        yield Note("Change in the client", rule.remedy)
    elif len(record.get("tries") or ()) > 1:  # The edits did not help, so the rule may be the wrong one.
        yield Note("Meaning", f"The error suggests {_names([record['rule']])}, but no edit got the request accepted.")
        yield diagnose
    elif rule and rule.remedy:  # A plugin's rule has none.
        yield Note("Change in the client", rule.remedy)


def _diagnose(request_id: str, capture: str, store_arguments: Sequence[str]) -> Note:
    command = command_line("diagnose", request_id, *store_arguments)
    from_file = "save the request to a file, and run `turngate diagnose FILE`."
    by_state = {
        "kept": f"Run `{command}` to find the part that is refused.",
        "off": "The body was not captured. Start turngate with `--capture`, and run `turngate diagnose REQUEST_ID` on "
        f"the next refusal. Or {from_file}",
        "too_large": f"The body was too large to capture. Raise `max_capture_bytes`, or {from_file}",
        "unknown": f"If turngate ran with `--capture`, run `{command}`. If not, {from_file}",
    }
    return Note("Next step", by_state.get(capture, DIAGNOSE_FILE))


def _changes(changes: Json) -> str:
    added = f"{count(changes['entries'], 'message')} added" if changes["entries"] else "No message added"
    parts = (f"the {name} {'changed' if changes[name] else 'are the same'}" for name in ("tools", "options"))
    return f"{'; '.join((added, *parts))}."


def _try(one: Json, *, worked: bool) -> str:
    answer = "accepted" if worked else "no answer" if one["status"] is None else answer_of(one["status"], one["code"])
    if not one["edit_count"]:
        return f"As the client sent it: {answer}"
    how = _STRATEGIES.get(one["strategy"], "before any refusal")
    return f"{_names(one['rules'])} ({count(one['edit_count'], 'edit')}, {how}): {answer}"


def answer_of(status: int | None, code: str | None) -> str:
    answer = "200 with an error" if status == 200 else str(status)
    return f"{answer} (`{inert(code)}`)" if code and code != str(status) else answer


def _names(rule_ids: Iterable[str]) -> str:
    return ", ".join(f"`{inert(rule_id)}`" for rule_id in dict.fromkeys(rule_ids))


def _known(catalogue: Catalogue, rule_ids: Iterable[str]) -> list[Rule]:
    return [catalogue.rules[rule_id] for rule_id in dict.fromkeys(rule_ids) if rule_id in catalogue.rules]
