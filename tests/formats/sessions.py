"""Lines as the agents write them."""


def claude(uuid, parent, role, content, reply=None, **more):
    message = {"role": role, "content": content if isinstance(content, str | list) else [content]}
    if role == "assistant":
        message |= {"id": reply or f"msg_{uuid}", "model": "claude-sonnet-4-5"}
    return {"parentUuid": parent, "type": role, "message": message, "uuid": uuid, "version": "2.0.30", **more}


def chained(*said, **more):
    """Claude Code's lines for (role, content), each the child of the one before."""
    return [claude(f"u{at}", f"u{at - 1}" if at else None, *one, **more) for at, one in enumerate(said)]


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "Read", "input": {}}


def result(call_id, content="ok"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def text(words):
    return {"type": "text", "text": words}


def codex(payload, kind="response_item"):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


META = codex({"id": "s", "model_provider": "openai"}, "session_meta")


def asks(words):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": words}]}


def call(call_id, **more):
    return {"type": "function_call", "call_id": call_id, "name": "shell", "arguments": "{}", **more}


def output(call_id, words="ok"):
    return {"type": "function_call_output", "call_id": call_id, "output": words}
