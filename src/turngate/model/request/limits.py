"""Finds the options that limit how many tokens a reply may have."""

from collections.abc import Iterator

from turngate.model.api.layout import Layout
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import value_at
from turngate.model.request.view import View


def limit_places(body: Json, api: Layout) -> list[Path]:
    """Return where each of this API's output limits is, or would be."""
    return [api.place_of(body, name) for name in api.token_limits]


def output_limits(view: View) -> Iterator[tuple[Path, int]]:
    """Yield the limits that are set to a whole number, each with its place."""
    places = limit_places(view.body, view.api)
    return ((place, asked) for place in places if type(asked := value_at(view.body, place)) is int)


def highest_limit(view: View, default: int = 0) -> int:
    return max((asked for _, asked in output_limits(view)), default=default)
