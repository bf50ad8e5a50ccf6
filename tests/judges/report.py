"""Prints the trials as Markdown tables."""

import statistics
from collections import Counter

from benchmarks.report import table
from tests.judges.trial import SET_UP

_LEGEND = """\
Refused leaves out the refusals that the tiny model's set-up caused, which have their own table. Lost counts every
request that came back, on its first or its later turn, without something that must stay. Calls are medians. False
rejections are requests that the judge takes and turngate rejects. Those that break a contract rule stand apart.
mistral-common is not the hosted API, and is not asked about top-level options, so it takes every one of them."""


def _back(refusals):
    return [one for one in refusals if one["outcome"] == "brought back"]


def _share(part, whole):
    return f"{len(part):,} ({len(part) / len(whole):.0%})" if whole else "-"


def _calls(rescues):
    return f"{statistics.median(one['calls'] for one in rescues):g}" if rescues else "-"


def lost(refusal):
    return refusal.get("lost", []) + refusal.get("later", {}).get("lost", [])


def _row(name, trials):
    everything = [one for trial in trials for one in trial.refusals]
    refused = [one for one in everything if not one["set_up"]]
    back = _back(refused)
    later = _back(one["later"] for one in back)
    rejected = Counter((one["outcome"], one["profile"] == "generic") for trial in trials for one in trial.rejections)
    counts = [sum(trial.sent for trial in trials), len(refused), _share(back, refused)]
    counts += [sum(bool(lost(one)) for one in everything), _calls(back), _share(later, back), _calls(later)]
    counts += [rejected["false rejection", True], rejected["false rejection", False]]
    return [name, *map(str, counts), str(rejected["contract rejection", True])]


def _main_table(title, trials):
    head = [title, "Sent", "Refused", "Brought back", "Lost", "Calls", "Later turn back", "Later calls"]
    head += ["False rejections, default profile", "Own profile", "Contract"]
    rows = []
    for server in dict.fromkeys(trial.judge.server for trial in trials):
        own = [trial for trial in trials if trial.judge.server == server]
        rows += [_row(str(trial.judge), [trial]) for trial in own]
        rows += [_row(f"{server}, all {len(own)}", own)] * (len(own) > 1)
    return table(head, rows)


def _set_up_table(trials):
    rows = []
    for server in dict.fromkeys(trial.judge.server for trial in trials):
        own = [trial for trial in trials if trial.judge.server == server]
        kinds = [[one for trial in own for one in trial.refusals if one["set_up"] == kind] for kind in SET_UP]
        cells = [f"{len(refused)} refused, {len(_back(refused))} back" for refused in kinds]
        rows.append([server, *cells, str(sum(trial.unparsed_replies for trial in own))])
    return table(["Caused by the set-up", *map(str.capitalize, SET_UP), "Reply not parsed (counts as taken)"], rows)


def _tally(title, words):
    return f"{title}: {', '.join(f'{word} {count}' for word, count in Counter(words).most_common()) or 'none'}."


def _obstacle(refusal):
    """Names what a dead request has that no edit may change. It need not be what the server refused."""
    body = refusal["body"]
    tools = [tool for tool in body.get("tools") or () if isinstance(tool, dict)]
    if refusal["outcome"] == "rejected":
        return "a contract fault with no fix"
    if any(body.get(key) for key in ("previous_response_id", "conversation", "thread")):
        return "history that a provider stores"
    if body.get("tool_choice") not in (None, "auto", {"type": "auto"}):
        return "a tool_choice that forces or forbids"
    if tools and not any({"function", "parameters", "input_schema"} & tool.keys() for tool in tools):
        return "only built-in tools"
    return "none of these"


def report(trials):
    groups = {"Judge": True, "No tool role": False}
    groups = {title: [trial for trial in trials if trial.has_tool_role == has] for title, has in groups.items()}
    parts = [_main_table(title, group) for title, group in groups.items() if group]
    refusals = [one for trial in trials for one in trial.refusals]
    false = [one for trial in trials for one in trial.rejections if one["outcome"] == "false rejection"]
    ended_on = [one.get("ended_on_set_up") for one in refusals if not one["set_up"]]
    counted = [one for trial in trials if trial.has_tool_role for one in trial.refusals if not one["set_up"]]
    tallies = [
        _tally("The dead of the first table have", (_obstacle(one) for one in counted if not _back([one]))),
        _tally("Outcomes of all refusals", (one["outcome"] for one in refusals)),
        _tally("Counted as dead, though the last error was the set-up's", filter(None, ended_on)),
        _tally("Lost", (kind for one in refusals for kind in {loss.partition(":")[0] for loss in lost(one)})),
        _tally("False rejections", (f"{one['profile']}/{rule}" for one in false for rule in one["rules"])),
    ]
    return "\n\n".join([*parts, _set_up_table(trials), "\n".join(tallies), _LEGEND])
