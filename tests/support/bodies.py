"""One description of a transcript, spelt out for each API.

`request(api, "u c:a,b r:a r:b")` is a user message, an assistant's calls a and b, and their results.
"""

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
PATHS |= {"gemini": "/v1beta/models/m:generateContent", "converse": "/model/m/converse"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def key(api):
    return "input" if api == "responses" else "messages"


def _calls(api, ids):
    if api == "chat":
        function = {"name": "weather", "arguments": '{"city": "SECRET-ARGUMENT"}'}
        calls = [{"id": id_, "type": "function", "function": dict(function)} for id_ in ids]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]
    if api == "responses":
        call = {"type": "function_call", "name": "weather", "arguments": '{"city": "SECRET-ARGUMENT"}'}
        return [{**call, "call_id": id_} for id_ in ids]
    blocks = [{"type": "tool_use", "id": id_, "name": "weather", "input": {"city": "SECRET-ARGUMENT"}} for id_ in ids]
    return [{"role": "assistant", "content": blocks}]


def _result(api, id_, text):
    if api == "chat":
        return {"role": "tool", "tool_call_id": id_, "content": text}
    if api == "responses":
        return {"type": "function_call_output", "call_id": id_, "output": text}
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id_, "content": text}]}


def transcript(api, spec):
    """u and a are text (u:hi sets it), c:IDS are calls, r:ID is a result, and R:ID one with other content."""
    items = []
    for word in spec.split():
        kind, _, rest = word.partition(":")
        if kind == "c":
            items += _calls(api, rest.split(","))
        elif kind in "rR":
            items.append(_result(api, rest, f"SECRET-RESULT {kind}"))
        else:
            items.append(
                {"role": {"u": "user", "a": "assistant", "s": "system"}[kind], "content": rest or "SECRET-TEXT"}
            )
    return items


def request(api="chat", spec="u", **fields):
    limit = {"max_tokens": 64} if api == "messages" else {}
    return {"model": "m", key(api): transcript(api, spec), **limit, **fields}


def tool(api, name="weather", schema=SCHEMA):
    if api == "chat":
        return {"type": "function", "function": {"name": name, "parameters": schema}}
    if api == "responses":
        return {"type": "function", "name": name, "parameters": schema}
    return {"name": name, "input_schema": schema}


def forcing(api, name):
    if api == "chat":
        return {"type": "function", "function": {"name": name}}
    return {"type": "function" if api == "responses" else "tool", "name": name}


GOOD = request("chat", "u c:a r:a")
BAD = request("chat", "u c:a u r:a")
