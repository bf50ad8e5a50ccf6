"""Builds long conversations, and images, for each of the five APIs."""

import base64
import io
import json
import random

from PIL import Image

from turngate.apis import APIS

PROFILES = {
    "chat": ("openai", "gpt-4.1"),
    "responses": ("openai", "gpt-5"),
    "messages": ("anthropic", "claude-sonnet-4-5"),
    "gemini": ("gemini", "gemini-2.5-pro"),
    "converse": ("bedrock", "anthropic.claude-sonnet-4-5"),
}
SYSTEM = "You are a careful assistant."
PDF = base64.b64encode(b"%PDF-1.4\n" + b"<< /Type /Page >>\n" * 150).decode()


def filler(label, size):
    return f"{label}-start {'lorem ipsum ' * (size // 12)}{label}-end"


def noise(side, seed=0, form="PNG"):
    """Return the base64 of an image that does not compress."""
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side * side)).save(out := io.BytesIO(), form)
    return base64.b64encode(out.getvalue()).decode()


def media(api, data, kind="image/png"):
    url, is_image = f"data:{kind};base64,{data}", kind != "application/pdf"
    if api == "chat":
        return (
            {"type": "image_url", "image_url": {"url": url}}
            if is_image
            else {"type": "file", "file": {"file_data": url}}
        )
    if api == "responses":
        return {"type": "input_image", "image_url": url} if is_image else {"type": "input_file", "file_data": url}
    if api == "messages":
        return {
            "type": "image" if is_image else "document",
            "source": {"type": "base64", "media_type": kind, "data": data},
        }
    if api == "gemini":
        return {"inlineData": {"mimeType": kind, "data": data}}
    held = {"format": kind.partition("/")[2], "source": {"bytes": data}}
    return {"image": held} if is_image else {"document": {"name": "a", **held}}


def user(api, text, *parts):
    if parts:
        return [{"role": "user", APIS[api].content_key: [APIS[api].text_part(text), *parts]}]
    return [APIS[api].message("user", text)]


def answer(api, text="Done."):
    return [APIS[api].message("assistant", text)]


def group(api, number, result, arguments=None, failed=False):
    """Return one call, with reasoning where the API has it, and its result."""
    call_id, arguments = f"call_{number}", arguments or {"path": f"file{number}"}
    written = {"name": "read", "arguments": json.dumps(arguments)}
    if api == "chat":
        calls = [{"id": call_id, "type": "function", "function": written}]
        return [
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]
    if api == "responses":
        return [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "gAAAA" + "x" * 90},
            {"type": "function_call", "call_id": call_id, **written},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]
    if api == "messages":
        call = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result, "is_error": failed}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [block]}]
    if api == "gemini":
        response = {"name": "read", "response": {"error" if failed else "output": result}}
        call = {"functionCall": {"name": "read", "args": arguments}, "thoughtSignature": "c2lnbmVk"}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [{"functionResponse": response}]}]
    block = {"toolUseId": call_id, "content": [{"text": result}], "status": "error" if failed else "success"}
    call = {"toolUse": {"toolUseId": call_id, "name": "read", "input": arguments}}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [{"toolResult": block}]}]


def talk(api, entries, output=1000):
    tools, model = [APIS[api].declaration("read", "Reads a file.")], PROFILES[api][1]
    if api == "chat":
        messages = [{"role": "system", "content": SYSTEM}, *entries]
        return {"model": model, "max_tokens": output, "tools": tools, "messages": messages}
    if api == "responses":
        return {"model": model, "max_output_tokens": output, "instructions": SYSTEM, "tools": tools, "input": entries}
    if api == "messages":
        return {"model": model, "max_tokens": output, "system": SYSTEM, "tools": tools, "messages": entries}
    if api == "gemini":
        fields = {"generationConfig": {"maxOutputTokens": output}, "systemInstruction": {"parts": [{"text": SYSTEM}]}}
        return {**fields, "tools": tools, "contents": entries}
    fields = {"inferenceConfig": {"maxTokens": output}, "system": [{"text": SYSTEM}]}
    return {**fields, "toolConfig": {"tools": tools}, "messages": entries}


def loop(api, calls, size=2000, then=(), **fields):
    groups = (entry for number in range(calls) for entry in group(api, number, filler(f"result{number}", size)))
    return talk(api, [*user(api, "Read every file."), *groups, *then], **fields)


def entries_of(api, body):
    return body[APIS[api].transcript_key]


def compact(body):
    return json.dumps(body, separators=(",", ":"), ensure_ascii=False)
