"""Fills a store as days of traffic would: four clients, a bug that came with a release, and one retry storm."""

import contextlib
from typing import NamedTuple

from tests.support.bodies import request
from turngate.engine import outline
from turngate.engine.check import Checker
from turngate.model.findings import finding_json
from turngate.model.json.decoding import encode
from turngate.store import counts, record_table, retention
from turngate.store.counts import DAY, HOUR, MINUTE, Seen
from turngate.store.record_table import Entry
from turngate.store.schema import open_store
from turngate.telemetry.record import Record, fingerprint, milliseconds, now, timestamp

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CONVERSATIONS, STORM = 105, 3000


def body_of(spec, tool="weather", api="chat"):
    """As `bodies.request`, with calls to another tool."""

    def renamed(value):
        if isinstance(value, list):
            return list(map(renamed, value))
        if isinstance(value, dict):
            return {key: renamed(inner) for key, inner in value.items()}
        return tool if value == "weather" else value

    return renamed(request(api, spec))


def request_id(at, number=0):
    return f"tg_{at:012X}{number:014X}"


def record_of(body, at, client, event="would_reject", api="chat", number=0, profile="generic", **fields):
    """The record that the proxy makes of a broken body."""
    checked = Checker(profile).check(body, api)
    findings = checked.report.findings
    known = {
        "request_id": request_id(at, number),
        "api": api,
        "upstream": "default",
        "profile": profile,
        "model": "gpt-4o",
        "rule": findings[0].rule,
        "param": findings[0].param,
        "findings": list(map(finding_json, findings)),
        "shape": outline.shape(checked.view, findings),
        "transcript_length": len(checked.view.items),
        "fingerprint": fingerprint(event, "default", api, client, findings[0].rule, findings[0]._subject),
    }
    return Record(event=event, timestamp=timestamp(at), client=client, **{**known, **fields})


def bad_reply(at, client, call_id, tool="weather", rule="reply_duplicate_call_id", length=1, **fields):
    """`length` is that of the transcript which it answered."""
    place = "choices[0].message.tool_calls[1].id"
    finding = {"rule": rule, "severity": "reject", "param": place, "message": f'two calls have the id "{call_id}".'}
    known = {"request_id": request_id(at), "api": "chat", "upstream": "default", "model": "qwen3-32b"}
    return Record(
        **{**known, "rule": rule, "param": place, "findings": [finding], "transcript_length": length, **fields},
        event="bad_reply",
        timestamp=timestamp(at),
        client=client,
        fingerprint=fingerprint("bad_reply", client, rule, call_id),
        reply_calls=[{"id": call_id, "name": tool}],
    )


def write(database, entries, clean=()):
    """Each entry is a request of its own. `clean` holds (time, client, model, how many)."""
    entries = [one if isinstance(one, Entry) else Entry(one, None, "off") for one in entries]
    requests = [(counts.clean_fate(client, model, "default"), Seen(n, at, at)) for at, client, model, n in clean]
    for record, *_ in entries:
        at = milliseconds(record.timestamp)
        requests.append((counts.fate_of([record.as_json()], record.upstream_status, measured=True), Seen(1, at, at)))
    record_table.insert(database, entries, requests=requests)


class History(NamedTuple):
    began: str  # When support-bot 2.4.0 broke its first conversation.
    share: float  # Of all support-bot's requests, those that are broken.
    broken: str  # The id of its newest broken request, which is in TRACE and has a captured body.
    bad_reply: str  # The id of a request of research-agent's that got a bad reply,
    poisoned: str  # and that of the next one, which was refused for it.


def fill(location):
    """Four days, up to now. Retention has thinned batch-runner's storm."""
    end = now() - MINUTE
    began, entries, clean = end - 3 * DAY, [], []
    for at in range(end, end - 4 * DAY, -HOUR):
        clean += [
            (at, f"support-bot/{'2.4.0' if at >= began else '2.3.0'}", "gpt-4o", 15),
            (at, "batch-runner/0.9.1", "gpt-4o-mini", 400),
            (at, "research-agent/1.0.0", "qwen3-32b", 8),
            (at, "docs-helper", "gpt-4o", 20),
        ]
    for number in range(CONVERSATIONS):
        turns, call = " ".join(f"u c:old{n} r:old{n} a" for n in range(number % 4)), f"call_Qz7{number:021}"
        for retry in range(3):
            at = began + number * (3 * DAY - MINUTE) // (CONVERSATIONS - 1) + retry * 9000
            body = body_of(f"{turns} u c:{call} u r:{call}" + " u" * retry, "lookup_order")
            entries.append(record_of(body, at, "support-bot/2.4.0", upstream_status=400))
    broken = entries.pop().model_copy(update={"trace_id": TRACE})
    entries.append(Entry(broken, encode(body)))

    for number in range(12):
        body, at = body_of(f"u c:c{number} r:c{number} u c:c{number} r:c{number}", "search"), end - number * 7 * HOUR
        more = {"model": "qwen3-32b", "upstream_status": 200}
        entries.append(record_of(body, at - 5000, "research-agent/1.0.0", **more))
    call = "call_9fK2mXw81LpZ"
    reply = bad_reply(end - 2 * HOUR, "research-agent/1.0.0", call, "search")
    body = body_of(f"u c:{call},{call} r:{call} r:{call}", "search")
    poisoned = record_of(body, end - 2 * HOUR + 4000, "research-agent/1.0.0", model="qwen3-32b", upstream_status=400)
    entries += [Entry(reply, None, "not_wanted"), poisoned]

    one = record_of(body_of("s r:call_lost u"), end, "batch-runner/0.9.1", model="gpt-4o-mini", upstream_status=400)
    for at in range(end - 40 * MINUTE, end - 30 * MINUTE, 10 * MINUTE // STORM):
        entries.append(one.model_copy(update={"timestamp": timestamp(at), "request_id": request_id(at, 1)}))

    entries.sort(key=lambda entry: (entry.record if isinstance(entry, Entry) else entry).timestamp)
    with contextlib.closing(open_store(str(location))) as database:
        write(database, entries, clean)
        retention.prune(database, 0, 700)
    share = 3 * CONVERSATIONS / (3 * CONVERSATIONS + 15 * 96)
    return History(timestamp(began), share, broken.request_id, reply.request_id, poisoned.request_id)
