"""boto3's keyword arguments hold files as raw bytes. The library reads them, and hands them back as bytes."""

import copy
import io
import random

import pytest
from PIL import Image

import turngate
from tests.formats.test_frameworks import listed


def png(side):
    file = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side)).save(file, "PNG")
    return file.getvalue()


def with_image(turns, data):
    body = {"modelId": "m", "messages": listed("converse", turns)}
    body["messages"][-1]["content"].append({"image": {"format": "png", "source": {"bytes": data}}})
    return body


def image_in(body):
    return body["messages"][-1]["content"][-1]["image"]["source"]["bytes"]


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_the_bytes_are_checked_as_a_file(kind):
    def rules(data):
        return [one.rule for one in turngate.check(with_image("u", kind(data)), profile="bedrock").findings]

    assert (rules(png(8)), rules(b"no image")) == ([], ["image_unreadable"])


@pytest.mark.parametrize("turns", ["u", "u c:a u"])
def test_an_edited_body_is_a_copy_with_the_same_bytes(turns):
    body = with_image(turns, png(8))
    before, fixed = copy.deepcopy(body), turngate.repair(body)
    assert (fixed.report.ok, bool(fixed.edits)) == (True, turns != "u")
    assert image_in(fixed.body) == image_in(turngate.project(body)) == png(8)
    fixed.body["messages"][0].clear()
    assert body == before


def test_a_shrunk_image_is_bytes_too():
    short = turngate.trim(with_image("u", png(400)), max_bytes=300_000)
    assert short.report.ok
    assert len(image_in(short.body)) < 300_000
    Image.open(io.BytesIO(image_in(short.body))).verify()


def test_a_reply_is_checked_against_such_a_request():
    content = [{"reasoningContent": {"redactedContent": b"\xff"}}, {"text": "A cat."}]
    reply = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "end_turn"}
    assert turngate.check_reply(with_image("u", png(8)), reply).findings == []


def test_what_no_sdk_could_send_is_still_rejected():
    circular = with_image("u", png(8))
    circular["again"] = circular
    for body in ({"model": "m", "messages": [{"role": "user", "content": b"Hi"}]}, circular):
        assert [one.rule for one in turngate.check(body).findings] == ["invalid_json"]
