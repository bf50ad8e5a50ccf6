"""A small agent on each API's real SDK. It is sound, unless it is given one of `BUGS`."""

import contextlib
import functools
import json

import boto3
import botocore
from botocore.config import Config
from google import genai

from tests.support.bodies import SCHEMA, tool
from tests.support.loops import client_for

APIS = ("chat", "responses", "messages", "gemini", "converse")
PROFILES = dict(zip(APIS, ("openai", "openai", "anthropic", "gemini", "bedrock"), strict=True))
BUGS = ("trimmer", "first call only", "retry appends twice", "half-streamed call saved", "cancelled in a tool")
TOOLS = ("weather", "slow_search")


class Incomplete(Exception):
    """The stream ended before the reply did."""


class Cancelled(Exception):
    """The user did not wait for a tool."""


class Chat:
    """Each API's `ask` fills in `entries` as the reply comes."""

    def __init__(self, url, api="chat"):
        self.client, self.tools = client_for(api, url, max_retries=2), [tool(api, name) for name in TOOLS]

    def user(self, text):
        return {"role": "user", "content": text}

    def ask(self, history, stream, entries):
        reply = self.client.chat.completions.create(model="m", messages=history, tools=self.tools, stream=stream)
        if not stream:
            entries.append(reply.choices[0].message.model_dump(exclude_none=True))
            return
        entries.append(message := {"role": "assistant", "content": ""})
        with reply:
            for choice in (chunk.choices[0] for chunk in reply):
                message["content"] += choice.delta.content or ""
                for piece in choice.delta.tool_calls or ():
                    if piece.id:
                        message.setdefault("tool_calls", []).append(piece.model_dump(exclude={"index"}))
                    message["tool_calls"][-1]["function"]["arguments"] += piece.function.arguments
        if not choice.finish_reason:
            raise Incomplete

    def calls(self, entries):
        return [(call["id"], call["function"]["name"]) for entry in entries for call in entry.get("tool_calls", ())]

    def results(self, calls):
        return [{"role": "tool", "tool_call_id": id_, "content": "rain"} for id_, _ in calls]

    def says_something(self, entries):
        return bool(self.calls(entries) or entries[0]["content"])


class Responses(Chat):
    def __init__(self, url):
        super().__init__(url, "responses")

    def ask(self, history, stream, entries):
        reply = self.client.responses.create(model="m", input=history, tools=self.tools, stream=stream)
        if stream:
            with reply:
                for event in reply:
                    if event.type == "response.output_item.added":
                        entries.append(event.item.model_dump(exclude_none=True))
            if event.type != "response.completed":
                raise Incomplete
        entries[:] = [item.model_dump(exclude_none=True) for item in (event.response if stream else reply).output]

    def calls(self, entries):
        return [(item["call_id"], item["name"]) for item in entries if item["type"] == "function_call"]

    def results(self, calls):
        return [{"type": "function_call_output", "call_id": id_, "output": "rain"} for id_, _ in calls]

    def says_something(self, entries):
        return True


class Messages(Chat):
    def __init__(self, url):
        super().__init__(url, "messages")

    def ask(self, history, stream, entries):
        def keep(message):
            blocks = [block.model_dump(exclude_none=True, warnings=False) for block in message.content]
            entries[:] = [{"role": "assistant", "content": blocks}]

        asked = {"model": "m", "max_tokens": 64, "messages": history, "tools": self.tools}
        if not stream:
            keep(self.client.messages.create(**asked))
            return
        with self.client.messages.stream(**asked) as events:
            for _ in events:
                keep(events.current_message_snapshot)
            if not events.current_message_snapshot.stop_reason:
                raise Incomplete

    def calls(self, entries):
        return [(block["id"], block["name"]) for block in entries[0]["content"] if block["type"] == "tool_use"]

    def results(self, calls):
        return [self.user([{"type": "tool_result", "tool_use_id": id_, "content": "rain"} for id_, _ in calls])]


