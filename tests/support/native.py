"""Gemini and Converse requests, written in a few characters, and ways to break real ones."""

import copy
import functools
import json
import lzma

from tests.support.cases import CASES

NATIVE = ("gemini", "converse")
KEYS = {"gemini": ("contents", "parts"), "converse": ("messages", "content")}
MODELS = {"gemini": "gemini-2.5-flash", "converse": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}
PROFILES = {"gemini": "gemini", "converse": "bedrock"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def call(api, name="f", id="", **arguments):
    if api == "gemini":
        return {"functionCall": {"name": name, "args": arguments, **({"id": id} if id else {})}}
    return {"toolUse": {"toolUseId": id or name, "name": name, "input": arguments}}


def result(api, name="f", id="", said="rain"):
    if api == "gemini":
        return {"functionResponse": {"name": name, "response": {"output": said}, **({"id": id} if id else {})}}
    return {"toolResult": {"toolUseId": id or name, "content": [{"text": said}]}}


def entry(api, role, *parts):
    blocks = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "model" if (api, role) == ("gemini", "assistant") else role, KEYS[api][1]: blocks}


def tools(api, *names, **fields):
    if api == "gemini":
        return {"tools": [{"functionDeclarations": [{"name": one, "parameters": SCHEMA, **fields} for one in names]}]}
    specs = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}, **fields}} for name in names]
    return {"toolConfig": {"tools": specs}}


def forcing(api, name, *names):
    """These tools, of which `name` has to be called."""
    fields = tools(api, *names)
    if api == "gemini":
        return {**fields, "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [name]}}}
    return {"toolConfig": {**fields["toolConfig"], "toolChoice": {"tool": {"name": name}}}}


def body(api, *entries, **fields):
    return {KEYS[api][0]: list(entries), **tools(api, "f", "g"), **fields}


def request(api, shape="u", **fields):
    """In `shape`, u and a speak. c:f,g calls f and g, r:f answers f, and f=1 has the id 1. No two texts are alike."""
    entries = []
    for index, word in enumerate(shape.split()):
        kind, _, names = word.partition(":")
        steps = [(slot, *name.partition("=")[::2]) for slot, name in enumerate(names.split(","))]
        if kind == "c":
            parts = [call(api, name, id, city=f"{index}.{slot}") for slot, name, id in steps]
        elif kind == "r":
            parts = [result(api, name, id, f"result {index}.{slot}") for slot, name, id in steps]
        else:
            parts = [f"words {index}"]
        entries.append(entry(api, "assistant" if kind in "ca" else "user", *parts))
    return body(api, *entries, **fields)


@functools.cache
def recorded():
    data = lzma.decompress((CASES / "field" / "recorded-native.jsonl.xz").read_bytes())
    return [json.loads(line) for line in data.splitlines()]


def _steps(entries, key, *names):
    """(entry, part, the object in it), found without turngate's readers."""
    parts = ((one, part) for one in entries for part in one[key])
    return [(one, part, part[name]) for one, part in parts for name in names if name in part]


def broken(case):
    """Yield (name, the rule that names it, body) for each way in which this accepted request can be broken."""
    api = case["api"]
    transcript, key = KEYS[api]
    id_key = "id" if api == "gemini" else "toolUseId"

    def fresh():
        made = copy.deepcopy(case["body"])
        calls = _steps(made[transcript], key, "functionCall", "function_call", "toolUse")
        results = _steps(made[transcript], key, "functionResponse", "function_response", "toolResult")
        return made, [pair for pair in zip(calls, results, strict=True) if "type" not in pair[0][2]]

    def without(made, holder, part, _):
        holder[key] = [other for other in holder[key] if other is not part]
        return {**made, transcript: [one for one in made[transcript] if one[key]]}

    made, pairs = fresh()
    if not pairs:
        return
    yield "drop a result", "unanswered_tool_call", without(made, *pairs[-1][1])

    made, pairs = fresh()
    yield "drop a call", "orphan_tool_result", without(made, *pairs[-1][0])

    made, pairs = fresh()
    at = next(index for index, one in enumerate(made[transcript]) if one is pairs[0][1][0])
    made[transcript].insert(at, entry(api, "user", "Are you still there?"))
    yield "interrupt a group", "interrupted_tool_group", made

    made, pairs = fresh()
    if len(pairs) > 1 and pairs[0][0][2].get(id_key):
        (first, first_result), (second, second_result) = pairs[:2]
        second[2][id_key] = second_result[2][id_key] = first[2][id_key]
        order = [id(one) for one in made[transcript]]
        together = order.index(id(second[0])) < order.index(id(first_result[0]))
        yield "repeat an id", "duplicate_tool_call_id" if together else "reused_tool_call_id", made
