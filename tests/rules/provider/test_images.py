import pytest

from tests.support.shorthand import (
    PNG,
    VAGUE,
    chat,
    claude,
    note_for,
    picture,
)
from tests.support.sites import Site, assert_site
from turngate.model.examples import say, text

WIDE = "iVBORw0KGgoAAAANSUhEUgAAIygAAAABCAYAAAA="  # 9,000 pixels.
MIDDLING = "iVBORw0KGgoAAAANSUhEUgAAC7gAAAABCAYAAAA="  # 3,000 pixels.
PLACE, NOTE = "messages[0].content[0]", text(note_for("image"))
ONE, TWO, GONE = picture("https://example.com/1.png"), picture("https://example.com/2.png"), text(note_for("image_url"))


def image(data=PNG, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def shown(*parts):
    return claude(say("user", list(parts)))


def linked(*parts):
    return chat(say("user", list(parts)))


SITES = [
    Site(
        "image_type_mismatch",
        "messages",
        "anthropic",
        shown(image(media_type="image/jpeg")),
        PLACE,
        'declared as "image/jpeg", and its bytes are image/png',
        shown(image()),
        shown(image()),
    ),
    Site(
        "image_type_mismatch",
        "chat",
        "anthropic",
        linked(picture(f"data:image/gif;base64,{PNG}")),
        PLACE,
        'declared as "image/gif"',
        linked(ONE),
        linked(picture(f"data:image/png;base64,{PNG}")),
        VAGUE,
    ),
    Site(
        "image_unreadable",
        "chat",
        "openai",
        linked(picture("sky.png")),
        PLACE,
        "neither a URL nor base64 data",
        linked(picture("HTTPS://example.com/sky.png")),
        linked(GONE),
        VAGUE,
    ),
    Site(
        "image_unreadable",
        "messages",
        "anthropic",
        shown(image("PGh0bWw+")),
        PLACE,
        "of no type that the provider reads",
        shown(image()),
        shown(NOTE),
        VAGUE,
    ),
    Site(
        "image_too_large",
        "messages",
        "anthropic",
        shown(image(WIDE)),
        PLACE,
        "over 8,000 pixels",
        shown(image(MIDDLING)),
        shown(NOTE),
        VAGUE,
    ),
    Site(
        "image_too_large",
        "messages",
        "anthropic",
        shown(image(MIDDLING), *[image()] * 20),
        PLACE,
        "over 2,000 pixels",
        shown(image(MIDDLING), *[image()] * 19),
        shown(NOTE, *[image()] * 20),
        VAGUE,
    ),
    Site(
        "image_too_large",
        "messages",
        "anthropic",
        shown(image(PNG[:44].ljust(5242884, "A"))),
        PLACE,
        "over 5,242,880 bytes",
        shown(image(PNG[:44].ljust(5242880, "A"))),
    ),
    Site(
        "image_refused",
        "chat",
        "generic",
        linked(ONE, TWO),
        PLACE,
        "could not use this image",
        chat(),
        linked(GONE, GONE),
        "Could not process image",
    ),
    Site(
        "image_refused",
        "chat",
        "generic",
        linked(ONE, TWO),
        "messages[0].content[1]",
        "could not use this image",
        chat(),
        linked(ONE, GONE),
        "messages.0.content.1: Could not process image",
    ),
    Site(
        "too_many_images",
        "chat",
        "generic",
        linked(ONE, TWO),
        PLACE,
        "there are 2 images",
        chat(),
        linked(GONE, TWO),
        "Too many images",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)
