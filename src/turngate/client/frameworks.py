"""Explains what to do when the guard is given a framework's model object, and not the client inside it."""

_BY_PACKAGE = {
    # It sends some requests by the whole client, and others by one resource of it.
    "langchain_openai": (
        "model.root_client = turngate.guard(model.root_client)",
        "model.client = model.root_client.chat.completions",
        "model.root_async_client = turngate.guard(model.root_async_client)",
        "model.async_client = model.root_async_client.chat.completions",
    ),
    "langchain_anthropic": (
        "model._client = turngate.guard(model._client)",
        "model._async_client = turngate.guard(model._async_client)",
    ),
}
_IN_GENERAL = (
    "If it is a framework's model, guard the client inside it: make the SDK's client yourself, and give the framework "
    "turngate.guard(client). Where that cannot be done, put the proxy in front: turngate run -- COMMAND."
)


def advice(model: object) -> str:
    for kind in type(model).__mro__:
        if lines := _BY_PACKAGE.get(kind.__module__.partition(".")[0]):
            return "\n    ".join(("Guard the clients inside the model:", *lines))
    return _IN_GENERAL
