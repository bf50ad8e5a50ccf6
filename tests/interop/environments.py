"""Each framework's own environment, installed on first use under .cache/interop."""

import functools
import subprocess
import sys
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "interop"
PACKAGES = {
    "frameworks": [
        *("langchain==1.7.1", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3"),
        *("pydantic-ai-slim[openai,anthropic]==2.82.0", "openai-agents==0.28.0"),
        *("agent-framework-core==1.26.0", "agent-framework-openai==1.18.2"),
    ],
    "exports": [
        *("langchain==1.7.1", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3"),
        *("langfuse==5.3.0", "google-genai==3.12.0"),
        *("openinference-instrumentation-openai==0.1.81", "openinference-instrumentation-anthropic==3.1.0"),
        *("openinference-instrumentation-langchain==0.1.90", "openinference-instrumentation-google-genai==1.4.14"),
    ],
    "litellm": ["litellm==1.108.22"],
    "core-1.13.0": ["agent-framework-core==1.13.0", "agent-framework-openai==1.13.0"],
    "core-1.14.0": ["agent-framework-core==1.14.0", "agent-framework-openai==1.13.0"],
}


@functools.cache
def python(name):
    folder, wanted = CACHE / name, " ".join(PACKAGES[name])
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
        stamp.write_text(wanted)
    return folder / "bin/python"


@functools.cache
def node_modules():
    subprocess.run(["npm", "install", "--silent", "--prefix", CACHE / "node", "openai@7.79.0"], check=True)
    return CACHE / "node/node_modules"
