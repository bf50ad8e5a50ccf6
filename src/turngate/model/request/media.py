"""Finds images, files and sounds, which are the parts of a request that have no text to keep."""

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.view import View

_KEYS = ("source", "image_url", "file", "file_data", "file_id", "file_url", "input_audio", "video_url", "data")


def holds_media(part: Json) -> bool:
    """Tells whether a part is media, on the APIs whose parts have a `type`."""
    holds_text = as_object(part.get("source")).get("type") in ("text", "content") or "content" in part or "text" in part
    return not (holds_text or part.keys().isdisjoint(_KEYS) or as_text(part.get("type")).endswith("thinking"))


def is_media(view: View, part: Json) -> bool:
    return view.api.is_media(part) or holds_media(part)


def media_parts(view: View) -> list[tuple[Path, Json]]:
    """Return them with their places, the oldest first. Those inside results are among them."""
    found = [(path, part) for path, part in view.all_parts() if is_media(view, part)]
    return sorted(found, key=lambda entry: int(entry[0][1]))
