import turngate


@turngate.rule()
def risky_tool_pair(request):
    """A tool that deletes may not stand beside one that reads the web."""
    if {"delete_account", "web_fetch"} <= {tool.name for tool in request.tools}:
        yield "tools", "delete_account and web_fetch are offered together."


def merge(request):
    """Merges the system messages into one."""
    system = [text.text for text in request.texts if text.role == "system"]
    others = [one for one in request.body["messages"] if one["role"] not in ("system", "developer")]
    return {**request.body, "messages": [{"role": "system", "content": "\n\n".join(system)}, *others]}


@turngate.rule(severity="warn", errors=["at most 3 system messages"], fix=merge)
def too_many_system_messages(request):
    """Our own server takes no more than three system messages."""
    system = [text for text in request.texts if text.role == "system"]
    if request.api == "chat" and len(system) > 3:
        yield system[3].param, f"there are {len(system)} system messages. Merge them."
