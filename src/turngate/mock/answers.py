"""What the strict provider says to a valid request, before that is put into any API's form."""

import json

from turngate.mock import allowed
from turngate.mock.made_up import value_for
from turngate.mock.script import Call, Reply
from turngate.model.json.decoding import as_list, as_object, as_text
from turngate.model.reply.writer import Answer, Author, MadeCall
from turngate.model.request.schemas import output_schemas
from turngate.model.request.view import RESULT, Tool, View

_MAX_CHOICES = 128  # OpenAI's limit.


def answers(view: View, reply: Reply | None, author: Author) -> list[Answer]:
    """One for each choice that is asked for. They say the same, and the ids that we make up differ."""
    return [_answer(view, reply, author) for _ in range(min(view.api.replies.choices(view.body), _MAX_CHOICES))]


def _answer(view: View, reply: Reply | None, author: Author) -> Answer:
    truncated, reasoning = (reply.truncated, reply.reasoning or "") if reply else (False, "")
    if reply is None or (reply.text is None and not reply.calls):
        reply = unscripted(view)
    calls = [_made(call, _tool_of(call, view), view, author) for call in reply.calls]
    if truncated and calls:
        whole = calls[-1].arguments
        calls[-1] = calls[-1]._replace(arguments=whole[: (len(whole) + 1) // 2])
    return Answer(reply.text or "", calls, truncated, reasoning)


def _tool_of(call: Call, view: View) -> Tool | None:
    """Namespaces may share a name. A call that names none means the tool outside them, if there is one."""
    named = [tool for tool in view.tools if tool.name == call.name and tool.spec.get("type") != "namespace"]
    exact = (tool for tool in named if _namespace(tool, view) == call.namespace)
    return next(exact, named[0] if named else None)


def _namespace(tool: Tool, view: View) -> str | None:
    holders = (other for other in view.tools if other.spec.get("type") == "namespace")
    return next((holder.name for holder in holders if holder.path == tool.path[:-2]), None)


def _made(call: Call, tool: Tool | None, view: View, author: Author) -> MadeCall:
    short = author.habits.get("short_ids")
    call_id = author.new_id("")[:9] if short else author.new_id(view.api.writer.call_id_prefix)
    custom = tool is not None and view.api.writer.takes_free_text(tool)
    arguments = call.arguments
    if arguments is None:
        arguments = "example" if custom else value_for(view.api.json_schema(tool) if tool else None)
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    namespace = call.namespace or (_namespace(tool, view) if tool else None)
    return MadeCall(call_id if call.id is None else call.id, call.name, text, custom, namespace)


def unscripted(view: View) -> Reply:
    """Obey `tool_choice`. Left to choose, call a tool in answer to a user, and speak in answer to a result."""
    names = allowed.tool_names(view)
    if names and (allowed.must_call(view) or not _has_results(view)):
        asked = _last_text(view)
        return Reply(calls=[Call(name=next((name for name in names if name in asked), names[0]))])
    return Reply(text=final_text(view))


def final_text(view: View) -> str:
    """Returns the text of a reply that has no calls."""
    for schema in output_schemas(view):
        return json.dumps(value_for(schema.root))
    if allowed.wants_json(view):
        return '{"ok": true}'
    return "The tool results arrived in good order." if _has_results(view) else "Hello from turngate's mock provider."


def varied_call(view: View, name: str, nth: int) -> Call:
    """Returns a call with the `nth` set of arguments that fit the tool's schema. Set 0 is the default one."""
    tool = _tool_of(Call(name=name), view)
    if not nth or tool is None or view.api.writer.takes_free_text(tool):
        return Call(name=name)
    arguments = value_for(view.api.json_schema(tool), nth)
    return Call(name=name, arguments=arguments if isinstance(arguments, dict) else None)


def _has_results(view: View) -> bool:
    spoke = max((index for index, item in enumerate(view.items) if view.api.role(item) == "assistant"), default=-1)
    return any(step.kind == RESULT and step.index > spoke for step in (*view.steps, *view.unpaired))


def _last_text(view: View) -> str:
    content = view.items[-1].get(view.api.content_key) if view.items else view.body.get(view.key)
    return as_text(content) or " ".join(as_text(as_object(part).get("text")) for part in as_list(content))
