"""Installs and runs the real coding agents.

They call home by default. So one runs only in a network namespace that has nothing but loopback, with an environment
and a home that are made here, and with made-up keys. The servers that it talks to must be in that namespace too:

    python -m tests.interop.coding_agents COMMAND...

installs the agents while there is a network, and then runs COMMAND in such a namespace.
"""

import json
import os
import socket
import subprocess
import sys

import pytest

from tests.interop.environments import CACHE

FOLDER = CACHE / "coding-agents"
PACKAGES = [
    *("@openai/codex@0.177.3", "@anthropic-ai/claude-code@2.1.358", "opencode-ai@1.19.5"),
    *("@google/gemini-cli@0.72.0", "node@24.21.0"),
]
KEY = "made-up-key"
SOURCE = str(CACHE.parents[1] / "src")


def install():
    stamp, wanted = FOLDER / "installed", " ".join(PACKAGES)
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run(["npm", "install", "--silent", "--prefix", FOLDER, *PACKAGES], check=True)
        stamp.write_text(wanted)


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


isolated = pytest.mark.skipif(not is_isolated(), reason="real agents run only with no network: use scripts/interop")


class Agent:
    """One agent with a new home under `folder`. `origin` is that of a proxy or a provider, with no /v1."""

    program = ""

    def __init__(self, folder, origin=None):
        self.home, self.work = folder / "home", folder / "work"
        self.home.mkdir(parents=True)
        self.work.mkdir()
        self.env = {"HOME": str(self.home), "PATH": f"{FOLDER}/node_modules/.bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.aim_at(origin)

    def aim_at(self, origin):
        """Set the agent up. With None, it is not told where to go."""
        raise NotImplementedError

    def asking(self, prompt, resume):
        """The arguments that have it answer one prompt and end."""
        raise NotImplementedError

    def shell_call(self, command):
        """A call, in the form of the strict provider's script, that has it run a shell command."""
        raise NotImplementedError

    def ask(self, prompt, *, resume=False, under=()):
        """`resume` goes on with its last conversation. `under` is a command to put before its own."""
        return self.run(*self.asking(prompt, resume), under=under)

    def run(self, *arguments, under=()):
        if not is_isolated():
            raise RuntimeError("there is a network here: start this with `python -m tests.interop.coding_agents`")
        command = [*under, self.program, *arguments]
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 180}
        return subprocess.run(command, env=self.env, cwd=self.work, **options)

    def _write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)


class Codex(Agent):
    program = "codex"

    def aim_at(self, origin):
        self.env["CODEX_API_KEY"] = KEY
        base_url = f'openai_base_url = "{origin}/v1"\n' if origin else ""
        quiet = "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
        self._write(".codex/config.toml", base_url + quiet)

    def asking(self, prompt, resume):
        return ["exec", "--skip-git-repo-check", *(("resume", "--last") if resume else ()), prompt]

    def shell_call(self, command):
        """Its default model calls the other tools from JavaScript."""
        return {"name": "exec", "arguments": f"text(await tools.exec_command({json.dumps({'cmd': command})}))"}


class ClaudeCode(Agent):
    program = "claude"

    def aim_at(self, origin):
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
        self.env |= {"ANTHROPIC_API_KEY": KEY, **({"ANTHROPIC_BASE_URL": origin} if origin else {})}

    def asking(self, prompt, resume):
        return ["-p", prompt, *(("--continue",) if resume else ()), "--allowedTools", "Bash(echo:*)"]

    def shell_call(self, command):
        return {"name": "Bash", "arguments": {"command": command}}


class Opencode(Agent):
    program = "opencode"
    model = "anthropic/claude-sonnet-4-6"

    def aim_at(self, origin):
        unwanted = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        self.env |= {f"OPENCODE_DISABLE_{name}": "1" for name in unwanted}
        self.env |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        providers = {name: {"options": {"baseURL": f"{origin}/v1"}} for name in ("openai", "anthropic") if origin}
        self._write(".config/opencode/opencode.json", json.dumps({"provider": providers}))

    def asking(self, prompt, resume):
        # With no title it would ask the model for one, and that request would take a scripted reply.
        return ["run", "--model", self.model, *(("--continue",) if resume else ("--title", "test")), prompt]

    def shell_call(self, command):
        return {"name": "bash", "arguments": {"command": command, "description": "Say a word"}}


class GeminiCli(Agent):
    program = "gemini"

    def aim_at(self, origin):
        self.env |= {"GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        self.env |= {"GOOGLE_GEMINI_BASE_URL": origin} if origin else {}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "tools": {"allowed": ["run_shell_command(echo)"]},
        }
        self._write(".gemini/settings.json", json.dumps(settings))

    def asking(self, prompt, resume):
        # With no model named it would first ask one which to use.
        return ["--model", "gemini-2.5-flash", *(("--resume", "latest") if resume else ()), "-p", prompt]

    def shell_call(self, command):
        return {"name": "run_shell_command", "arguments": {"command": command}}


if __name__ == "__main__":
    install()
    as_root = () if os.geteuid() == 0 else ("--map-root-user",)
    os.execvp(
        "unshare", ["unshare", *as_root, "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *sys.argv[1:]]
    )
