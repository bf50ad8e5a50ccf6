"""One spelling for a model, whichever host, gateway or client has dressed its name up."""

import re

_MAX_LENGTH = 256
_VENDORS = "anthropic|openai|mistral|meta|deepseek|moonshot|moonshotai|qwen|google|minimax|zai|xai"
_PREFIX = re.compile(rf"\A(?:(?:[a-z]{{2,6}}(?:-gov)?\.)?(?:{_VENDORS})\.(?=[a-z]{{3}}|[a-z]\d)|databricks-)")
_SUFFIX = re.compile(r"(?:-v\d+:\d+(?::\w+)*|[@:].*|\[.*\])\Z")  # Bedrock's version, Vertex's date, a tag, "[1m]".
_CLAUDE_SUFFIX = re.compile(r"(?:-(?:20\d{6}|latest|v\d+|fast|thinking))+\Z")
_CLAUDE_VERSION_FIRST = re.compile(r"\Aclaude-([4-9](?:-\d)?)-([a-z]+)\Z")
_POINT_AS_P = re.compile(r"(?<=\d)p(?=\d)")  # Fireworks writes 2.5 as 2p5.


def normal_name(model: str) -> str:
    """`anthropic/claude-opus-4.6` and `us.anthropic.claude-opus-4-6-v1:0` are both `claude-opus-4-6`."""
    name = model[-_MAX_LENGTH:].strip().lower().rpartition("/")[2].removeprefix("ft:")
    name = _SUFFIX.sub("", _PREFIX.sub("", name))
    if not name.startswith("claude"):
        return _POINT_AS_P.sub(".", name)
    return _CLAUDE_VERSION_FIRST.sub(r"claude-\2-\1", _CLAUDE_SUFFIX.sub("", name.replace(".", "-")))
