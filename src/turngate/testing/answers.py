"""What the strict provider says to a valid request, before that is put into any API's form."""

import json
import secrets
from typing import NamedTuple

from turngate.core.decoding import as_list, as_object, as_text
from turngate.core.findings import Json
from turngate.core.schema_walk import output_schemas
from turngate.core.view import RESULT, Tool, View
from turngate.testing.made_up import value_for
from turngate.testing.script import Call, Reply


class MadeCall(NamedTuple):
    id: str
    name: str
    arguments: str
    custom: bool  # A tool that takes free text.


class Answer(NamedTuple):
    text: str
    calls: list[MadeCall]


def answer(view: View, reply: Reply | None, profile: str) -> Answer:
    if reply is None or (reply.text is None and not reply.calls):
        reply = _unscripted(view)
    tools = {tool.name: tool for tool in view.tools}
    return Answer(reply.text or "", [_made(call, tools.get(call.name), view, profile) for call in reply.calls])


def _made(call: Call, tool: Tool | None, view: View, profile: str) -> MadeCall:
    prefix = "toolu_" if view.api == "messages" else "call_"
    call_id = secrets.token_hex(5)[:9] if profile == "mistral" else prefix + secrets.token_hex(12)
    custom = tool is not None and _is_custom(tool, view)
    arguments = call.arguments
    if arguments is None:
        arguments = "example" if custom else value_for(tool.spec.get(tool.schema_key or "") if tool else None)
    return MadeCall(
        call.id or call_id, call.name, arguments if isinstance(arguments, str) else json.dumps(arguments), custom
    )


def _is_custom(tool: Tool, view: View) -> bool:
    return view.api != "messages" and "custom" in (tool.path[-1], tool.spec.get("type"))


def _unscripted(view: View) -> Reply:
    """Obey `tool_choice`. Left to choose, call a tool in answer to a user, and speak in answer to a result."""
    usable = [tool.name for tool in view.tools if tool.name and (tool.schema_key or _is_custom(tool, view))]
    forced = any(choice.forces for choice in view.choices)
    names = [name for choice in view.choices for _, name in choice.names] or usable
    modes = [view.body[choice.key] for choice in view.choices]
    forbidden = "none" in modes or any(as_object(mode).get("type") == "none" for mode in modes)
    spoke = max((index for index, item in enumerate(view.items) if item.get("role") == "assistant"), default=-1)
    answered = any(step.kind == RESULT and step.index > spoke for step in (*view.steps, *view.unpaired))
    if names and not forbidden and (forced or not answered):
        asked = _last_text(view)
        return Reply(calls=[Call(name=next((name for name in names if name in asked), names[0]))])
    for schema in output_schemas(view):
        return Reply(text=json.dumps(value_for(schema.root)))
    formats = (view.body.get("response_format"), as_object(view.body.get("text")).get("format"))
    if any(as_object(wanted).get("type") == "json_object" for wanted in formats):
        return Reply(text='{"ok": true}')
    return Reply(text="The tool results arrived in good order." if answered else "Hello from turngate's mock provider.")


def _last_text(view: View) -> str:
    last: Json = view.items[-1] if view.items else {"content": view.body.get("input")}
    content = last.get("content")
    return as_text(content) or " ".join(as_text(as_object(part).get("text")) for part in as_list(content))
