import pytest

SUITE = """
import contextlib, httpx, pytest

BAD = {"messages": [{"role": "tool", "tool_call_id": "lost", "content": "42"}]}
HOT = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 9}

def post(provider, body):
    return httpx.post(provider.base_url + "/chat/completions", json=body)

def test_fails_swallowed(strict_provider):
    post(strict_provider, BAD)
    strict_provider.requests.clear()

def test_fails_raised(strict_provider):
    post(strict_provider, BAD).raise_for_status()

@pytest.mark.asyncio
async def test_fails_async(strict_provider):
    async with httpx.AsyncClient() as client:
        await client.post(strict_provider.base_url + "/chat/completions", json=BAD)

@pytest.fixture
def sloppy(strict_provider):
    post(strict_provider, BAD)

def test_fails_in_a_fixture(sloppy):
    pass

@pytest.mark.turngate(profile="openai")
def test_fails_by_profile(strict_provider):
    post(strict_provider, HOT)

@pytest.mark.allow_invalid_requests
def test_on_purpose(strict_provider):
    strict_provider.script("left over")
    assert post(strict_provider, BAD).status_code == 400

def test_starts_afresh(strict_provider):
    assert strict_provider.requests == []
    assert "Hello" in post(strict_provider, HOT).text
"""


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["alone", "xdist"])
def test_an_invalid_request_is_a_failure_whatever_becomes_of_the_400(pytester, options):
    pytester.makepyfile(SUITE)
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=2, failed=5, errors=0)
    assert result.stdout.str().count("^ orphan_tool_result") >= 4


def test_one_flag_redirects_a_whole_suite(pytester, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_RESOURCE", "mine")
    pytester.makepyfile(
        """
        import contextlib, os, anthropic, httpx, openai

        assert os.environ["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
        for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"):
            assert os.environ[name].startswith("http://127.0.0.1:")
        for name in ("GEMINI_API_BASE", "ANTHROPIC_AWS_BASE_URL", "AWS_BEDROCK_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"):
            assert os.environ[name].startswith("http://127.0.0.1:")
        foundry = anthropic.AnthropicFoundry(api_key="made-up")
        made_on_import = openai.OpenAI()

        def test_good():
            messages = [{"role": "user", "content": "Hi"}]
            assert anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=messages)
            assert foundry.messages.create(model="m", max_tokens=9, messages=messages)

        def test_the_path_on_vertex_is_the_sdks_own(strict_provider):
            path = "/v1/publishers/google/models/m:generateContent"
            httpx.post(os.environ["GOOGLE_VERTEX_BASE_URL"] + path, json={"contents": [{"parts": [{"text": "Hi"}]}]})
            assert strict_provider.requests[0].path == path

        def test_falls_back():
            with contextlib.suppress(Exception):
                made_on_import.responses.create(model="m", tool_choice="required")
        """
    )
    result = pytester.runpytest_subprocess("--strict-provider")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*tool_choice_without_tools*"])
