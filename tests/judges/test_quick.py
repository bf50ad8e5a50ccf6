"""A slice of the judges' table, with llama.cpp and three strict templates."""

import httpx
import pytest

from tests.judges import panel, selection, servers
from tests.judges.report import lost, report
from tests.judges.trial import hold

REQUESTS = 30
TEMPLATES = ("Qwen3.5-4B", "mistralai-Mistral-Nemo-Instruct-2407", "meta-llama-Llama-3.3-70B-Instruct")


@pytest.mark.parametrize("template", TEMPLATES)
def test_rescue_brings_requests_back_and_loses_nothing(template):
    trial = hold(panel.Judge("llamacpp", template), selection.selected()[:REQUESTS], fresh=True)
    print(report([trial]))
    assert trial.has_tool_role
    assert {one["id"]: lost(one) for one in trial.refusals if lost(one)} == {}
    assert [one["id"] for one in trial.rejections if one["outcome"] == "false rejection"] == []
    later = {one["id"]: one["later"] for one in trial.refusals if one["outcome"] == "brought back"}
    back = {id for id, turn in later.items() if turn["outcome"] == "brought back" and turn["calls"] == 1}
    own = {one["id"] for one in trial.refusals if one["id"].startswith("own/")}
    assert own
    assert own <= back


def test_a_template_with_no_tool_role_is_told_apart():
    assert not hold(panel.Judge("llamacpp", "google-gemma-2-2b-it"), []).has_tool_role


def test_a_server_has_the_context_size_that_was_asked_for():
    with servers.llamacpp(context=512) as url, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        short, long = (
            http.post("/v1/chat/completions", json={"messages": [{"role": "user", "content": "fish " * count}]}).json()
            for count in (10, 1000)
        )
    assert short["choices"][0]["finish_reason"] == "stop"
    assert long["error"]["type"] == "exceed_context_size_error"
