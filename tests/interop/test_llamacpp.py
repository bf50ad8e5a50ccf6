import openai
import pytest

from tests.judges import servers
from tests.support.loops import client_for
from tests.support.processes import Served

ASK = {"role": "user", "content": "How are you?"}
OPTIONS = {"model": servers.MODEL, "temperature": 0, "max_tokens": 24}


@pytest.fixture(scope="module")
def llama():
    with servers.llamacpp("Qwen-Qwen2.5-7B-Instruct", context=1024) as url:
        yield url


@pytest.fixture
def served(llama):
    with Served("--upstream", f"{llama}/v1", "--profile", "llamacpp", "--store", "none") as served:
        yield served


def test_a_plain_chat(served):
    with client_for("chat", served.url) as client:
        assert "Fine" in client.chat.completions.create(messages=[ASK], **OPTIONS).choices[0].message.content
        chunks = client.chat.completions.create(messages=[ASK], stream=True, **OPTIONS)
        assert "Fine" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    assert served.metric("findings_total") == served.metric("cut_streams_total") == 0


def test_an_orphan_result_gets_200_from_the_server_and_400_from_the_proxy(llama, served):
    messages = [ASK, {"role": "tool", "tool_call_id": "lost", "content": "Lyon"}]
    with client_for("chat", llama) as direct, client_for("chat", served.url) as gated:
        assert direct.chat.completions.create(messages=messages, **OPTIONS).choices
        with pytest.raises(openai.BadRequestError, match="orphan_tool_result"):
            gated.chat.completions.create(messages=messages, **OPTIONS)
