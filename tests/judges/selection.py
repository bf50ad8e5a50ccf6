"""The requests that the judges get."""

import json
import random
from typing import NamedTuple

from tests.judges.servers import MODEL
from tests.support import cases

SEED = 1
AGENTS = 48  # An agent's requests are long and much alike.
RECORDINGS = 16  # For each API, this many with tool results and this many others.
APIS = ("chat", "responses", "messages")


class Case(NamedTuple):
    id: str
    api: str
    body: dict


def _user(text):
    return {"role": "user", "content": text}


def tool_loop(*ids):
    """A Chat request in which each call has its result."""
    schema = {"type": "object", "properties": {"tank": {"type": "string", "description": "Which tank."}}}
    tools = [{"type": "function", "function": {"name": "feed", "description": "Feeds fish.", "parameters": schema}}]
    calls = [{"id": id, "type": "function", "function": {"name": "feed", "arguments": '{"tank": "A"}'}} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": f"Tank {n} ate it all."} for n, id in enumerate(ids)]
    messages = [_user("Feed the fish."), {"role": "assistant", "content": "", "tool_calls": calls}, *results]
    return {"model": MODEL, "messages": messages, "tools": tools}


def own():
    """A few requests that strict templates refuse, and one that they take. They need no ../shared."""
    twice = [_user("Feed the fish."), _user("And the cat.")]
    late = [_user("Hello."), {"role": "assistant", "content": "Hi."}, {"role": "system", "content": "Be brief."}]
    cut = tool_loop("aaaa11111")
    cut["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"tank": '
    return [
        Case("own/tool-loop", "chat", tool_loop("aaaa11111")),
        Case("own/long-id", "chat", tool_loop("call_0123456789abcdef")),
        Case("own/parallel-calls", "chat", tool_loop("aaaa11111", "bbbb22222")),
        Case("own/cut-arguments", "chat", cut),
        Case("own/late-system", "chat", {"model": MODEL, "messages": [*late, _user("Go on.")]}),
        Case("own/two-users-chat", "chat", {"model": MODEL, "messages": twice}),
        Case("own/two-users-responses", "responses", {"model": MODEL, "input": twice}),
        Case("own/two-users-messages", "messages", {"model": MODEL, "max_tokens": 64, "messages": twice}),
    ]


def _recordings(chance):
    for api in APIS:
        accepted = [case for case in cases.recorded() if case["api"] == api and case["status"] == 200]
        marks = ("'tool_call_id'", "'function_call_output'", "'tool_result'")
        groups = {True: [], False: []}
        for case in accepted:
            text = repr(case["body"])
            groups[any(mark in text for mark in marks)].append(case)
        for group in groups.values():
            yield from chance.sample(group, RECORDINGS)


def selected():
    """Our own requests, and then the shared ones in a seeded order, so that any first part is a fair sample."""
    if not cases.CASES.is_dir():
        return own()
    chance = random.Random(SEED)
    sources = {name: cases.field(name) for name in ("reports", "missed", "judged")}
    sources["agents"] = chance.sample(cases.field("agents"), AGENTS)
    sources["reported"] = list(map(json.loads, (cases.CASES / "reported.jsonl").read_text().splitlines()))
    sources["recorded"] = list(_recordings(chance))
    shared = [
        Case(f"{source}/{case['id']}", case["api"], case["body"] | {"model": MODEL})
        for source, found in sources.items()
        for case in found
        # A WebSocket frame is not an HTTP request.
        if case["api"] in APIS and isinstance(case["body"], dict) and case["body"].get("type") != "response.create"
    ]
    shared = list({json.dumps(case[1:]): case for case in shared}.values())  # Many faults share a twin.
    chance.shuffle(shared)
    return own() + shared


def next_turn(case):
    """The same conversation, after the model has answered and the user has spoken again."""
    key = "input" if case.api == "responses" else "messages"
    history = case.body.get(key) or []
    history = [_user(history)] if isinstance(history, str) else list(history)
    if not (history and isinstance(history[-1], dict) and history[-1].get("role") == "assistant"):
        item = {"type": "message", "content": [{"type": "output_text", "text": "Fine"}]}
        history.append({"role": "assistant", **(item if case.api == "responses" else {"content": "Fine"})})
    return case.body | {key: [*history, _user("And then?")]}