class Gemini:
    def __init__(self, url):
        self.client = genai.Client(api_key="made-up", vertexai=False, http_options={"base_url": url})

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def ask(self, history, stream, entries):
        tools = [{"function_declarations": [{"name": name, "parameters": SCHEMA} for name in TOOLS]}]
        config = {"tools": tools, "automatic_function_calling": {"disable": True}}
        asked, models, reason = {"model": "m", "contents": history, "config": config}, self.client.models, None
        entries.append({"role": "model", "parts": []})
        for chunk in models.generate_content_stream(**asked) if stream else [models.generate_content(**asked)]:
            (candidate,) = chunk.candidates
            entries[0]["parts"] += [part for part in candidate.content.parts or () if part.text != ""]
            reason = candidate.finish_reason
        if not reason:
            raise Incomplete

    def calls(self, entries):
        return [(call.id, call.name) for part in entries[0]["parts"] if (call := part.function_call)]

    def results(self, calls):
        parts = [{"function_response": {"id": id_, "name": name, "response": {"is": "rain"}}} for id_, name in calls]
        return [{"role": "user", "parts": parts}]

    def says_something(self, entries):
        return bool(entries[0]["parts"])


class Converse:
    def __init__(self, url):
        config = Config(signature_version=botocore.UNSIGNED, retries={"total_max_attempts": 1})
        session = boto3.Session("made-up", "made-up", region_name="us-east-1")
        self.client = session.client("bedrock-runtime", endpoint_url=url, config=config)

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def ask(self, history, stream, entries):
        tools = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in TOOLS]
        asked = {"modelId": "m", "messages": history, "toolConfig": {"tools": tools}}
        if not stream:
            entries.append(self.client.converse(**asked)["output"]["message"])
            return
        blocks, arguments = [], ""
        entries.append({"role": "assistant", "content": blocks})
        with contextlib.closing(self.client.converse_stream(**asked)["stream"]) as events:
            for event in events:
                delta = event.get("contentBlockDelta", {}).get("delta", {})
                if "contentBlockStart" in event:
                    blocks.append({"toolUse": {**event["contentBlockStart"]["start"]["toolUse"], "input": {}}})
                elif "toolUse" in delta:
                    arguments += delta["toolUse"]["input"]
                elif "text" in delta:
                    blocks[:] = [{"text": (blocks[0]["text"] if blocks else "") + delta["text"]}]
                elif "contentBlockStop" in event and arguments:
                    blocks[-1]["toolUse"]["input"], arguments = json.loads(arguments), ""
        if "metadata" not in event:
            raise Incomplete

    def calls(self, entries):
        return [(use["toolUseId"], use["name"]) for block in entries[0]["content"] if (use := block.get("toolUse"))]

    def results(self, calls):
        blocks = [{"toolResult": {"toolUseId": id_, "content": [{"text": "rain"}]}} for id_, _ in calls]
        return [{"role": "user", "content": blocks}]

    def says_something(self, entries):
        return bool(entries[0]["content"])


@functools.cache
def _sdk(api, url):
    return dict(zip(APIS, (Chat, Responses, Messages, Gemini, Converse), strict=True))[api](url)


class Agent:
    def __init__(self, url, api="chat", stream=False, bug=None):
        self.sdk, self.stream, self.bug, self.history = _sdk(api, url), stream, bug, []

    def talk(self, turns=2):
        """The user goes on after a turn that failed."""
        for number in range(turns):
            with contextlib.suppress(Exception):
                self.turn(f"Question {number}")

    def turn(self, text):
        self.history.append(self.sdk.user(text))
        step = []
        while True:
            entries = self._ask(step)
            calls = self.sdk.calls(entries)
            if not calls:
                self.history += entries if self.sdk.says_something(entries) else []
                return
            if any(name == "slow_search" for _, name in calls) and self.bug == "cancelled in a tool":
                self.history += entries
                raise Cancelled
            step = [*entries, *self.sdk.results(calls[:1] if self.bug == "first call only" else calls)]

    def _ask(self, step):
        """Saves the step before this one, and tries twice to get the next."""
        for attempt in range(2):
            if attempt == 0 or self.bug == "retry appends twice":
                self.history += step
            entries = []
            try:
                self.sdk.ask(self.history[-4:] if self.bug == "trimmer" else self.history, self.stream, entries)
                return entries
            except Exception:
                if self.bug == "half-streamed call saved" and entries and self.sdk.calls(entries):
                    self.history += entries
                if attempt:
                    raise
        raise AssertionError
