"""The guard in `rescue`, with the real SDKs against a provider that refuses what no rule foresees."""

import concurrent.futures
import copy
import gzip
import json
import threading

import anthropic
import httpx2
import openai
import pytest

import turngate
from tests.proxy.reply.test_openings import REFUSED, play, stream_of
from tests.support import long_talks
from tests.support.bodies import APIS, request
from tests.support.loops import client_for, resource
from turngate.engine.rescue.search import Search
from turngate.proxy.headers import with_own_idempotency_key

JSON, AT_ONCE = ("content-type", "application/json"), ("retry-after-ms", "1")
REPLY = {"id": "taken", "type": "message", "choices": [], "output": [], "content": []}
TEMPLATE = "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/..."
STATUS_ERRORS = (openai.APIStatusError, anthropic.APIStatusError)


def warm(api, spec="u:SECRET-QUESTION"):
    """The Anthropic SDK has no parameter for the temperature."""
    if api == "messages":
        return request(api, spec, extra_body={"temperature": 0.5})
    return request(api, spec, temperature=0.5)


def guarded(api, url, **options):
    return turngate.guard(client_for(api, url, **options), mode="rescue", rules={"reserved_field_override": "off"})


def refuse(call, said=REFUSED, status=400):
    error = json.dumps({"error": {"message": said}}).encode()
    call.reply(gzip.compress(error), status, [JSON, AT_ONCE, ("content-encoding", "gzip")])


def accept(call, sdk):
    if b'"stream":true' in call.body or call.target.endswith("-stream"):
        content_type, opening, output, _ = stream_of(sdk, "taken")
        play(call, content_type, *opening, *output)
    else:
        call.reply(json.dumps(REPLY).encode(), headers=[JSON])


def without_temperature(sdk, refusal=refuse):
    return lambda call: refusal(call) if b"temperature" in call.body else accept(call, sdk)


def in_the_stream(sdk, said=REFUSED, packed=False):
    content_type, opening, _, error = stream_of(sdk, "refused", said)
    return lambda call: play(call, content_type, *opening, *error, packed=packed)


def in_turn(*behaviours):
    """The last one repeats."""
    waiting = list(behaviours)
    return lambda call: (waiting.pop(0) if waiting[1:] else waiting[0])(call)


def temperatures(upstream):
    return [b"temperature" in call.body for call in upstream.calls]


def _entered(manager, read):
    with manager as entered:
        return read(entered)


async def _async_entered(manager, read):
    async with manager as entered:
        return await read(entered)


async def _first(events):
    return await anext(aiter(events))


async def _first_of_stream(pending):
    return await _async_entered(await pending, _first)


async def _text(pending):
    return (await pending).http_response.text


WAYS = {
    "create": (lambda one, body: one.create(**body),) * 2,
    "parse": (lambda one, body: one.parse(**body),) * 2,
    "streamed": (
        lambda one, body: list(one.create(**body, stream=True)),
        lambda one, body: _first_of_stream(one.create(**body, stream=True)),
    ),
    "raw": (
        lambda one, body: one.with_raw_response.create(**body).http_response.text,
        lambda one, body: _text(one.with_raw_response.create(**body)),
    ),
    "streaming response": (
        lambda one, body: _entered(one.with_streaming_response.create(**body), lambda reply: reply.text()),
        lambda one, body: _async_entered(one.with_streaming_response.create(**body), lambda reply: reply.text()),
    ),
    "stream": (
        lambda one, body: _entered(one.stream(**body), next),
        lambda one, body: _async_entered(one.stream(**body), _first),
    ),
}


