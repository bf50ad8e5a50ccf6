"""Long requests in every API, and a diagnosis of one against a provider that is a plain function."""

import json
import random

from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.engine.diagnose.probing import Reply
from turngate.engine.diagnose.search import Diagnosis
from turngate.model.findings import show_path
from turngate.model.request.route import Facts

BARE = '{"error": {"message": "Bad request"}}'
WORDS = [f"secret{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"]


def prose(chance, most=60):
    return " ".join(chance.choices(WORDS, k=chance.randint(3, most))) + "."


def tool(api, name, chance):
    properties = {f"secret_{at}": {"type": "string", "description": prose(chance, 8)} for at in range(3)}
    schema = {"type": "object", "properties": properties, "required": ["secret_0"]}
    spec = {"name": name, "description": prose(chance, 20)}
    return {
        "chat": {"type": "function", "function": {**spec, "parameters": schema}},
        "responses": {"type": "function", **spec, "parameters": schema},
        "messages": {**spec, "input_schema": schema},
        "gemini": {**spec, "parameters": schema},
        "converse": {"toolSpec": {**spec, "inputSchema": {"json": schema}}},
    }[api]


def tool_group(api, id, name, arguments, said):
    text = json.dumps(arguments)
    function = {"name": name, "arguments": text}
    return {
        "chat": [
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": id, "content": said},
        ],
        "responses": [
            {"type": "function_call", "call_id": id, **function},
            {"type": "function_call_output", "call_id": id, "output": said},
        ],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": name, "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": said}]},
        ],
        "gemini": [
            {"role": "model", "parts": [{"functionCall": {"name": name, "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": name, "response": {"output": said}}}]},
        ],
        "converse": [
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": id, "name": name, "input": arguments}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": id, "content": [{"text": said}]}}]},
        ],
    }[api]


def long_request(api, messages=150, tools=20, seed=0):
    """Every word that a caller might have written starts with "secret"."""
    chance, wire, entries = random.Random(seed), APIS[api], []
    while len(entries) < messages:
        entries.append(wire.message("user", prose(chance)))
        for _ in range(chance.randint(0, 2) if len(entries) < messages - 8 else 0):
            name, arguments = f"secret_tool_{chance.randrange(tools)}", {"secret_0": prose(chance, 5)}
            entries += tool_group(api, f"secret_id_{len(entries)}", name, arguments, prose(chance, 200))
        entries.append(wire.message("assistant", prose(chance)))
    entries.append(wire.message("user", prose(chance)))
    declared = [tool(api, f"secret_tool_{at}", chance) for at in range(tools)]
    rest = {
        "chat": {"model": "m", "tools": declared, "temperature": 0.5, "max_tokens": 900, "user": "secret"},
        "responses": {"model": "m", "tools": declared, "instructions": prose(chance), "max_output_tokens": 900},
        "messages": {"model": "m", "tools": declared, "system": prose(chance), "max_tokens": 900},
        "gemini": {"tools": [{"functionDeclarations": declared}], "generationConfig": {"topK": 3}},
        "converse": {"toolConfig": {"tools": declared}, "inferenceConfig": {"maxTokens": 900, "temperature": 0.5}},
    }[api]
    return {**rest, wire.transcript_key: entries}


class FakeProvider:
    """`judge` takes a body, and returns nothing to accept it, or else an error or a Reply."""

    def __init__(self, judge, counts=False):
        self.judge, self.counts, self.sent, self.counted, self.waits = judge, counts, [], [], []

    def _reply(self, body):
        error = self.judge(body)
        return error if isinstance(error, Reply) else Reply(400, error.encode()) if error else Reply(200)

    def send(self, body, purpose):
        self.sent.append(body)
        return self._reply(body)

    def count(self, body, purpose):
        self.counted.append(body)
        return self._reply(body) if self.counts is True else self.counts

    def can_count(self, body):
        return bool(self.counts)

    def wait(self, seconds):
        self.waits.append(seconds)


def refusing(*texts):
    """Make a judge that gives a bare error if the body's JSON holds all the texts."""
    return lambda body: BARE if all(text in json.dumps(body) for text in texts) else None


CHECKER = Checker()


def diagnose(body, api, judge, budget=40, counts=False, checker=CHECKER):
    provider = FakeProvider(judge, counts)
    diagnosis = Diagnosis(body, api, Facts("m", routed=True), checker, provider, budget)
    diagnosis.run()
    return diagnosis


def params(diagnosis):
    return [[show_path(one.path) for one in cause.culprits] for cause in diagnosis.causes]
