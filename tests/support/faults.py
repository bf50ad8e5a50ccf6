"""How the strict provider is scripted to break each reply rule."""

from tests.support.bodies import forcing, request, tool

SECRET = {"city": "SECRET-ARGUMENT"}
CALL = {"name": "weather", "arguments": SECRET}
REJECTED = {
    "reply_duplicate_call_id": {"calls": [{**CALL, "id": "call_1"}] * 2},
    "reply_tool_name_invalid": {"calls": [{**CALL, "name": "multi_tool_use.parallel"}]},
    "reply_arguments_not_json": {"calls": [{**CALL, "arguments": '{"city": SECRET-ARGUMENT}'}]},
    "reply_call_truncated": {"calls": [CALL], "truncated": True},
    "reply_ignored_tool_choice": {"text": "SECRET-TEXT"},
}
WARNED = {
    "reply_unknown_tool": {"calls": [{**CALL, "name": "wether"}]},
    "reply_missing_call_id": {"calls": [{**CALL, "id": ""}]},
    "reply_reused_call_id": {"calls": [{**CALL, "id": "a"}]},
    "reply_empty": {"text": ""},
    "reply_call_as_text": {"text": 'Let me see. <tool_call>{"name": "SECRET-TEXT"}</tool_call>'},
}
FAULTS = {**REJECTED, **WARNED}


def asking(api, rule=None, **fields):
    """A request whose reply can break `rule`."""
    forced = {"tool_choice": forcing(api, "weather")} if rule == "reply_ignored_tool_choice" else {}
    return request(api, "u c:a r:a a u", tools=[tool(api)], **forced, **fields)
