"""What providers are known to refuse, as data. Following a provider's change is an edit of one line here.

Model lists are shell patterns. A model that matches none of them passes. The figures date from December 2026.
"""

import fnmatch
import re

# Each profile, with the patterns of the `host:port` values that select it.
PROFILES: dict[str, tuple[str, ...]] = {
    "generic": (),
    "openai": ("api.openai.com:*", "*.api.openai.com:*"),
    "azure": (
        "*.openai.azure.com:*",
        "*.openai.azure.us:*",
        "*.cognitiveservices.azure.com:*",
        "*.api.cognitive.microsoft.com:*",
    ),
    "anthropic": ("api.anthropic.com:*",),
    "gemini": ("generativelanguage.googleapis.com:*",),
    "mistral": ("api.mistral.ai:*", "codestral.mistral.ai:*"),
    "deepseek": ("api.deepseek.com:*",),
    "moonshot": ("api.moonshot.ai:*", "api.moonshot.cn:*"),
    "dashscope": ("dashscope.aliyuncs.com:*", "dashscope-*.aliyuncs.com:*"),
    "groq": ("api.groq.com:*",),
    "xai": ("api.x.ai:*", "*.api.x.ai:*"),
    "cerebras": ("api.cerebras.ai:*",),
    "openrouter": ("openrouter.ai:*", "*.openrouter.ai:*"),
    "vllm": (),
    "sglang": (),
    "ollama": ("ollama.com:*", "*:11434"),
    "llamacpp": (),
}


def profile_of(host: str, port: int | None) -> str:
    address = f"{host.lower().rstrip('.')}:{port or ''}"
    for profile, patterns in PROFILES.items():
        if any(fnmatch.fnmatchcase(address, pattern) for pattern in patterns):
            return profile
    return "generic"


class Models:
    """A set of model names: `name in models`."""

    def __init__(self, *patterns: str) -> None:
        self._match = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match

    def __contains__(self, name: str) -> bool:
        return self._match(name) is not None


def _claude(*names: str) -> Models:
    """Exactly these models, with or without a date."""
    return Models(*(f"claude-{name}{suffix}" for name in names for suffix in ("", "-20??????", "-latest")))


# Sizes.
CALL_ID_MAX = 64
CALL_ID_SAFE = 40
ITEM_ID_MAX = 64
TOOL_NAME_MAX = 128
TOOL_NAME_SAFE = 64
TOOLS_MAX = 128
CALLS_PER_MESSAGE_MAX = 128
CACHE_MARKERS_MAX = 4
THINKING_BUDGET_MIN = 1024
STRICT_TOOLS_MAX = 20
STRICT_OPTIONAL_PARAMETERS_MAX = 24
STRICT_UNION_PARAMETERS_MAX = 16

_OPENAI_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)}
SAMPLING_RANGES = {
    "openai": _OPENAI_RANGES,
    "azure": _OPENAI_RANGES,
    "anthropic": {"temperature": (0, 1), "top_p": (0, 1)},
}

# Spellings.
IDENTIFIER = re.compile(r"[A-Za-z0-9_-]+")
GEMINI_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]*")
MISTRAL_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
NUMBERED_CALL_ID = re.compile(r".+:[0-9]+")  # Kimi numbers its calls afresh in each turn.
BAD_MESSAGE_NAME = re.compile(r"[\s<>|/\\]")
RESPONSE_ID = re.compile(r"resp[A-Za-z0-9_-]*")
ITEM_ID_PREFIXES = {"function_call": "fc", "message": "msg", "reasoning": "rs"}
ROOT_COMBINATORS = {"openai": ("oneOf", "anyOf", "allOf", "enum", "not"), "anthropic": ("oneOf", "anyOf", "allOf")}

