import contextlib
import subprocess

import httpx
import openai
import pytest

from tests.interop import environments
from tests.support.loops import client_for
from tests.support.processes import Served, eventually
from tests.support.wire import free_port

ASK = {"role": "user", "content": "What is the capital of France?"}
OPTIONS = {"model": "smollm2", "temperature": 0, "max_tokens": 24}


@pytest.fixture(scope="module")
def llama():
    command = [environments.llama_server(), "--model", environments.model(), "--jinja", "--ctx-size", "1024"]
    url = f"http://127.0.0.1:{(port := free_port())}"

    def is_ready():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            eventually(is_ready)
            yield url
        finally:
            server.kill()


@pytest.fixture
def served(llama):
    with Served("--upstream", f"{llama}/v1", "--profile", "llamacpp", "--store", "none") as served:
        yield served


def test_a_plain_chat(served):
    with client_for("chat", served.url) as client:
        assert "Paris" in client.chat.completions.create(messages=[ASK], **OPTIONS).choices[0].message.content
        chunks = client.chat.completions.create(messages=[ASK], stream=True, **OPTIONS)
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    assert served.metric("findings_total") == served.metric("cut_streams_total") == 0


def test_an_orphan_result_gets_200_from_the_server_and_400_from_the_proxy(llama, served):
    messages = [ASK, {"role": "tool", "tool_call_id": "lost", "content": "Lyon"}]
    with client_for("chat", llama) as direct, client_for("chat", served.url) as gated:
        assert direct.chat.completions.create(messages=messages, **OPTIONS).choices
        with pytest.raises(openai.BadRequestError, match="orphan_tool_result"):
            gated.chat.completions.create(messages=messages, **OPTIONS)
