import base64
import io
import json

import pytest
from PIL import Image

import turngate
from tests.support.long_talks import PROFILES, entries_of, filler, group, loop, media, noise, talk, user
from turngate.model.request import sizes
from turngate.rules.provider import size


def giants(body, api):
    return [(one.param, one.severity) for one in turngate.check(body, api).findings if one.rule == "giant_entry"]


@pytest.mark.parametrize("api", PROFILES)
def test_a_giant_entry_is_pointed_at(api):
    body = loop(api, 2, then=group(api, 9, filler("giant", 400_000)))
    ((place, severity),) = giants(body, api)
    assert (place.partition("[")[2], severity) == (f"{len(entries_of(api, body)) - 1}]", "warn")


@pytest.mark.parametrize("api", PROFILES)
def test_a_long_conversation_and_a_large_image_are_no_giants(api):
    assert giants(loop(api, 4, 150_000), api) == []
    assert giants(talk(api, user(api, "See.", media(api, noise(400)))), api) == []


def test_a_giant_is_found_among_many_small_entries():
    body = loop("chat", 50, then=group("chat", 99, filler("giant", 400_000)))
    assert giants(body, "chat") == [(f"messages[{len(body['messages']) - 1}]", "warn")]


def test_an_image_is_measured_without_a_copy_of_its_data(monkeypatch):
    written = []
    monkeypatch.setattr(size, "_may_exceed", lambda *_: pytest.fail("the image was marshalled"))
    monkeypatch.setattr(sizes, "encode", lambda value: written.append(json.dumps(value)) or written[-1])
    assert giants(talk("chat", user("chat", "See.", media("chat", noise(400)))), "chat") == []
    assert 0 < max(map(len, written)) < 1000


def test_an_entry_with_an_exact_number_is_measured_too():
    body = json.dumps(loop("messages", 50, then=group("messages", 99, "ok", {"n": 7, "text": filler("", 400_000)})))
    findings = turngate.repair(body.replace('"n": 7', '"n": 1e999')).report.findings
    assert "giant_entry" in {one.rule for one in findings}


def test_no_entry_of_a_small_request_is_measured(monkeypatch):
    monkeypatch.setattr(size, "_may_exceed", lambda *_: pytest.fail("an entry was measured"))
    assert turngate.check(loop("chat", 100)).findings == []


def mended(picture, form="PNG", **options):
    picture.save(out := io.BytesIO(), form, **options)
    part = media("messages", base64.b64encode(out.getvalue()).decode(), f"image/{form.lower()}")
    body = talk("messages", user("messages", "See.", part))
    repaired = turngate.repair(body, profile="anthropic", lossy=True, rules={"image_too_large": "reject"})
    return repaired.body["messages"][0]["content"][1]


def opened(part):
    assert part["source"]["media_type"] == "image/jpeg"
    return Image.open(io.BytesIO(base64.b64decode(part["source"]["data"])))


def test_a_wide_image_is_shrunk_and_what_is_transparent_turns_white():
    picture = opened(mended(Image.new("RGBA", (9000, 90))))
    assert (picture.size, picture.getpixel((5, 5))) == ((2000, 20), (255, 255, 255))


def test_a_photograph_stays_upright():
    (exif := Image.Exif())[0x0112] = 6  # The camera was held on its side.
    assert opened(mended(Image.new("RGB", (9000, 90)), "JPEG", exif=exif)).size == (20, 2000)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("most_pixels", [100_000, 500_000])
def test_an_image_over_pillows_limit_is_never_decoded(monkeypatch, most_pixels):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", most_pixels)
    assert mended(Image.new("1", (9000, 91)))["type"] == "text"


def test_a_scan_in_16_bit_grey_does_not_turn_white():
    assert opened(mended(Image.new("I;16", (9000, 90), 0x4000))).getpixel((5, 5)) == (64, 64, 64)
