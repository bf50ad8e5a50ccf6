"""The judges: each is a real server with one template."""

from typing import NamedTuple

from tests.judges import install, servers

_LLAMACPP = [
    "Qwen3.5-4B",
    "Qwen-Qwen3-0.6B",
    "Qwen3-Coder",
    "Qwen-Qwen2.5-7B-Instruct",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "Mistral-Small-3.2-24B-Instruct-2506",
    "meta-llama-Llama-3.1-8B-Instruct",
    "meta-llama-Llama-3.3-70B-Instruct",
    "google-gemma-2-2b-it",
    "google-gemma-4-31B-it",
    "openai-gpt-oss-120b",
    "deepseek-ai-DeepSeek-V3.1",
    "GLM-4.6",
    "MiniMax-M2",
    "moonshotai-Kimi-K2",
    "ibm-granite-granite-3.3-2B-Instruct",
]
_TEMPLATES = {
    "llamacpp": _LLAMACPP,
    "ollama": servers.OLLAMA_MODELS,
    "vllm": ["Qwen3.5-4B", "mistralai-Mistral-Nemo-Instruct-2407"],
    "mistral": servers.MISTRAL_TOKENIZERS,
    "litellm": ["mistralai-Mistral-Nemo-Instruct-2407"],
}
# A prompt's cost grows with the square of its length. llama.cpp refuses a longer one, and Ollama cuts it silently.
_CONTEXTS = {"llamacpp": 8192, "litellm": 8192, "ollama": 2048}


class Judge(NamedTuple):
    server: str
    template: str

    def __str__(self):
        return f"{self.server}/{self.template}"

    @property
    def version(self):
        return install.VERSIONS[self.server]

    @property
    def apis(self):
        return ("chat",) if self.server == "mistral" else ("chat", "responses", "messages")

    @property
    def profile(self):
        """LiteLLM has no profile, so it is checked with that of the server behind it."""
        return "llamacpp" if self.server == "litellm" else self.server

    @property
    def generates(self):
        return self.server in _CONTEXTS

    @property
    def route_suffix(self):
        return "/render" if self.server == "vllm" else ""

    def install(self):
        install.programs(self.server)
        install.programs("llamacpp")
        install.templates()
        install.model()

    def start(self):
        options = {"context": _CONTEXTS[self.server]} if self.generates else {}
        return getattr(servers, self.server)(self.template, **options)


JUDGES = [Judge(server, template) for server, templates in _TEMPLATES.items() for template in templates]


def named(words):
    """The judges whose name, such as llamacpp/Qwen3.5-4B, holds one of the words, in any case."""
    for word in words:
        if not any(word.lower() in str(judge).lower() for judge in JUDGES):
            raise ValueError(f"no judge's name holds {word!r}. The judges are: {', '.join(map(str, JUDGES))}")
    return [judge for judge in JUDGES if not words or any(word.lower() in str(judge).lower() for word in words)]
