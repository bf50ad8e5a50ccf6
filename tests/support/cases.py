"""The requests with known verdicts in ../shared/cases, and the ways in which we break the real ones."""

import copy
import functools
import json
import lzma
from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"
needs_cases = pytest.mark.needs_cases  # tests/conftest.py acts on it.

# Accepted by their providers, but against a contract rule.
LENIENTLY_ACCEPTED = {"8e798eae099e", "2c7120c31aee", "24da713e0975"}


def labelled():
    return [json.loads(line) for path in sorted(CASES.glob("*.jsonl")) for line in path.read_text().splitlines()]


def field(name):
    return [json.loads(line) for line in (CASES / "field" / f"{name}.jsonl").read_text().splitlines()]


@functools.cache
def recorded():
    paths = sorted(CASES.glob("recorded/*.jsonl.xz"))
    return [json.loads(line) for path in paths for line in lzma.decompress(path.read_bytes()).splitlines()]


def _items(body, api):
    items = body.get("input" if api == "responses" else "messages")
    return items if isinstance(items, list) else []


def _places(body, api):
    """(holder, entry, index) of the calls and of the results, found without turngate's readers."""
    items, calls, results = _items(body, api), [], []
    for index, item in enumerate(items):
        if api == "chat":
            calls += [(item["tool_calls"], call, index) for call in item.get("tool_calls") or []]
            results += [(items, item, index)] * (item["role"] == "tool")
        elif api == "responses":
            calls += [(items, item, index)] * (item.get("type") == "function_call")
            results += [(items, item, index)] * (item.get("type") == "function_call_output")
        elif isinstance(item["content"], list):
            calls += [(item["content"], block, index) for block in item["content"] if block["type"] == "tool_use"]
            results += [(item["content"], block, index) for block in item["content"] if block["type"] == "tool_result"]
    return calls, results


def _remove(body, api, place):
    holder, entry, index = place
    del holder[next(at for at, other in enumerate(holder) if other is entry)]
    items = _items(body, api)
    if not holder and holder is not items:
        items[index].pop("tool_calls", None)
        if not items[index].get("content"):
            del items[index]


def broken(case):
    """Yield (name, expected rule, body) for each way in which this accepted request can be broken."""
    api, original = case["api"], case["body"]
    call_key = "call_id" if api == "responses" else "id"
    result_key = {"chat": "tool_call_id", "responses": "call_id", "messages": "tool_use_id"}[api]

    def fresh():
        body = copy.deepcopy(original)
        calls, results = _places(body, api)
        by_id = {result[1].get(result_key): result for result in results}
        return body, [(call, by_id[call[1][call_key]]) for call in calls if call[1][call_key] in by_id]

    if original.get("previous_response_id") or original.get("conversation"):
        return
    _, pairs = fresh()
    if pairs:
        body, pairs = fresh()
        _remove(body, api, pairs[-1][1])
        yield "drop a result", "unanswered_tool_call", body

        body, pairs = fresh()
        _remove(body, api, pairs[-1][0])
        yield "drop a call", "orphan_tool_result", body

    if pairs and api != "responses":
        body, pairs = fresh()
        _items(body, api).insert(pairs[0][1][2], {"role": "user", "content": "Are you still there?"})
        yield "interrupt a group", "interrupted_tool_group", body

    if len(pairs) > 1 and ":" not in pairs[0][0][1][call_key]:
        body, ((first, first_result), (second, second_result), *_) = fresh()
        second[1][call_key] = second_result[1][result_key] = first[1][call_key]
        if second[2] < first_result[2]:
            yield "repeat an id in a turn", "duplicate_tool_call_id", body
        else:
            yield "repeat an id later", "reused_tool_call_id", body

    body = copy.deepcopy(original)
    choice = body.get("tool_choice")
    named = choice.get("function", choice) if isinstance(choice, dict) else {}
    if "name" in named:
        named["name"] += "x"
        yield "misspell a forced tool", "forced_tool_not_supplied", body
