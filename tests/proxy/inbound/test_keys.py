"""Keys that the proxy supplies, and SigV4. Every key here is made up."""

import contextlib
import hashlib
import hmac
import json
import os
import re
from urllib.parse import quote

import anthropic
import boto3
import botocore.exceptions
import pytest

from tests.support.bodies import GOOD, request
from tests.support.processes import Served
from turngate.proxy.upstream.signing import Signer
from turngate.settings import Settings, SettingsError
from turngate.settings.upstreams import resolve_upstreams

NOWHERE_ELSE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
}
OWN = {"AWS_ACCESS_KEY_ID": "OWNID", "AWS_SECRET_ACCESS_KEY": "own-secret", "AWS_SESSION_TOKEN": "own-token"}
CALLERS = {
    "authorization": "AWS4-HMAC-SHA256 Credential=token/20260101/us-east-1/bedrock/aws4_request, Signature=00",
    "x-amz-date": "20260101T000000Z",
    "x-amz-security-token": "callers",
}


@pytest.fixture(scope="module", autouse=True)
def _only_made_up_credentials():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in NOWHERE_ELSE.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def gate(_upstream, _only_made_up_credentials):
    upstreams = {
        "plain": {"url": _upstream.url},
        "keyed": {"url": _upstream.url, "api_key_env": "KEY"},
        "google": {"url": _upstream.url, "api_key_env": "KEY", "profile": "gemini"},
        "bounded": {"url": _upstream.url, "aws_sign": True, "policy": {"models": ["m"]}},
    }
    env = {**OWN, "AWS_REGION": "eu-west-1", "KEY": "own-key", "TURNGATE_UPSTREAMS": json.dumps(upstreams)}
    with Served(
        "--upstream", _upstream.url, "--aws-sign", "--mode", "repair", "--client-token", "token", env=env
    ) as served:
        yield served


def verified_scope(call):
    """Work the signature out again from the bytes that came, by AWS's description and without botocore."""
    pattern = r"AWS4-HMAC-SHA256 Credential=OWNID/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, *call.values("authorization")).groups()
    assert {"host", *(name.lower() for name, _ in call.headers if name.lower().startswith("x-amz"))} <= set(
        names.split(";")
    )
    path, _, query = call.target.partition("?")
    headers = "".join(f"{name}:{','.join(call.values(name))}\n" for name in names.split(";"))
    parts = (
        call.method,
        quote(path),
        "&".join(sorted(query.split("&"))),
        headers,
        names,
        hashlib.sha256(call.body).hexdigest(),
    )
    digest = hashlib.sha256("\n".join(parts).encode()).hexdigest()
    key = b"AWS4own-secret"
    for step in (*scope.split("/"), "\n".join(("AWS4-HMAC-SHA256", *call.values("x-amz-date"), scope, digest))):
        key = hmac.digest(key, step.encode(), "sha256")
    assert key.hex() == signature
    return scope.partition("/")[2]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/openai/v1/chat/completions", GOOD),
        ("/openai/v1/chat/completions", {**GOOD, "messages": GOOD["messages"][:2]}),  # It is edited.
        ("/model/arn%3Aaws%3Abedrock%3A%3A%3Amodel%2Fm/count-tokens?b=2&a=1", {"unchecked": True}),
    ],
)
def test_the_proxy_signs_what_it_sends(gate, upstream, path, body):
    assert gate.post(body, path=path, headers={**CALLERS, "x-amzn-bedrock-trace": "ENABLED"}).status_code == 200
    (call,) = upstream.calls
    assert verified_scope(call) == "eu-west-1/bedrock/aws4_request"
    assert (call.target, call.values("x-amz-security-token")) == (path, ["own-token"])