@pytest.mark.parametrize("api", APIS)
async def test_every_way_to_send_is_rescued_and_then_remembered(upstream, strict_provider, caplog, api):
    def relay(call):
        if b"temperature" in call.body:
            refuse(call)
            return
        reply = http.post(strict_provider.url + call.target, content=call.body, headers=[JSON, ("x-api-key", "k")])
        call.reply(reply.content, reply.status_code, [("content-type", reply.headers["content-type"])])

    upstream.behave, body = relay, warm(api)
    before = copy.deepcopy(body)
    with httpx2.Client(trust_env=False) as http, guarded(api, upstream.url) as client:
        async with guarded(api, upstream.url, sync=False) as async_client:
            for way, (send, async_send) in WAYS.items():
                upstream.calls.clear()
                for _ in range(2):  # Each key has a memory of its own, which all the copies share.
                    assert send(resource(client.with_options(api_key=way), api), body)
                    assert await async_send(resource(async_client.copy(api_key=way), api), body)
                assert temperatures(upstream) == [True, False, True, False, False, False], way
    assert body == before
    assert "rescued this request in 2 calls" in caplog.text
    assert "SECRET" not in caplog.text


def test_the_memory_is_for_one_base_url_and_credential(upstream):
    upstream.behave = without_temperature("chat")
    tokens = iter(range(99))
    with guarded("chat", upstream.url) as client:
        renewing = client.with_options(api_key=lambda: f"token-{next(tokens)}")
        elsewhere = client.with_options(base_url=f"{upstream.url}/other/v1")
        for one, headers in [(client, {}), (client, {"Authorization": "Bearer b"}), (elsewhere, {}), (renewing, {})]:
            upstream.calls.clear()
            for _ in range(2):
                one.chat.completions.create(**warm("chat"), extra_headers=headers)
            assert temperatures(upstream) == [True, False, False]


def test_the_original_client_is_left_alone(upstream):
    upstream.behave = lambda call: refuse(call, TEMPLATE, 500)
    with client_for("chat", upstream.url, max_retries=2) as client:
        for one, calls in [(turngate.guard(client, mode="rescue"), 1), (client, 3)]:
            upstream.calls.clear()
            with pytest.raises(openai.InternalServerError):
                one.chat.completions.create(**request())
            assert len(upstream.calls) == calls


_AZURE = {"api_key": "k", "api_version": "2026-01-01"}
_AWS = {"aws_access_key": "made-up", "aws_secret_key": "made-up", "aws_region": "us-east-1"}
_VERTEX = {"access_token": "made-up", "project_id": "p", "region": "us-east5"}
PLATFORMS = {
    "AzureOpenAI": (openai, "chat", "azure", _AZURE),
    "BedrockOpenAI": (openai, "chat", "generic", {"api_key": "k", "aws_region": "us-east-1"}),
    "AnthropicFoundry": (anthropic, "messages", "anthropic", {"api_key": "k"}),
    "AnthropicBedrock": (anthropic, "claude on bedrock", "bedrock", _AWS),
    "AnthropicVertex": (anthropic, "messages", "vertex", _VERTEX),
}


@pytest.mark.parametrize("name", PLATFORMS)
async def test_the_platforms_clients(upstream, name):
    package, sdk, profile, options = PLATFORMS[name]
    api = "chat" if sdk == "chat" else "messages"
    options = {**options, "azure_endpoint" if "Azure" in name else "base_url": upstream.url}
    settings = {"mode": "rescue", "profile": profile, "rules": {"reserved_field_override": "off"}}
    upstream.behave = without_temperature(sdk)
    with turngate.guard(getattr(package, name)(**options), **settings) as client:
        for _ in range(2):
            assert resource(client.with_options(timeout=9), api).create(**warm(api)).id == "taken"
    upstream.behave = without_temperature(sdk, in_the_stream(sdk))
    async with turngate.guard(getattr(package, f"Async{name}")(**options), **settings) as client:
        assert "Yes." in str([event async for event in await resource(client, api).create(**warm(api), stream=True)])
        with pytest.raises(turngate.RequestRejected):
            await resource(client.beta, api).create(**request(api, messages="Hi"))
    assert temperatures(upstream) == [True, False, False, True, False]
    refused, edited = upstream.calls[:2]
    assert refused.target == edited.target
    if name == "AnthropicBedrock":  # The edited body has a signature of its own.
        assert refused.values("authorization") != edited.values("authorization") != []


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_an_error_that_opens_a_stream_is_rescued_over_one_connection(upstream, api, packed):
    upstream.behave = without_temperature(api, in_the_stream(api, packed=packed))
    pool = {"limits": httpx2.Limits(max_connections=1), "timeout": 5, "trust_env": False}
    with guarded(api, upstream.url, http_client=httpx2.Client(**pool)) as client:
        events = list(resource(client, api).create(**warm(api), stream=True))
    async with guarded(api, upstream.url, sync=False, http_client=httpx2.AsyncClient(**pool)) as client:
        assert [event async for event in await resource(client, api).create(**warm(api), stream=True)] == events
    assert "Yes." in str(events)
    assert "refused" not in str(events)
    assert temperatures(upstream) == [True, False] * 2