# Fields that are refused by name. Lists of the allowed ones would go stale.
REFUSED_TOP_LEVEL_FIELDS = {
    "openai": ("extra_body",),
    "gemini": ("google",),
    "groq": ("extra_body",),
    "cerebras": ("extra_body",),
    "mistral": ("extra_body", "store", "max_completion_tokens"),
}
REFUSED_MESSAGE_FIELDS = {
    "groq": ("reasoning_content",),
    "cerebras": ("reasoning_content",),
    "mistral": ("reasoning_content",),
}
UNFORCED_CHOICES_NEEDING_TOOLS = {
    "openai": ("auto", "none"),
    "azure": ("auto", "none"),
    "xai": ("auto",),
}
ISSUES_IDS_TWICE = ("openai", "azure")  # On Chat the model may give a later, different call an earlier id.
ADJOIN_IN_RESPONSES = ("deepseek",)  # Elsewhere an output may come at any distance from its call.
OLLAMA_PART_TYPES = ("text", "image_url", "input_audio")

# OpenAI's models.
NO_MAX_TOKENS = Models("o[134]", "o[134]-*", "gpt-5", "gpt-5-mini*", "gpt-5-nano*", "gpt-5-20*", "gpt-5.[1-6]*")
IMAGES_FROM_USER_ONLY = Models("gpt-4o", "gpt-4o-*")
NO_TOOLS_WITH_REASONING = Models("gpt-5.4-mini*")
DOUBTFUL_PARAMETERS = {"stop": Models("gpt-6-luna*")}  # Only the SDK's notes say so.
_GPT_5_6 = ("gpt-5.6-luna", "gpt-5.6-sol", "gpt-5.6-terra")
REFUSED_PARAMETERS = {"stop": Models("o1-mini*", *_GPT_5_6), "logprobs": Models("gpt-audio", *_GPT_5_6)}
REFUSED_ROLES = {
    "openai": {
        "function": Models("o3", "o3-20*"),
        "system": Models("o1-mini*"),
        "developer": Models("o1-mini*"),
    },
    "deepseek": {"developer": Models("*")},
    "mistral": {"developer": Models("*")},
}

# Anthropic's models.
_CLAUDE_3 = ("3-haiku", "3-sonnet", "3-opus", "3-5-haiku", "3-5-sonnet", "3-7-sonnet")
_CLAUDE_4_TO_4_5 = ("sonnet-4", "sonnet-4-0", "opus-4", "opus-4-0", "opus-4-1", "haiku-4-5", "sonnet-4-5", "opus-4-5")
_CLAUDE_4_6 = ("sonnet-4-6", "opus-4-6")
_FABLE_AND_MYTHOS = ("fable-5", "fable-5-1", "fable-5-2", "mythos-5", "mythos-5-1", "mythos-5-2")
_CLAUDE_5 = ("haiku-5-5", "sonnet-5", "sonnet-5-5", "sonnet-5-6", "opus-5", "opus-5-5", "opus-5-6", *_FABLE_AND_MYTHOS)
NO_PREFILL = _claude(*_CLAUDE_4_6, "opus-4-7", "opus-4-8", *_CLAUDE_5, "mythos-preview")
NO_SYSTEM_ROLE = _claude(*_CLAUDE_3, *_CLAUDE_4_TO_4_5, *_CLAUDE_4_6, "opus-4-7")
IGNORES_SYSTEM_ROLE = _claude("sonnet-5")
NO_FORCED_TOOL = _claude(
    "mythos-preview", "opus-5-5", "sonnet-5-5", "fable-5-1", "fable-5-2", "mythos-5-1", "mythos-5-2"
)
REFUSED_THINKING_TYPES = {
    "enabled": _claude("opus-4-7", "opus-4-8", *_CLAUDE_5),
    "adaptive": _claude(*_CLAUDE_3, *_CLAUDE_4_TO_4_5),
    "disabled": _claude(*_FABLE_AND_MYTHOS, "mythos-preview", "sonnet-5-5"),
}

# Other providers' models.
NEEDS_THOUGHT_SIGNATURE = Models("gemini-3*", "models/gemini-3*")
SIGNATURE_OPTIONAL = Models("*-image*")
NEEDS_REASONING_CONTENT = Models("kimi-k2.5*")
THINKS_BY_DEFAULT = Models("deepseek-v4-flash", "deepseek-v4-pro", "kimi-k2.5*", "kimi-k2.6*")
KEEPS_RAW_ARGUMENTS = Models("*[Kk]imi-[Kk]3*", "*[Dd]eep[Ss]eek*")  # On SGLang.
TEXT_PARTS_ONLY = Models("deepseek-v4-flash")
