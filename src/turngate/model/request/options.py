"""Says what the top-level fields of a request are for. Names are in snake_case, however an API spells them."""

import re

from turngate.model.request.policy import TOKEN_LIMIT_FIELDS

# These tune the reply, or help a cache. A request means the same without them. A dot leads into an object.
TUNING = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("top_a", "typical_p", "repeat_penalty"),
    *("logprobs", "top_logprobs", "prediction", "verbosity", "text.verbosity", "text_verbosity"),
    *("reasoning", "reasoning_effort", "thinking", "enable_thinking", "output_config.effort"),
    *("reasoning_summary", "include_reasoning", "thinking_budget"),
    *("include", "stream_options"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "cache_control"),
    *("generation_config.thinking_config", "generation_config.response_logprobs", "generation_config.logprobs"),
    "generation_config.media_resolution",
)

# These tell the provider who is calling. The model never reads them.
LABELS = ("user", "safety_identifier", "client_metadata", "metadata.user_id")

# A request means the same without an option that has one of these values. The default of `store` varies by account.
_DEFAULTS = (
    *(("tool_choice", "auto"), ("tool_choice", {"type": "auto"}), ("parallel_tool_calls", True), ("n", 1)),
    *(("modalities", ["text"]), ("response_format", {"type": "text"}), ("text", {"format": {"type": "text"}})),
    *(("background", False), ("truncation", "disabled"), ("service_tier", "auto"), ("stop", [""])),
)

# These say what form the reply takes. A gateway may read one API's on another's route, and vLLM and others add more.
REPLY_FORMATS = (
    *(("response_format",), ("text", "format"), ("output_config", "format"), ("output_format",)),
    *(("guided_json",), ("guided_choice",), ("guided_regex",), ("guided_grammar",), ("structured_outputs",)),
    *(("json_schema",), ("grammar",), ("format",)),
)

# These hold system text on some API or server.
SYSTEM_TEXT = ("system", "instructions", "system_instruction", "system_prompt", "preamble")

# A rule's evidence is enough to remove these. A field that is in neither list goes only if an error names it.
KNOWN = frozenset(
    (
        *(name.partition(".")[0] for name in (*TUNING, *LABELS)),
        *("stop", "stop_sequences", "logit_bias", "diagnostics", "context_management"),
        *("inference_config", "additional_model_request_fields"),
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "store", "response_format", "output_format"),
        *("tools", "tool_choice", "tool_config", "functions", "function_call", "parallel_tool_calls"),
        *("system", "instructions", "system_instruction"),
    )
)

# These say which conversation this is, who answers it, and how the answer comes. They stay as they are.
FIXED = frozenset(
    (
        *("model", "model_id", "stream", "type", "anthropic_version", "agent", "agent_reference", "mcp_servers"),
        *("messages", "input", "contents", "prompt", "prompt_variables", "documents", "chat_history", "data_sources"),
        *("previous_response_id", "conversation", "thread", "compaction", "resumption", "cached_content"),
    )
)

# These restrict the provider or the model, wherever they stand among the options or in a built-in tool.
RESTRICTIONS = frozenset(
    (
        *("zdr", "data_collection", "no_log", "cache_salt"),  # Storage.
        *("inference_geo", "region", "data_residency"),
        *("provider", "provider_options", "route", "models", "allowed_models"),  # Routing.
        *("guardrails", "guardrail_config", "model_armor_config", "moderation"),
        *("safety_settings", "safety_mode", "safe_prompt", "safe_mode"),
        *("web_search_options", "search_parameters", "search_domain_filter", "disable_search", "external_web_access"),
        *("allowed_domains", "blocked_domains", "exclude_domains", "filters", "network_policy"),
        *("allowed_tools", "allowed_callers", "require_approval", "max_uses", "max_tool_calls"),
    )
)

# These restrict only with such a value.
RESTRICTING_VALUES: dict[str, tuple[object, ...]] = {
    "prompt_cache_retention": ("in_memory", "in-memory"),
    "disable_fallbacks": (True,),
    "prewarm": (True,),  # This and the next ask for no reply, so the model runs no tool.
    "generate": (False,),
    "enable_search": (False,),
    "enable_web_search": (False, "off"),
}

# These restrict only with this value, and only while there are tools to call.
ONE_CALL_AT_A_TIME = {"parallel_tool_calls": False, "disable_parallel_tool_use": True}

_WORD_START = re.compile("(?<=[a-z])(?=[A-Z])|-")


def snake_case(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


def is_token_limit(name: object) -> bool:
    return snake_case(str(name)) in (*TOKEN_LIMIT_FIELDS, "max_new_tokens", "n_predict")


def is_idle(name: str, value: object) -> bool:
    """Tell whether an option asks for nothing. An unknown one may mean something even when it is empty."""
    return value is None or (name, value) in _DEFAULTS or (name in KNOWN and value in ("", [], {}))
