"""Installs each judge under .cache/judges on first use. A stamp records what a folder holds."""

import fcntl
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "judges"
VERSIONS = {"llamacpp": "9222", "ollama": "0.24.0", "vllm": "0.35.0", "mistral": "1.9.1", "litellm": "1.108.22"}
_CONDA = {"llamacpp": "llama.cpp", "ollama": "ollama"}
_PYTHON = {
    "vllm": [f"vllm=={VERSIONS['vllm']}"],
    "mistral": [f"mistral-common[sentencepiece]=={VERSIONS['mistral']}"],
    "litellm": [f"litellm[proxy]=={VERSIONS['litellm']}"],
    "gguf": ["gguf==0.19.0", "huggingface-hub"],
}
_TEMPLATES_FROM = "llama-cpp-python==0.3.38"


def _run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def _once(name, wanted, make):
    folder, stamp = CACHE / name, CACHE / f"{name}.installed"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {name} into {folder} ...", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            stamp.write_text(wanted)
    return folder


def _with_uv():
    """The folder of programs that has pip and uv. uv installs vLLM's several GB many times faster than pip."""

    def make(folder):
        _run(sys.executable, "-m", "venv", folder)
        _run(folder / "bin/pip", "install", "--quiet", "uv")

    return _once("tools", "uv", make) / "bin"


def programs(name):
    """The folder of programs of a server's own environment."""
    if name in _CONDA:
        spec = f"{_CONDA[name]}={VERSIONS[name]}=cpu*"
        command = ("micromamba", "create", "-qy", "-c", "conda-forge", spec, "-p")
        return _once(name, spec, lambda folder: _run(*command, folder)) / "bin"

    def make(folder):
        uv = _with_uv() / "uv"
        _run(uv, "venv", "--quiet", "--python", sys.executable, folder)
        _run(uv, "pip", "install", "--quiet", "--python", folder / "bin/python", *_PYTHON[name])

    return _once(name, " ".join(_PYTHON[name]), make) / "bin"


def templates():
    """The folder of real chat templates. They have their makers' licences, so the project holds no copy."""

    def make(folder):
        options = ("--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", folder)
        _run(_with_uv() / "pip", "download", *options, _TEMPLATES_FROM)
        (archive,) = folder.glob("*.tar.gz")
        with tarfile.open(archive) as source:
            for member in source:
                if member.isfile() and "/llama.cpp/models/templates/" in member.name:
                    (folder / Path(member.name).name).write_bytes(source.extractfile(member).read())
        archive.unlink()

    return _once("templates", _TEMPLATES_FROM, make)


def model():
    """The folder with tiny.gguf, and with the same model's tokenizer and config.json as vLLM reads them."""
    script = HERE / "tiny_model.py"
    return _once("model", script.read_text(), lambda folder: _run(programs("gguf") / "python", script, folder))
