"""Makes an image smaller, with Pillow, which the extra `images` installs. Without it, no image is shrunk."""

import base64
import hashlib
import io
from contextvars import ContextVar
from importlib.util import find_spec

from turngate.model.edits.draft import replaced
from turngate.model.findings import Json
from turngate.model.request.images import from_base64
from turngate.model.request.view import Image

USUAL_SIDE = 1568  # In pixels. Anthropic scales a larger image down to this itself, and other providers to about this.
_LEAST_SIDE = 200  # Little can be read in a smaller one.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")  # Pillow's other decoders never see a caller's bytes.
_QUALITY = 80
_MAX_CACHED_BYTES = 32 * 1024 * 1024

# Every later turn brings the same images again, and decoding one takes far longer than hashing it.
_cache: dict[tuple[bytes, int, int], str | None] = {}

may_decode = ContextVar("may_decode", default=True)


class DecodingNeeded(Exception):
    """An image has to be decoded, which may take seconds, while `may_decode` is false, as it is on an event loop."""


def can_shrink() -> bool:
    return find_spec("PIL") is not None


def shrunk(part: Json, image: Image, most_bytes: int, most_side: int = USUAL_SIDE) -> Json | None:
    """Return the part with a JPEG as its image, or None if the image cannot be made smaller.

    The JPEG has at most `most_bytes` of base64, unless it would then be too small to read.
    """
    if image.start < 0 or not can_shrink():
        return None
    if not may_decode.get():
        raise DecodingNeeded
    written = image.text[image.start :].encode(errors="replace")
    key = hashlib.sha256(written).digest(), most_bytes, most_side
    if (data := _cache.get(key, "")) == "":
        if sum(200 + len(one or "") for one in list(_cache.values())) > _MAX_CACHED_BYTES:
            _cache.clear()
        data = _cache[key] = _as_jpeg(written, most_bytes, most_side)
    return None if data is None else with_image(part, image, data, "jpeg")


def with_image(part: Json, image: Image, data: str, kind: str) -> Json:
    """Return the part with this base64 in place of its image. `kind` is the new image's format, such as "png"."""
    if image.type_path is None:
        return replaced(part, image.path, f"data:image/{kind};base64,{data}")
    return replaced(replaced(part, image.path, data), image.type_path, kind if image.bare_type else f"image/{kind}")


def _as_jpeg(written: bytes, most_bytes: int, side: int) -> str | None:
    from PIL import Image as pillow
    from PIL import ImageOps

    try:
        with pillow.open(io.BytesIO(from_base64(written)), formats=_FORMATS) as opened:
            # Up to twice its limit, Pillow only warns.
            if pillow.MAX_IMAGE_PIXELS and opened.width * opened.height > pillow.MAX_IMAGE_PIXELS:
                return None
            # Pillow would clip 16-bit grey to white, where it has to be scaled.
            is_deep = opened.mode.startswith("I")
            plain = opened.convert("I").point(lambda grey: grey / 256).convert("L") if is_deep else opened
            plain.thumbnail((side, side))
            upright = ImageOps.exif_transpose(plain).convert("RGBA")
    except Exception:  # noqa: BLE001 - Pillow's decoders raise errors of many kinds for a damaged file.
        return None
    picture = pillow.alpha_composite(pillow.new("RGBA", upright.size, "white"), upright).convert("RGB")
    while True:
        picture.save(out := io.BytesIO(), "JPEG", quality=_QUALITY)
        if len(data := base64.b64encode(out.getvalue())) <= most_bytes:
            return data.decode()
        if (side := max(picture.size) * 2 // 3) < _LEAST_SIDE:
            return data.decode() if 2 * len(data) < len(written) else None
        picture.thumbnail((side, side))
