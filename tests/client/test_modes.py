"""The guard in `observe` and `repair`, with the real SDKs against the strict provider."""

import copy
import datetime
import json
import logging
import types
import uuid

import pytest
from anthropic.types.parsed_message import ParsedTextBlock

import turngate
from tests.support.bodies import APIS, key, request
from tests.support.loops import client_for, resource

UNANSWERED = "u:SECRET-QUESTION c:a u"


@pytest.mark.parametrize("api", APIS)
def test_observe_sends_a_broken_request_as_it_is_and_says_so(upstream, caplog, api):
    body = request(api, UNANSWERED)
    with turngate.guard(client_for(api, upstream.url), mode="observe") as client:
        resource(client, api).with_raw_response.create(**body, extra_body={"model": "other"})
    assert json.loads(upstream.calls[0].body) == body | {"model": "other"}
    assert "would reject" in caplog.text
    assert "reserved_field_override" in caplog.text
    assert "SECRET" not in caplog.text


def test_a_history_mode_holds_in_observe(upstream):
    with turngate.guard(client_for("chat", upstream.url), mode="observe", history="public") as client:
        for body in (request("chat", "u c:a r:a"), request(extra_body={"messages": []})):
            with pytest.raises(turngate.RequestRejected):
                client.chat.completions.create(**body)
    assert upstream.connections == 0


@pytest.mark.parametrize("mode", ["repair", "rescue"])
@pytest.mark.parametrize("api", APIS)
async def test_a_broken_history_is_mended_in_a_copy(strict_provider, caplog, api, mode):
    body = request(api, UNANSWERED)
    before = copy.deepcopy(body)
    with turngate.guard(client_for(api, strict_provider.url), mode=mode) as client:
        resource(client, api).create(**body, extra_body={"vendor": {"a": 1}})
    async with turngate.guard(client_for(api, strict_provider.url, sync=False), mode=mode) as client:
        assert [event async for event in await resource(client, api).create(**body, stream=True)]
    assert body == before
    mended = turngate.repair(before, api)
    assert [one.body[key(api)] for one in strict_provider.requests] == [mended.body[key(api)]] * 2
    assert strict_provider.requests[0].body["vendor"] == {"a": 1}
    assert [(one.name, one.levelno) for one in caplog.records] == [("turngate.guard", logging.WARNING)] * 2
    assert str(mended.edits[0]) in caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize("mode", ["repair", "rescue"])
def test_an_override_and_what_has_no_fix_are_still_rejected(upstream, mode):
    with turngate.guard(client_for("chat", upstream.url), mode=mode) as client:
        with pytest.raises(turngate.RequestRejected) as error:
            client.chat.completions.create(**request("chat", UNANSWERED), extra_body={"model": "other"})
        assert error.value.report.findings[0].rule == "reserved_field_override"
        with pytest.raises(turngate.RequestRejected):
            client.chat.completions.create(model="m", messages="Hi")
    assert upstream.connections == 0


def test_an_edited_body_holds_what_the_sdk_would_have_sent(upstream, tmp_path):
    (tmp_path / "notes.pdf").write_bytes(b"%PDF-1.4")

    def send(client, file):
        sources = [{"type": "base64", "media_type": "application/pdf", "data": one} for one in (file, file_path)]
        parts = ({"type": "document", "source": types.MappingProxyType(source)} for source in sources)
        said = ParsedTextBlock[dict](type="text", text="{}", parsed_output={})
        start = [{"role": "user", "content": parts}, {"role": "assistant", "content": [said]}]
        messages = start + request("messages", UNANSWERED)["messages"]
        vendor = {"vendor": {"on": datetime.date(2026, 1, 2), "ratio": 0.1, "big": 10**30}}
        client.messages.with_raw_response.create(model="m", max_tokens=9, messages=iter(messages), extra_body=vendor)
        return json.loads(upstream.calls[-1].body)

    file_path = tmp_path / "notes.pdf"
    with client_for("messages", upstream.url) as client, file_path.open("rb") as one, file_path.open("rb") as other:
        direct, edited = send(client, one), send(turngate.guard(client, mode="repair"), other)
        assert edited == turngate.repair(direct, "messages").body != direct
        with pytest.raises(TypeError, match="UUID is not JSON serializable"):
            broken = request("messages", UNANSWERED, metadata={"user_id": uuid.UUID(int=1)})
            turngate.guard(client, mode="repair").messages.create(**broken)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"mode": "rescu"}, "rescue"),
        ({"mode": "rescue", "trim": True}, "trim"),
        ({"trim": "always"}, 'only with mode="rescue"'),
    ],
)
def test_a_bad_option_fails_at_once(upstream, options, said):
    with client_for("chat", upstream.url) as client, pytest.raises(ValueError, match=said):
        turngate.guard(client, **options)