def test_the_real_clients_go_through_with_aws_sign_and_are_told_without(gate, upstream):
    def converse(url):
        keys = {"aws_access_key_id": "token", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
        with contextlib.closing(boto3.Session(**keys).client("bedrock-runtime", endpoint_url=url)) as client:
            client.converse(modelId="us.model-v1:0", messages=[{"role": "user", "content": [{"text": "Hi"}]}])

    def invoke(url):
        keys = {"aws_access_key": "token", "aws_secret_key": "made-up", "aws_region": "us-east-1"}
        with anthropic.AnthropicBedrock(**keys, base_url=url) as client:
            client.messages.create(**request("messages"))

    for send, refused in ((converse, botocore.exceptions.ClientError), (invoke, anthropic.BadRequestError)):
        send(gate.url)
        with pytest.raises(refused, match="aws_sign = true"):
            send(f"{gate.url}/u/plain")
    assert list(map(verified_scope, upstream.calls)) == ["eu-west-1/bedrock/aws4_request"] * 2


@pytest.mark.parametrize(
    ("path", "given", "header", "value"),
    [
        ("/u/keyed/v1beta/models/m:generateContent", "x-goog-api-key", "x-goog-api-key", "own-key"),
        ("/u/keyed/v1beta/models/m:generateContent?key=token", None, "x-goog-api-key", "own-key"),
        ("/u/google/v1beta/models/m:generateContent", "authorization", "x-goog-api-key", "own-key"),
        ("/u/google/v1beta/cachedContents?key=token", None, "x-goog-api-key", "own-key"),
        ("/u/google/v1beta/openai/embeddings", "authorization", "authorization", "Bearer own-key"),
    ],
)
def test_a_held_key_goes_in_googles_own_header(gate, upstream, path, given, header, value):
    gate.post({"contents": [{"parts": [{"text": "Hi"}]}]}, path=path, headers={given: "token"} if given else {})
    assert [pair for pair in upstream.calls[0].headers if "own-key" in pair[1]] == [(header, value)]


def test_signing_has_the_guards_of_any_held_key(gate, upstream):
    assert gate.post(GOOD).status_code == 401
    assert gate.post(GOOD, headers={**CALLERS, "origin": "http://elsewhere.example"}).status_code == 403
    assert gate.post({}, path="/u/bounded/async-invoke", headers=CALLERS).json()["error"]["code"] == "policy_violation"
    assert upstream.connections == 0
    with pytest.raises(SettingsError, match=r"aws_sign on 0.0.0.0 would lend your key"):
        resolve_upstreams(Settings(upstream=upstream.url, aws_sign=True, host="0.0.0.0"), {})
    with pytest.raises(SettingsError, match="set one of them"):
        resolve_upstreams(Settings(upstream=upstream.url, aws_sign=True, api_key_env="KEY"), {"KEY": "k"})


def test_a_signed_request_is_told_why_it_cannot_pass(gate, upstream):
    reply = gate.post(GOOD, path="/u/plain/v1/chat/completions", headers=CALLERS)
    assert (reply.status_code, "aws_sign = true" in reply.text, upstream.calls) == (400, True, [])
    gate.post(GOOD, path="/u/plain/v1/chat/completions", headers={"authorization": "Bearer callers"})
    assert upstream.calls[0].values("authorization") == ["Bearer callers"]


def test_a_held_key_replaces_a_signature_and_a_key_in_the_query(gate, upstream):
    gate.post(GOOD, path="/u/keyed/v1/chat/completions", headers=CALLERS)
    gate.post(GOOD, path="/u/keyed/v1/chat/completions?key=token&alt=sse")
    assert [call.values("authorization") for call in upstream.calls] == [["Bearer own-key"]] * 2
    assert (upstream.calls[0].values("x-amz-security-token"), upstream.calls[1].target) == (
        [],
        "/v1/chat/completions?alt=sse",
    )


@pytest.mark.parametrize(
    ("host", "scope"),
    [
        ("bedrock-runtime-fips.us-gov-west-1.amazonaws.com", b"/us-gov-west-1/bedrock/"),
        ("vpce-0a1b.bedrock-runtime.eu-north-1.vpce.amazonaws.com", b"/eu-north-1/bedrock/"),
        ("bedrock-mantle.us-east-1.api.aws", b"/us-east-1/bedrock-mantle/"),
    ],
)
async def test_the_host_names_the_region_and_the_service(monkeypatch, host, scope):
    for name, value in {**OWN, "AWS_REGION": "ap-south-1"}.items():
        monkeypatch.setenv(name, value)
    assert scope in dict(await Signer(host).signed("GET", f"https://{host}/", [], b""))[b"authorization"]


def test_what_signing_lacks_is_said_at_start_up(monkeypatch):
    with pytest.raises(SettingsError, match="set AWS_REGION"):
        Signer("127.0.0.1")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    with pytest.raises(SettingsError, match="found no AWS credentials"):
        Signer("127.0.0.1")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(SettingsError, match="absent"):
        Signer("127.0.0.1")
