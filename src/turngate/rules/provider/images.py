"""Holds provider rules on images. Their checks read an image's first bytes, and never decode it whole."""

import math
import re
from collections.abc import Iterator, Sequence

from turngate.apis.messages.examples import claude
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import REPLACES_THE_PART
from turngate.model.edits.shrinking import shrunk
from turngate.model.examples import say
from turngate.model.findings import Fault
from turngate.model.provider_error import ProviderError
from turngate.model.request import images
from turngate.model.request.view import View
from turngate.model.rule import Context, Count, Example, Topic, rule
from turngate.model.text import quote

_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_WIDE_PNG = "iVBORw0KGgoAAAANSUhEUgAAIygAAAABCAYAAAA="
_COMMON = ("image/png", "image/jpeg", "image/gif", "image/webp")


def _showing(data: str, media_type: str = "image/png") -> Example:
    return claude(
        say("user", [{"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}])
    )


@rule(
    Topic.CONTENT,
    needs="structured content",
    on_any_api=True,
    explanation="An image's data does not match its declared media type: most often a JPEG is declared as a PNG.",
    remedy="Declare the media type that the data really has.",
    bad=_showing(_PNG, "image/jpeg"),
    good=_showing(_PNG),
    evidence="Quoted errors from Anthropic in public reports.",
)
def image_type_mismatch(view: View, context: Context) -> Iterator[Fault]:
    for path, image in view.images():
        if image.start >= 0 and (kind := images.true_type(image)) in _COMMON and kind != image.media_type:
            problem = f"the image is declared as {quote(image.media_type)}, and its bytes are {kind}."
            yield Fault(path, problem, detail=(image, kind))


@image_type_mismatch.fix("Declares the type that the bytes have.")
def _declare_true_type(draft: Draft, fault: Fault) -> str | None:
    image, kind = fault.detail
    if image.type_path:
        draft.set((*fault.path, *image.type_path), kind.removeprefix("image/") if image.bare_type else kind)
    else:
        draft.set((*fault.path, *image.path), f"data:{kind};base64,{image.text[image.start :]}")
    return f"declared the image as {kind}."


@rule(
    Topic.CONTENT,
    needs="structured content",
    explanation="An image is empty, is a file's name in place of a URL, or has bytes that are no PNG, JPEG, GIF or "
    "WebP: an error page or a PDF, for instance.",
    remedy="Send a real image in one of those formats, or remove the part.",
    bad=_showing("PGh0bWw+PC9odG1sPg=="),
    good=_showing(_PNG),
    evidence="Quoted errors from Anthropic and OpenAI in public reports.",
    fixes=[REPLACES_THE_PART],
)
def image_unreadable(view: View, context: Context, *, also_takes: Sequence[str] = ()) -> Iterator[Fault]:
    for path, image in view.images():
        if image.start < 0 and not re.match(r"(?i:https?|gs|s3|file|ms|oss)://|[A-Za-z0-9+/]{64}", image.text):
            yield Fault(path, "this image has neither a URL nor base64 data.")
        elif image.start >= 0 and images.true_type(image) not in (*_COMMON, *also_takes):
            yield Fault(path, "the bytes of this image are empty, or of no type that the provider reads.")


@rule(
    Topic.CONTENT,
    needs="structured content",
    on_any_api=True,
    explanation="An image is over Anthropic's 5 MB of base64 or 8,000 pixels a side, or over 2,000 pixels in a "
    "request with more than 20 images.",
    remedy="Shrink the image before you add it.",
    bad=_showing(_WIDE_PNG),
    good=_showing(_PNG),
    evidence="https://platform.claude.com/docs/en/build-with-claude/vision",
    fixes=[REPLACES_THE_PART],
)
def image_too_large(
    view: View, context: Context, *, most_bytes: int, most_side: int, crowd: int, crowded_side: int
) -> Iterator[Fault]:
    found = view.images()
    side = crowded_side if len(found) > crowd else most_side
    for path, image in found:
        if image.start >= 0 and len(image.text) - image.start > most_bytes:
            yield Fault(
                path, f"this image is over {most_bytes:,} bytes long.", detail=(image, most_bytes, crowded_side)
            )
        elif image.start >= 0 and images.longest_side(image) > side:
            yield Fault(
                path, f"this image is over {side:,} pixels on one side.", detail=(image, most_bytes, crowded_side)
            )


@image_too_large.fix("Shrinks the image, if the extra `images` is installed.", lossy=True, order=9)
def _shrink(draft: Draft, fault: Fault) -> str | None:
    """It is made small enough for a request with many images, so that a later turn need not change it again."""
    if (smaller := shrunk(draft.at(fault.path), *fault.detail)) is None:
        return None
    draft.set(fault.path, smaller)
    return "shrank this image."


def _named_or_all(view: View, error: ProviderError, faults: Sequence[Fault]) -> Sequence[Fault]:
    """Picks the image that the error points at. If it points at none, any image may be to blame."""
    places = [place for place in error.places if len(place) > 3]
    return [
        fault for fault in faults if any(fault.path[: len(one)] == one[: len(fault.path)] for one in places)
    ] or faults


@rule(
    Topic.REFUSAL,
    blames=_named_or_all,
    explanation="The provider could not use an image that passed turngate's checks. It may be corrupt, too large or "
    "no longer at its URL, or the model may not accept images.",
    remedy="Remove the image from the history.",
    bad=_showing(_PNG),
    good=claude(),
    evidence="Public reports, and workarounds in other projects.",
    fixes=[REPLACES_THE_PART],
)
def image_refused(view: View, context: Context) -> Iterator[Fault]:
    for path, _ in view.images():
        yield Fault(path, "the provider could not use this image.")


@rule(
    Topic.REFUSAL,
    counts=Count(("images", "image(s)", "too much media"), lambda view: len(view.images()), may_halve=True),
    explanation="The request has more images than the provider takes.",
    remedy="Take old images out of the history.",
    bad=_showing(_PNG),
    good=claude(),
    evidence="Quoted errors from several providers in public reports.",
    fixes=[REPLACES_THE_PART._replace(description="Puts short notes in place of the oldest images.")],
)
def too_many_images(view: View, context: Context, *, limit: int = 0) -> Iterator[Fault]:
    """Images are dropped a quarter of the limit at a time, so that the start of the prompt seldom changes."""
    places, batch = sorted((path for path, _ in view.images()), key=lambda path: path[1]), max(limit // 4, 1)
    for path in places[: math.ceil(max(len(places) - limit, 0) / batch) * batch]:
        yield Fault(path, f"there are {len(places)} images, and this provider takes fewer.")