def test_an_error_under_the_status_200_is_rescued(upstream):
    error = json.dumps({"error": {"message": REFUSED, "code": 400}}).encode()
    upstream.behave = without_temperature("chat", lambda call: call.reply(error, headers=[JSON]))
    with guarded("chat", upstream.url) as client:
        assert client.chat.completions.parse(**warm("chat")).id == "taken"


def test_the_first_token_is_not_held_and_a_later_error_is_the_callers(upstream):
    content_type, opening, output, error = stream_of("chat")
    seen = threading.Event()
    upstream.behave = lambda call: play(call, content_type, *opening, output[0], lambda: seen.wait(30), *error)
    with guarded("chat", upstream.url, timeout=5) as client:
        chunks = client.chat.completions.create(**warm("chat"), stream=True)
        assert [next(chunks).choices[0].delta.content for _ in range(2)] == ["", "Yes."]
        seen.set()
        with pytest.raises(openai.APIError, match="temperature"):
            next(chunks)
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_stream_that_breaks_in_its_opening_fails_as_it_would_unguarded(upstream, api):
    content_type, opening, _, _ = stream_of(api)
    upstream.behave = lambda call: play(call, content_type, *opening, call.hang_up)
    with guarded(api, upstream.url) as client:
        events = resource(client, api).create(**warm(api), stream=True)
        assert next(events)
        with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
            next(events)
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_failed_rescue_gives_the_first_error(upstream, caplog, api):
    upstream.behave = in_turn(refuse, lambda call: refuse(call, "Bad request", 422))
    with guarded(api, upstream.url) as client, pytest.raises(STATUS_ERRORS, match="temperature") as error:
        resource(client, api).create(**warm(api))
    assert type(error.value).__name__ == "BadRequestError"
    assert f"could not rescue this request (calls: {len(upstream.calls)})" in caplog.text

    upstream.behave = in_turn(in_the_stream(api), lambda call: refuse(call, "Bad request"))
    async with guarded(api, upstream.url, sync=False) as client:
        events = await resource(client, api).create(**warm(api), stream=True)
        with pytest.raises((openai.APIError, anthropic.APIError), match="temperature"):
            assert [event async for event in events]


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_an_outage_in_a_later_try_is_the_sdks_to_retry_and_to_raise(upstream, api):
    def busy(call):
        refuse(call, "Slow down.", 429)

    with guarded(api, upstream.url, max_retries=2) as client:
        upstream.behave = in_turn(busy, refuse, busy)
        with pytest.raises(STATUS_ERRORS, match="Slow down"):
            resource(client, api).create(**warm(api))
        assert temperatures(upstream) == [True, True, False, False]  # The two tries share the two retries.
        upstream.behave = in_turn(refuse, busy, busy, without_temperature(api))
        assert resource(client, api).create(**warm(api)).id == "taken"
        upstream.behave = in_turn(refuse, lambda call: call.hang_up())
        with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
            resource(client.with_options(api_key="other", max_retries=0), api).create(**warm(api))


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_the_sdk_does_not_retry_a_500_that_is_a_refusal(upstream, api):
    upstream.behave = lambda call: refuse(call, TEMPLATE, 500)
    async with guarded(api, upstream.url, sync=False, max_retries=2) as client:
        with pytest.raises(STATUS_ERRORS, match="must alternate"):
            await resource(client, api).create(**warm(api, "u u c:a,b r:a r:b"), stream=True)
    assert len({call.body for call in upstream.calls}) == len(upstream.calls) > 1


