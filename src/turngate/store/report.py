"""The report: how much of each client's traffic is broken, how the provider answered, and what to do."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from turngate.model.findings import Json
from turngate.model.text import count
from turngate.store import counts, problems
from turngate.store.clients import name_and_version
from turngate.store.counts import Fate, Seen
from turngate.store.database import Database
from turngate.store.filters import Filter
from turngate.telemetry.record import EVENTS, timestamp

Rows = Sequence[tuple[Fate, Seen]]
_BROKEN = frozenset(EVENTS) - {"warned", "bad_reply"}  # A bad reply is the model's fault, not the request's.
_EVIDENCE = ("flagged", "provider_refused", "provider_accepted", "no_answer", "not_sent")
_FEW = 100  # Requests. With fewer, the advice says that it has little evidence.
_MAX_VERSIONS = 20


def report(database: Database, where: Filter) -> Json:
    """A filter on event or rule narrows the faults. The request totals and the advice ignore it."""
    everything, began = counts.fates(database, where), problems.first_times(database, where, _BROKEN)
    conversations = {event: problems.total_with_event(database, where, event) for event in ("rescued", "repaired")}
    rows = [(fate if _is_wanted(fate, where) else _without_faults(fate), seen) for fate, seen in everything]
    relaxed, confirmed = _verdicts_on_rules(everything)
    advice = {name: _readiness(own, relaxed, confirmed) for name, own in _grouped(everything, "name").items()}
    clients = [
        {**_client(name, own), "first": began.get(name), **advice[name]} for name, own in _grouped(rows, "name").items()
    ]
    clients.sort(key=lambda client: (-client["broken"], -client["requests"], client["client"]))
    events = _event_counts(rows)
    return {
        "since": None if where.since is None else timestamp(where.since),
        "until": None if where.until is None else timestamp(where.until),
        **_share(rows),
        "unmeasured": _total(row for row in rows if not row[0].measured),
        "clients": clients,
        "rules": _rules(rows, where.rule),
        **{event: {"requests": events[event], "conversations": number} for event, number in conversations.items()},
        "rescue_would_mend": sum(seen.count for fate, seen in rows if fate.refusal == "mendable"),
        "bad_replies": _bad_replies(rows),
        "advice": {
            **{
                state: [client["client"] for client in clients if client["readiness"] == state]
                for state in ("ready", "after_rules")
            },
            "rules": dict.fromkeys(relaxed, "warn"),
            "toml": "[rules]\n" + "".join(f'{rule} = "warn"\n' for rule in relaxed) if relaxed else "",
        },
    }


def _events(fate: Fate) -> set[str]:
    refusal = "upstream_rejected" if fate.refusal == "mendable" else fate.refusal
    return {fate.event, refusal, "bad_reply" if fate.reply_rule else ""} - {""}


def _flagged(fate: Fate, severity: str | None = None) -> list[str]:
    findings = (word.rpartition(":") for word in fate.flagged.split())
    return [rule for rule, _, level in findings if severity in (None, level)]


def _is_wanted(fate: Fate, where: Filter) -> bool:
    return where.event in (None, *_events(fate)) and where.rule in (None, fate.rule, fate.reply_rule, *_flagged(fate))


def _without_faults(fate: Fate) -> Fate:
    return Fate(fate.name, fate.client, fate.model, fate.upstream, measured=fate.measured)


def _grouped(rows: Rows, field: str) -> dict[str, list[tuple[Fate, Seen]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row[0], field)].append(row)
    return groups


def _total(rows: Iterable[tuple[Fate, Seen]]) -> int:
    return sum(seen.count for _, seen in rows)


def _event_counts(rows: Rows) -> Counter[str]:
    events: Counter[str] = Counter()
    for fate, seen in rows:
        for event in _events(fate):
            events[event] += seen.count
    return events


def _ratio(some: Rows, rows: Rows) -> float | None:
    """Unmeasured requests are left out: their clean counterparts were never counted, so they would inflate it."""
    measured = _total(row for row in rows if row[0].measured)
    return _total(row for row in some if row[0].measured) / measured if measured else None


def _share(rows: Rows) -> Json:
    broken = [row for row in rows if _events(row[0]) & _BROKEN]
    return {"requests": _total(rows), "broken": _total(broken), "share": _ratio(broken, rows)}


def _client(name: str, rows: Rows) -> Json:
    events, observed = _event_counts(rows), [row for row in rows if row[0].event == "would_reject"]
    by_age = sorted(rows, key=lambda row: row[1].first)
    versions = dict.fromkeys(filter(None, (name_and_version(fate.client)[1] for fate, _ in by_age)))
    return {
        "client": name,
        "versions": list(versions)[-_MAX_VERSIONS:],
        **_share(rows),
        **{event: events[event] for event in EVENTS},
        "would_break": _total(row for row in observed if row[0].answer == "accepted"),
        "unknown": _total(row for row in observed if not row[0].answer),
    }


def _rules(rows: Rows, only: str | None) -> list[Json]:
    """A request counts for each rule that it broke."""
    evidence: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for fate, seen in rows:
        sent = fate.event in ("would_reject", "warned")
        column = f"provider_{fate.answer}" if fate.answer else "no_answer" if sent else "not_sent"
        for rule in _flagged(fate):
            if only in (None, rule):
                evidence[rule].update({"flagged": seen.count, column: seen.count})
    ranked = sorted(evidence, key=lambda rule: (-evidence[rule]["flagged"], rule))
    return [{"rule": rule, **{column: evidence[rule][column] for column in _EVIDENCE}} for rule in ranked]


def _bad_replies(rows: Rows) -> list[Json]:
    found: list[Json] = []
    for model, own in _grouped([row for row in rows if row[0].event != "rejected"], "model").items():
        if bad := [row for row in own if row[0].reply_rule]:
            rules = Counter({rule: _total(some) for rule, some in _grouped(bad, "reply_rule").items()})
            totals = {"requests": _total(own), "bad_replies": _total(bad), "share": _ratio(bad, own)}
            found.append({"model": model, **totals, "rules": [{"rule": r, "count": n} for r, n in rules.most_common()]})
    return sorted(found, key=lambda row: (-row["bad_replies"], row["model"]))


def _verdicts_on_rules(rows: Rows) -> tuple[list[str], set[str]]:
    """The rejecting rules whose requests the provider always accepted, and those whose requests it always refused.

    An acceptance counts for every rule that the request broke, and a refusal only for its first.
    """
    observed = [fate for fate, _ in rows if fate.event == "would_reject"]
    accepted = {rule for fate in observed if fate.answer == "accepted" for rule in _flagged(fate, "reject")}
    refused = {fate.rule for fate in observed if fate.answer == "refused"}
    return sorted(accepted - refused), refused - accepted


def _readiness(rows: Rows, relaxed: Sequence[str], confirmed: set[str]) -> Json:
    """Whether `enforce` would reject any request of this client that works today."""
    events, requests = _event_counts(rows), _total(row for row in rows if row[0].measured)
    observed = [row for row in rows if row[0].event == "would_reject"]
    at_risk = [
        (fate, seen)
        for fate, seen in observed
        if fate.answer == "accepted" or (not fate.answer and confirmed.isdisjoint(_flagged(fate, "reject")))
    ]
    left = [row for row in at_risk if not set(_flagged(row[0], "reject")) <= set(relaxed)]
    if accepted := [row for row in left if row[0].answer]:
        rules = sorted({rule for fate, _ in accepted for rule in _flagged(fate, "reject")} - set(relaxed))
        state, text = "not_ready", f"Enforcing would reject {count(_total(accepted), 'request')} that worked."
        text += f" The provider only sometimes refuses {', '.join(rules)}, so fix the client first."
    elif left:
        state, text = "not_ready", f"It is not known if the provider accepts {count(_total(left), 'flagged request')}."
    elif mended := _total(row for row in rows if _events(row[0]) & {"repaired", "rescued"}):
        state, text = "not_ready", f"{count(mended, 'request')} went through only after edits. Fix the client first."
    elif at_risk:
        state = "after_rules"
        text = f"Relax the rules first, or enforcing would reject {count(_total(at_risk), 'request')} that worked."
    elif events["rejected"] and not observed:
        state, text = "enforced", f"Its broken requests are already rejected: {events['rejected']:,} so far."
    elif not requests:
        state, text = "too_few", "Only its faults were recorded. Its clean requests were not counted."
    else:
        state, text = "ready", "Enforcing would have rejected none of its requests."
        if observed:
            text = f"Enforcing would have rejected {count(_total(observed), 'request')} that would fail anyway."
        if requests < _FEW:
            text += f" This is based on only {count(requests, 'request')}."
    return {"readiness": state, "advice": text}
