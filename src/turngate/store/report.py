"""Reports how much of each client's traffic is broken, how the provider answered, and what to do."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from turngate.model.findings import Json
from turngate.rules.provider.size import giant_entry, request_too_large
from turngate.store import counts, modes, problems
from turngate.store.advice import Advice, advise, settings_for, with_nameless
from turngate.store.clients import OTHERS, name_and_version
from turngate.store.counts import Fate, Rows, Seen, total
from turngate.store.database import Database
from turngate.store.filters import Filter
from turngate.telemetry.record import EVENTS, timestamp

_BROKEN = frozenset(EVENTS) - {"warned", "bad_reply"}  # A bad reply is the model's fault, not the request's.
_EVIDENCE = ("flagged", "provider_refused", "provider_accepted", "no_answer", "not_sent")
_MAX_VERSIONS = 20


def report(database: Database, where: Filter) -> Json:
    """A filter on event or rule narrows the faults. The request totals ignore it."""
    everything, began = counts.fates(database, where), problems.first_times(database, where, _BROKEN)
    conversations = {event: problems.total_with_event(database, where, event) for event in ("rescued", "repaired")}
    rows = [(fate if _is_wanted(fate, where) else _without_faults(fate), seen) for fate, seen in everything]
    advice = _advice(database, where, {fate.name for fate, _ in everything})
    clients = [
        {**_client(name, own), "first": began.get(name), **_told(advice[name])}
        for name, own in _grouped(rows, "name").items()
    ]
    clients.sort(key=lambda client: (-client["broken"], -client["requests"], client["client"]))
    events = _event_counts(rows)
    return {
        "since": None if where.since is None else timestamp(where.since),
        "until": None if where.until is None else timestamp(where.until),
        **_share(rows),
        "unmeasured": total(row for row in rows if not row[0].measured),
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
            "rules": dict.fromkeys(sorted({rule for own in advice.values() for rule in own.rules}), "warn"),
            "toml": settings_for(advice),
        },
    }


def _advice(database: Database, where: Filter, names: Iterable[str]) -> dict[str, Advice]:
    """A client's settings hold for all its versions, models and upstreams, so only the filter's time counts here."""
    rows = _grouped(counts.fates(database, Filter(since=where.since, until=where.until)), "name")
    known = modes.latest(database)
    advice = {
        name: advise(name, rows[name], {known.get((name, fate.upstream)) for fate, _ in rows[name]}) for name in names
    }
    return {name: with_nameless(own, rows[OTHERS]) for name, own in advice.items()}


def _told(advice: Advice) -> Json:
    return {"readiness": advice.readiness, "advice": advice.text, "relax": list(advice.rules)}


def _events(fate: Fate) -> set[str]:
    refusal = "upstream_rejected" if fate.refusal == "mendable" else fate.refusal
    return {fate.event, refusal, "bad_reply" if fate.reply_rule else ""} - {""}


def _flagged(fate: Fate) -> list[str]:
    return fate.rules("reject", "warn")


def _is_wanted(fate: Fate, where: Filter) -> bool:
    """An empty rule stands for a refusal that no rule explains, and not for a request that lacks some fault."""
    rules = {*_flagged(fate), *fate.rules("provider"), *filter(None, [fate.reply_rule])}
    if fate.event or fate.refusal:
        rules.add(fate.rule)
    return where.event in (None, *_events(fate)) and where.rule in (None, *rules)


def _without_faults(fate: Fate) -> Fate:
    return Fate(fate.name, fate.client, fate.model, fate.upstream, measured=fate.measured)


def _grouped(rows: Rows, field: str) -> dict[str, list[tuple[Fate, Seen]]]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row[0], field)].append(row)
    return groups


def _event_counts(rows: Rows) -> Counter[str]:
    events: Counter[str] = Counter()
    for fate, seen in rows:
        for event in _events(fate):
            events[event] += seen.count
    return events


def _ratio(some: Rows, rows: Rows) -> float | None:
    """Unmeasured requests are left out: their clean counterparts were never counted, so they would inflate it."""
    measured = total(row for row in rows if row[0].measured)
    return total(row for row in some if row[0].measured) / measured if measured else None


def _share(rows: Rows) -> Json:
    broken = [row for row in rows if _events(row[0]) & _BROKEN]
    return {"requests": total(rows), "broken": total(broken), "share": _ratio(broken, rows)}


def _client(name: str, rows: Rows) -> Json:
    events, observed = _event_counts(rows), [row for row in rows if row[0].event == "would_reject"]
    by_age = sorted(rows, key=lambda row: row[1].first)
    versions = dict.fromkeys(filter(None, (name_and_version(fate.client)[1] for fate, _ in by_age)))
    return {
        "client": name,
        "versions": list(versions)[-_MAX_VERSIONS:],
        **_share(rows),
        **{event: events[event] for event in EVENTS},
        "would_break": total(row for row in observed if row[0].answer == "accepted"),
        "unknown": total(row for row in observed if not row[0].answer),
    }


def _rules(rows: Rows, only: str | None) -> list[Json]:
    """A request counts for each rule that it broke."""
    evidence: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for fate, seen in rows:
        sent = fate.event in ("would_reject", "warned")
        column = f"provider_{fate.answer}" if fate.answer else "no_answer" if sent else "not_sent"
        for rule in _flagged(fate):
            if only in (None, rule):
                # An overflow bears out the one rule that warns of it, and says nothing about the others.
                is_borne_out = sent and rule == giant_entry.id and request_too_large.id in fate.rules("provider")
                evidence[rule].update(
                    {"flagged": seen.count, "provider_refused" if is_borne_out else column: seen.count}
                )
    ranked = sorted(evidence, key=lambda rule: (-evidence[rule]["flagged"], rule))
    return [{"rule": rule, **{column: evidence[rule][column] for column in _EVIDENCE}} for rule in ranked]


def _bad_replies(rows: Rows) -> list[Json]:
    found: list[Json] = []
    for model, own in _grouped([row for row in rows if row[0].event != "rejected"], "model").items():
        if bad := [row for row in own if row[0].reply_rule]:
            rules = Counter({rule: total(some) for rule, some in _grouped(bad, "reply_rule").items()})
            totals = {"requests": total(own), "bad_replies": total(bad), "share": _ratio(bad, own)}
            found.append({"model": model, **totals, "rules": [{"rule": r, "count": n} for r, n in rules.most_common()]})
    return sorted(found, key=lambda row: (-row["bad_replies"], row["model"]))