@pytest.mark.parametrize(("status", "said"), [(401, "Invalid key"), (400, "This was flagged by our content filter.")])
def test_what_is_not_about_the_requests_form_gets_one_call(upstream, status, said):
    upstream.behave = lambda call: refuse(call, said, status)
    with guarded("chat", upstream.url, max_retries=2) as client, pytest.raises(openai.APIStatusError, match=said):
        client.chat.completions.create(**warm("chat"))
    assert len(upstream.calls) == 1


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_an_edited_body_gets_the_idempotency_key_that_the_proxy_would_give_it(upstream, api):
    upstream.behave, headers = without_temperature(api), {"Idempotency-Key": "mine"}
    with guarded(api, upstream.url) as client:
        resource(client, api).create(**warm(api), extra_headers=headers)
        resource(client.with_options(default_headers=headers), api).create(**warm(api))
    [(_, own)] = with_own_idempotency_key([(b"idempotency-key", b"mine")], upstream.calls[1].body)
    assert [call.values("idempotency-key") for call in upstream.calls] == [["mine"], [own.decode()], [own.decode()]]


def test_threads_share_one_client(upstream):
    upstream.behave = without_temperature("chat")
    with guarded("chat", upstream.url) as client, concurrent.futures.ThreadPoolExecutor(8) as pool:
        bodies = [warm("chat", f"u:{number}") for number in range(40)]
        assert {reply.id for reply in pool.map(lambda body: client.chat.completions.create(**body), bodies)} == {
            "taken"
        }
    accepted = [json.loads(call.body)["messages"][0]["content"] for call in upstream.calls if b"temp" not in call.body]
    assert sorted(map(int, accepted)) == list(range(40))
    assert 1 <= sum(temperatures(upstream)) <= 8


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("hook", [httpx2.Response.read, httpx2.Response.raise_for_status])
def test_a_hook_of_the_callers_does_not_hide_the_refusal(upstream, api, hook):
    upstream.behave, http = without_temperature(api), httpx2.Client(event_hooks={"response": [hook]}, trust_env=False)
    with guarded(api, upstream.url, http_client=http) as client:
        assert resource(client, api).create(**warm(api)).id == "taken"


def test_a_mock_transport_is_rescued_too():
    def answer(sent):
        refused = b"temperature" in sent.content
        return httpx2.Response(400 if refused else 200, json={"error": {"message": REFUSED}} if refused else REPLY)

    with guarded(
        "chat", "http://127.0.0.1", http_client=httpx2.Client(transport=httpx2.MockTransport(answer))
    ) as client:
        assert client.chat.completions.create(**warm("chat")).id == "taken"


def test_a_bug_in_the_search_leaves_the_caller_the_providers_error(upstream, monkeypatch, caplog):
    monkeypatch.setattr(Search, "run", lambda search: {}["SECRET"])
    upstream.behave = refuse
    with guarded("chat", upstream.url) as client, pytest.raises(openai.BadRequestError):
        client.chat.completions.create(**warm("chat"))
    assert "KeyError" in caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize(("trim", "overflows"), [("off", 3), ("stuck", 1), ("always", 0)])
def test_trim(upstream, trim, overflows):
    def limited(call):
        said = "This model's maximum context length is 8000 tokens. However, your messages resulted in {} tokens."
        return refuse(call, said.format(len(call.body) // 4)) if len(call.body) > 32_000 else accept(call, "chat")

    upstream.behave, failures = limited, 0
    with turngate.guard(client_for("chat", upstream.url), mode="rescue", trim=trim) as client:
        for calls in (30, 31, 32):
            upstream.calls.clear()
            try:
                client.chat.completions.create(**long_talks.loop("chat", calls))
            except openai.BadRequestError:
                failures += 1
    assert (failures, len(upstream.calls)) == (overflows, 1)
