"""Holds provider rules on the cache markers of a Messages request."""

from collections.abc import Iterator

from turngate.apis.messages.examples import claude
from turngate.model.edits.draft import Draft
from turngate.model.edits.fixes import removes, writes
from turngate.model.examples import ASK, say, text
from turngate.model.findings import Fault, Json, Path
from turngate.model.json.decoding import as_object, value_at
from turngate.model.request.roles import system_blocks
from turngate.model.request.view import View
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import count

_CACHE = {"type": "ephemeral"}
_CACHE_1H = {"type": "ephemeral", "ttl": "1h"}


def _cache_markers(view: View) -> list[tuple[Path, object]]:
    """Returns each marker's place and lifetime, in the provider's order.

    Keys inside schemas and tool inputs are no markers.
    """
    holders: list[tuple[Path, Json]] = [(tool.path, tool.spec) for tool in view.tools]
    holders += system_blocks(view)
    if "cache_control" in view.inner_keys:
        holders += [(path, block) for path, block in view.all_parts() if len(path) == 4]
    return [((*path, "cache_control"), _ttl(held)) for path, held in holders if held.get("cache_control") is not None]


def _ttl(holder: Json) -> object:
    return as_object(holder["cache_control"]).get("ttl") or "5m"


@rule(
    Topic.CONTENT,
    explanation="There are over 4 cache markers on tools, system text and message blocks. "
    "A top-level `cache_control` counts, unless the last block has the same one.",
    remedy="Remove the markers of earlier turns as you add new ones.",
    bad=claude(say("user", [text("Hi", cache_control=_CACHE)] * 5)),
    good=claude(say("user", [text("Hi", cache_control=_CACHE)])),
    evidence="https://platform.claude.com/docs/en/build-with-claude/prompt-caching",
)
def cache_control_count(view: View, context: Context, *, limit: int) -> Iterator[Fault]:
    paths = [path for path, _ in _cache_markers(view)]
    if view.body.get("cache_control") is not None and view.items:
        last = view.api.last_part(view.items[-1])
        if last.get("cache_control") is None or _ttl(last) != _ttl(view.body):
            paths.append(("cache_control",))
    if len(paths) > limit:
        yield Fault(
            paths[limit],
            f"there are {len(paths)} cache markers, and the limit is {limit}.",
            subject="count",
            detail=(paths, len(paths) - limit),
        )


@cache_control_count.fix("Removes the earliest markers.")
def _remove_earliest(draft: Draft, fault: Fault) -> str | None:
    paths, excess = fault.detail
    earliest = paths[:excess]
    for path in earliest:
        draft.remove(path)
    return f"removed {count(len(earliest), 'earlier cache marker')}."


@rule(
    Topic.CONTENT,
    explanation="A one-hour cache marker comes after a five-minute one, in the order tools, system, messages. A marker "
    "without `ttl` lasts five minutes.",
    remedy="Give the earlier markers a ttl of 1h too, or this one 5m.",
    bad=claude(say("user", [text("Hi", cache_control=_CACHE), text("there", cache_control=_CACHE_1H)])),
    good=claude(say("user", [text("Hi", cache_control=_CACHE_1H), text("there", cache_control=_CACHE)])),
    evidence="Quoted error: https://github.com/headroomlabs-ai/headroom/issues/2939",
    fixes=[writes("a lifetime of five minutes")],
)
def cache_control_ttl_order(view: View, context: Context) -> Iterator[Fault]:
    short = False
    for path, ttl in _cache_markers(view):
        if ttl == "1h" and short:
            yield Fault((*path, "ttl"), "a 1h cache marker comes after a 5m one.", subject="order", detail="5m")
        short = short or ttl == "5m"


@rule(
    Topic.CONTENT,
    explanation="A thinking block has a cache marker, which it cannot carry.",
    remedy="Put the marker on another block.",
    bad=claude(
        ASK,
        say("assistant", [{"type": "redacted_thinking", "data": "c2VhbGVk", "cache_control": _CACHE}, text("Yes.")]),
        ASK,
    ),
    good=claude(say("user", [text("Hi", cache_control=_CACHE)])),
    evidence="https://platform.claude.com/docs/en/build-with-claude/prompt-caching",
    fixes=[removes("the marker")],
)
def cache_control_misplaced(view: View, context: Context) -> Iterator[Fault]:
    if "cache_control" in view.inner_keys:
        for path in view.api.reasoning(view):
            if value_at(view.body, (*path, "cache_control")) is not None:
                yield Fault((*path, "cache_control"), "a thinking block cannot carry a cache marker.")
