"""Holds the parts of `plain_history` that every API shares."""

import re
from collections.abc import Iterator

from turngate.model.edits.fixes import NOTHING_SAID, REPLACES_THE_PART, removes, writes
from turngate.model.findings import Fault, Path
from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.media import is_media
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Context, rewrite
from turngate.model.text import quote
from turngate.rules.provider.error_places import odd_parts

# These steer the provider, or are as plain as text. They are no steps of the history.
_STAYING = (
    *("json", "refusal", "compaction", "compaction_summary", "compaction_trigger", "configuration_update", "fallback"),
    *("additional_tools", "tool_addition", "tool_removal", "toolAddition", "toolRemoval", "guardContent", "cachePoint"),
    *("input_text", "output_text"),
)
_CONTROL_TOKEN = re.compile(r"<\|(\w{1,40})\|>")


@rewrite("Send such steps back only to the provider that ran them.", REPLACES_THE_PART)
def provider_step(view: View, context: Context) -> Iterator[Fault]:
    for path, part, kind in odd_parts(view):
        if kind not in _STAYING and not is_media(view, part):
            yield Fault(path, f"only some providers take a {quote(kind)} back.")


@rewrite("Leave citations out of the history.", removes("the citations", lossy=True))
def citation(view: View, context: Context) -> Iterator[Fault]:
    for path, part in view.all_parts():
        for key in ("citations", "annotations") if "text" in part else ():
            if part.get(key):
                yield Fault((*path, key), "these citations point at what a provider's own tool found.")


def _assistant_texts(view: View) -> Iterator[tuple[Path, str]]:
    key = view.api.content_key
    for index, entry in enumerate(view.items):
        if view.api.is_assistants(entry):
            yield (view.key, index, key), as_text(entry.get(key))
    for path, part in view.parts():
        if view.api.is_assistants(view.items[int(path[1])]):
            yield (*path, "text"), as_text(as_object(part).get("text"))


@rewrite(
    "Take reasoning and control tokens out of a reply before you store it.", writes("the text without them", lossy=True)
)
def leaked_markup(view: View, context: Context) -> Iterator[Fault]:
    for path, text in _assistant_texts(view):
        said = text.rpartition("</think>")[2].strip() if text.lstrip().startswith("<think>") else text
        if (said := _CONTROL_TOKEN.sub(r"(\1)", said)) != text:
            yield Fault(path, "this reply holds the model's own markup.", detail=said or NOTHING_SAID)


REWRITES = (Borrowed("reasoning_refused"), provider_step, citation, leaked_markup)
