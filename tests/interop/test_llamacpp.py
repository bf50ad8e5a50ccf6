import itertools
import json

import httpx
import openai
import pytest

from tests.judges import servers
from tests.support.long_talks import filler, loop
from tests.support.loops import client_for
from tests.support.processes import Served
from tests.support.wire import Upstream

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


def test_a_loop_of_200_turns_fits_a_small_context():
    """The tiny model calls no tool, so the test makes the calls. A recorder shows what llama.cpp took."""
    accepted = []

    def record(call):
        reply = http.post(url + call.target, content=call.body)
        accepted.extend([json.loads(call.body)["messages"]] * reply.is_success)
        call.reply(reply.content, reply.status_code, [("content-type", reply.headers["content-type"])])

    with (
        servers.llamacpp("Qwen-Qwen2.5-7B-Instruct", context=6144) as url,
        httpx.Client(trust_env=False, timeout=60) as http,
        Upstream() as recorder,
    ):
        recorder.behave = record
        options = ("--profile", "llamacpp", "--store", "none", "--mode", "rescue", "--trim", "always")
        with Served("--upstream", recorder.url, *options) as served:
            for turn in range(1, 201):
                assert served.post({**loop("chat", turn, 250), **OPTIONS, "max_tokens": 2}).status_code == 200
                assert filler(f"result{turn - 1}", 250) == accepted[-1][-1]["content"]
    changed = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(accepted))
    print(f"The prefix changed on {changed} of {len(accepted)} turns, in {len(recorder.calls)} calls.")
    assert 0 < changed <= len(accepted) / 5
