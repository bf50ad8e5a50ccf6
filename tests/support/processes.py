"""The real command, in a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.bodies import PATHS

COMMAND = [sys.executable, "-m", "turngate"]
PATIENCE = 20  # Seconds. Only a failing test waits this long.


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return found


def run(*arguments, input=None, env=None):
    command = [*COMMAND, *map(str, arguments)]
    environ = {**os.environ, **(env or {})}
    done = subprocess.run(command, input=input or "", capture_output=True, text=True, env=environ, timeout=60)
    assert "Traceback" not in done.stderr
    return done


def held_check(folder):
    """Python that makes the check of a body with a field "hold" touch `began`, and then block until there is a `go`."""
    return (
        "import os, pathlib, time, turngate.engine.check as checking\n"
        f"folder, pair = pathlib.Path({str(folder)!r}), checking.pair\n"
        "def held(view, **options):\n"
        "    if 'hold' in view.body:\n"
        "        (folder / 'began').touch()\n"
        "        while not (folder / 'go').exists(): time.sleep(0.01)\n"
        "    return pair(view, **options)\n"
        "checking.pair = held\n"
    )


class Served:
    """`turngate serve` on free ports. `prelude` is Python to run first, and `stdout` a place other than our reader."""

    def __init__(self, *arguments, env=None, prelude=None, stdout=subprocess.PIPE):
        command = [sys.executable, "-c", f"{prelude}\nfrom turngate.cli import main\nmain()"] if prelude else COMMAND
        self.process = subprocess.Popen(
            [*command, "serve", "--port", "0", *map(str, arguments)],
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.out, self.err = [], []
        pipes = ((self.process.stdout, self.out), (self.process.stderr, self.err))
        self._readers = [threading.Thread(target=self._read, args=pair) for pair in pipes if pair[0]]
        for reader in self._readers:
            reader.start()
        self.http = httpx.Client(timeout=PATIENCE, trust_env=False, verify=False)
        try:
            eventually(lambda: "  store " in self.stderr or self.process.poll() is not None)
            assert self.process.poll() is None, self.stderr
            self.url, self.admin = (re.search(rf"{n} +(http://[\d.:]+)", self.stderr)[1] for n in ("base_url", "page"))
            self.address = ("127.0.0.1", urlsplit(self.url).port)
            self.http.get(f"{self.url}/healthz").raise_for_status()
        except BaseException:
            self.close()
            raise

    @staticmethod
    def _read(pipe, lines):
        with pipe:
            for line in pipe:
                lines.append(line.decode())

    @property
    def stderr(self):
        return "".join(self.err)

    def post(self, body, api="chat", path=None, **options):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.http.post(self.url + (path or PATHS[api]), content=content, **options)

    def events(self, name):
        return [line for line in map(json.loads, list(self.out)) if line["event"] == name]

    def event(self, name, reply):
        """The log line about one request."""
        wanted = reply.headers["x-turngate-request-id"]
        return eventually(lambda: [line for line in self.events(name) if line["request_id"] == wanted])[0]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get(f"{self.admin}/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == f"turngate_{name}")
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join(PATIENCE)
        return code

    def close(self):
        self.http.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.stop()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()
