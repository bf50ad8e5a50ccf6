"""Starts real model servers on loopback. Each function is a context manager that gives an origin, with no /v1.

    with servers.llamacpp("Qwen3.5-4B", context=512) as url:
        httpx.post(f"{url}/v1/chat/completions", json=body)

All but llama.cpp call home or fetch a request's URLs, so they start only in a network namespace with loopback alone.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from tests.judges import install
from tests.support.wire import free_port

MODEL = "judge"  # The name gives turngate no hint of the template.
KEY = "sk-made-up-key"  # Only LiteLLM asks for it.
CONTEXT = 32768
PATIENCE = 600  # Seconds. vLLM takes minutes to start on a busy machine.

OLLAMA_MODELS = {
    "qwen3.5": 'TEMPLATE "{{ .Prompt }}"\nRENDERER qwen3.5\nPARSER qwen3.5',
    "tools": 'TEMPLATE """{{ .Tools }}{{ range .Messages }}{{ .Role }}: {{ .Content }}{{ range .ToolCalls }}<tool_call>'
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}</tool_call>{{ end }}\n{{ end }}"""',
    "no-tools": 'TEMPLATE """{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}"""',
}
MISTRAL_TOKENIZERS = {"v3": "tekken_240911.json", "v7": "mistral_instruct_tokenizer_241114.model.v7"}


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def _require_isolation():
    if not is_isolated():
        raise RuntimeError("this server may call home, and there is a network here: start it with scripts/judges")


def _template(name):
    if not (path := install.templates() / f"{name}.jinja").exists():
        raise ValueError(f"there is no template {path.name} in {path.parent}")
    return path


@contextlib.contextmanager
def _started(command, port, health, **variables):
    """Runs a server with a new home and no other variables than these, and waits until it answers at `health`."""
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + PATIENCE
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w+", errors="replace") as log:
        environ = {"HOME": home, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "OMP_NUM_THREADS": "1", **variables}
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        server = subprocess.Popen(list(map(str, command)), env=environ, cwd=home, start_new_session=True, **streams)
        try:
            with httpx.Client(trust_env=False, verify=False) as http:
                while True:
                    with contextlib.suppress(httpx.TransportError):
                        if http.get(url + health).is_success:
                            break
                    if server.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-3000:]}")
                    time.sleep(0.1)
            yield url
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def llamacpp(template="Qwen3.5-4B", context=CONTEXT, options=()):
    """`template` names a file in llama.cpp's models/templates, without .jinja."""
    command = [install.programs("llamacpp") / "llama-server", "--model", install.model() / "tiny.gguf"]
    command += ["--alias", MODEL, "--jinja", "--chat-template-file", _template(template), "--ctx-size", context]
    command += ["--predict", 4, "--threads", 1, "--parallel", 1, "--cache-ram", 0, "--no-warmup", "--offline"]
    return _started([*command, *options, "--host", "127.0.0.1", "--port", port := free_port()], port, "/health")


@contextlib.contextmanager
def ollama(template="qwen3.5", context=CONTEXT):
    _require_isolation()
    program, host = install.programs("ollama") / "ollama", f"127.0.0.1:{(port := free_port())}"
    parameters = {"num_ctx": context, "num_predict": 4, "num_thread": 1}
    lines = [f"FROM {install.model() / 'tiny.gguf'}", OLLAMA_MODELS[template]]
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    with _started([program, "serve"], port, "/", OLLAMA_HOST=host) as url, tempfile.TemporaryDirectory() as home:
        Path(home, "Modelfile").write_text("\n".join(lines))
        environ = {"HOME": home, "OLLAMA_HOST": host}
        subprocess.run([program, "create", MODEL], cwd=home, env=environ, check=True, capture_output=True)
        yield url


def vllm(template="Qwen3.5-4B", context=262144):
    """The renderer validates a request and applies the template, with no model. Each route ends in /render."""
    _require_isolation()
    command = [install.programs("vllm") / "vllm", "launch", "render", install.model(), "--served-model-name", MODEL]
    command += ["--chat-template", _template(template), "--max-model-len", context]
    command += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    command += ["--host", "127.0.0.1", "--port", port := free_port()]
    variables = {"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1"}
    variables["VLLM_CACHE_ROOT"] = str(install.CACHE / "vllm" / "cache")  # Later starts reuse what the first learnt.
    return _started(command, port, "/health", VLLM_TARGET_DEVICE="cpu", CUDA_VISIBLE_DEVICES="", **variables)


def mistral(template="v7"):
    _require_isolation()
    command = [install.programs("mistral") / "python", "-P", install.HERE / "mistral_server.py"]
    return _started([*command, MISTRAL_TOKENIZERS[template], port := free_port()], port, "/")


@contextlib.contextmanager
def litellm(template="Qwen3.5-4B", context=CONTEXT):
    """LiteLLM in front of llama.cpp."""
    _require_isolation()
    with llamacpp(template, context) as behind, tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        route = {"model": f"openai/{MODEL}", "api_base": f"{behind}/v1", "api_key": KEY}
        # With retries and cooldowns, one refusal would take seconds, and change the answer to the next request.
        router = {"num_retries": 0, "disable_cooldowns": True}
        settings = {"model_list": [{"model_name": MODEL, "litellm_params": route | {"max_retries": 0}}]}
        json.dump(settings | {"router_settings": router}, config)
        config.flush()
        command = [install.programs("litellm") / "litellm", "--config", config.name]
        command += ["--host", "127.0.0.1", "--port", port := free_port()]
        variables = {"LITELLM_MASTER_KEY": KEY, "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
        with _started(command, port, "/health/liveliness", **variables) as url:
            yield url
