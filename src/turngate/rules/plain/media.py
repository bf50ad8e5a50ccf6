"""Holds the parts of `plain_media`."""

from collections.abc import Iterator

from turngate.model.edits.fixes import REPLACES_THE_PART, writes
from turngate.model.edits.moving_media import MOVED, MOVES_MEDIA_OUT, media_in_results
from turngate.model.findings import Fault
from turngate.model.request.media import media_parts
from turngate.model.request.view import View
from turngate.model.rule import Context, rewrite
from turngate.rules.plain.spelling import result_as_parts


@rewrite("Send a tool's image or file in a user message after the result.", MOVES_MEDIA_OUT)
def media_in_result(view: View, context: Context) -> Iterator[Fault]:
    return (Fault(path, "many servers take only text in a result.") for path, _, _ in media_in_results(view))


@rewrite(result_as_parts.remedy, writes("the result as one string"))
def left_as_parts(view: View, context: Context) -> Iterator[Fault]:
    """Finds the results whose media has been moved out. Other results stay as they are."""
    return (fault for fault in result_as_parts.check(view, context) if MOVED in fault.detail)


@rewrite("Leave it out for this model, or send fewer at a time.", REPLACES_THE_PART)
def any_media(view: View, context: Context) -> Iterator[Fault]:
    return (Fault(path, "the provider may not take this image or file.") for path, _ in media_parts(view))
