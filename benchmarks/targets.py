"""Starts the upstream and each proxy on loopback, and reads their CPU time and memory."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import COMMAND
from tests.support.wire import free_port

KEY = "sk-benchmark"
_NGINX = """
daemon off; worker_processes 1; pid {folder}/nginx.pid; error_log stderr; events {{ worker_connections 8192; }}
http {{
  access_log off; client_max_body_size 64m; client_body_buffer_size 4m; keepalive_requests 1000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream provider {{ server {upstream}; keepalive 1024; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{port} backlog=4096;
    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    location / {{ proxy_pass http://provider; }}
  }}
}}
"""
# Portkey has no option for its address, and would listen on every interface.
_LOOPBACK_ONLY = """
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port.port ?? port, "127.0.0.1", 4096, rest.find((one) => typeof one === "function"));
};
"""


@dataclass
class Target:
    name: str
    url: str
    headers: dict[str, str]
    process: psutil.Process
    ready_seconds: float
    admin_url: str  # Only turngate answers there.

    def _tree(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """With that of children which have ended."""
        return sum(sum(member.cpu_times()[:4]) for member in self._tree())

    def settle(self) -> None:
        """Wait for the work that it does in the background."""
        before = -1.0
        while before != (before := self.cpu_seconds()):
            time.sleep(0.3)

    def counts(self) -> Counter[str]:
        """turngate's counters, under names such as `requests forwarded`."""
        counts: Counter[str] = Counter()
        for family in text_string_to_metric_families(self.admin("/metrics").text):
            for sample in family.samples if family.type == "counter" else ():
                kind = [value for label, value in sample.labels.items() if label not in ("api", "upstream")]
                counts[" ".join([family.name.removeprefix("turngate_"), *kind])] += int(sample.value)
        return counts

    def admin(self, path: str) -> httpx.Response:
        return httpx.get(self.admin_url + path, trust_env=False, timeout=60).raise_for_status()

    def megabytes(self) -> float:
        return sum(member.memory_info().rss for member in self._tree()) / 1e6


def _recipe(
    name: str, port: int, upstream: str, peers: Path, folder: Path, more: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment."""
    if name == "direct":
        return [sys.executable, "-m", "benchmarks.upstream", str(port)], {}
    if name == "turngate":
        options = f"--upstream {upstream}/v1 --profile openai --port {port}".split()
        return [*COMMAND, "serve", *options, *more, "--store", str(folder / f"{port}.db")], {}
    if name == "smg":  # It binds every interface unless it is given both hosts.
        options = (
            f"--backend openai --host 127.0.0.1 --port {port} --worker-urls {upstream} --policy round_robin".split()
        )
        metrics = f"--prometheus-host 127.0.0.1 --prometheus-port {free_port()}".split()
        quiet = ["--disable-health-check", "--log-level", "error"]
        return [str(peers / "smg/bin/smg"), "launch", *options, *metrics, *quiet], {"HF_HUB_OFFLINE": "1"}
    if name == "nginx":
        (folder / "nginx.conf").write_text(_NGINX.format(folder=folder, upstream=upstream[7:], port=port))
        return ["nginx", "-e", "stderr", "-c", str(folder / "nginx.conf")], {}
    if name == "litellm":
        route = {"model": "openai/gpt-4o", "api_base": f"{upstream}/v1", "api_key": KEY}
        config = {
            "model_list": [{"model_name": "gpt-4o", "litellm_params": route}],
            "general_settings": {"master_key": KEY},
        }
        (folder / "litellm.yaml").write_text(json.dumps(config))
        command = [str(peers / "litellm/bin/litellm"), "--config", str(folder / "litellm.yaml")]
        environ = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
        return [*command, "--host", "127.0.0.1", "--port", str(port)], environ
    (folder / "loopback.cjs").write_text(_LOOPBACK_ONLY)
    server = peers / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    return ["node", "--require", str(folder / "loopback.cjs"), str(server), f"--port={port}", "--headless"], {}


@contextlib.contextmanager
def started(name: str, upstream: str, peers: Path, folder: Path, *more: str) -> Iterator[Target]:
    """Ready means that a completion has come back through it. `more` are options for turngate."""
    port, admin_port = free_port(), free_port()
    command, extra = _recipe(name, port, upstream, peers, folder, ["--admin-port", str(admin_port), *more])
    url, headers = f"http://127.0.0.1:{port}", {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    if name == "portkey":
        headers |= {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{upstream}/v1"}
    unwanted = ("TURNGATE_", "PYTHONDONTWRITEBYTECODE")
    environ = {k: v for k, v in os.environ.items() if not k.startswith(unwanted) and not k.lower().endswith("_proxy")}
    hello = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    with (folder / f"{name}.log").open("w") as log, httpx.Client(trust_env=False, timeout=60) as client:
        began = time.monotonic()
        process = subprocess.Popen(command, env=environ | extra, stdout=log, stderr=log, start_new_session=True)
        try:
            while True:
                with contextlib.suppress(httpx.HTTPError):
                    client.post(f"{url}/v1/chat/completions", json=hello, headers=headers).raise_for_status()
                    break
                if process.poll() is not None or time.monotonic() - began > 180:
                    raise SystemExit(f"{name} did not start:\n{Path(log.name).read_text()[-2000:]}")
                time.sleep(0.02)
            ready_seconds, admin_url = time.monotonic() - began, f"http://127.0.0.1:{admin_port}"
            yield Target(name, url, headers, psutil.Process(process.pid), ready_seconds, admin_url)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
