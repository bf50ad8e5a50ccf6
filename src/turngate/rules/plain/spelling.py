"""Holds the parts of `plain_spelling` that every API shares."""

import re
from collections.abc import Iterator

from turngate.model.edits.fixes import NOTHING_SAID, has_stray_words, writes
from turngate.model.edits.rewrites import joined_text, substitutions
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import value_at
from turngate.model.request.view import RESULT, View
from turngate.model.rule import Borrowed, Context, rewrite

_NUL = re.compile("\0")


def _result_contents(view: View) -> Iterator[tuple[Path, object]]:
    """Yields the content of each result, on the APIs where a result may be a string."""
    for step in view.steps:
        for key in ("content", "output") if step.kind == RESULT and not step.optional else ():
            if key in step.raw:
                yield view.path(step, key), step.raw[key]


@rewrite("Send a result that is only text as one string.", writes("the result as one string"))
def result_as_parts(view: View, context: Context) -> Iterator[Fault]:
    for path, content in _result_contents(view):
        if text := joined_text(content):
            yield Fault(path, "this result is a list of text parts.", detail=text)


@rewrite("Send some text for a tool that returns nothing.", writes("a note in the empty result"))
def empty_result(view: View, context: Context) -> Iterator[Fault]:
    for path, content in _result_contents(view):
        is_empty = content in (None, []) or (type(content) is str and not content.strip())
        if is_empty and not has_stray_words(value_at(view.body, path[:-1]), str(path[-1])):
            yield Fault(path, "this result is empty.", detail=NOTHING_SAID)


@rewrite("Take NUL characters out of a tool's binary output.", writes("U+FFFD for each NUL"))
def nul_character(view: View, context: Context) -> Iterator[Fault]:
    for path, value in substitutions(_NUL, "\ufffd", view.body.get(view.key), (view.key,)):
        yield Fault(path, "this holds a NUL character.", detail=value)


REWRITES = (
    Borrowed("lone_surrogate"),
    nul_character,
    Borrowed("empty_text_block"),
    Borrowed("empty_message_content"),
    Borrowed("history_tool_name_invalid", {"limit": 64}),
    Borrowed("image_type_mismatch"),
    Borrowed("duplicate_tool_name"),
    result_as_parts,
    empty_result,
)
