"""Helps the rules that are about who speaks in a transcript."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object
from turngate.model.request.view import View

INSTRUCTING = ("system", "developer")


def turns(view: View) -> Iterator[tuple[str, list[int]]]:
    """Yields the role and the indexes of each run of entries with one role. Providers read such a run as one turn."""
    for role, indexes in groupby(range(len(view.items)), lambda index: view.api.role(view.items[index])):
        yield role, list(indexes)


def roles_among(view: View, roles: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Yields the place and the value of each `role` field that is one of `roles`."""
    if any(role in view.column("role") for role in roles):  # This search is much faster than the loop.
        for index, role in enumerate(view.column("role")):
            if role in roles:
                yield (view.key, index, "role"), role


def is_prefill(view: View, index: object) -> bool:
    """Tells whether the entry at `index` is the assistant's, and ends the request."""
    return index == len(view.items) - 1 and view.api.role(view.items[-1]) == "assistant"


def system_blocks(view: View) -> list[tuple[Path, Json]]:
    """Returns the blocks of the top-level field `system`, each with its place."""
    return [(("system", at), as_object(block)) for at, block in enumerate(as_list(view.body.get("system")))]


def silent_entries(view: View) -> list[int]:
    """Returns the indexes of the entries that have no content, and no calls or anything else in its place."""
    contents, says_something = view.column(view.api.content_key), view.api.says_something
    if all(contents):
        return []
    return [index for index, content in enumerate(contents) if not (content or says_something(view.items[index]))]
