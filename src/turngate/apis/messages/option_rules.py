"""Provider rules on the thinking option and the cache markers of a Messages request."""

from collections.abc import Iterator, Sequence

from turngate.apis.messages.content_rules import blocks
from turngate.apis.messages.examples import claude
from turngate.model.decoding import as_list, as_object, as_text
from turngate.model.examples import say, text
from turngate.model.findings import Fault, Json, Path
from turngate.model.rule import Context, Topic, rule
from turngate.model.text import quote
from turngate.model.view import View

_CACHE = {"type": "ephemeral"}


_CACHE_1H = {"type": "ephemeral", "ttl": "1h"}


@rule(
    Topic.CONTENT,
    explanation="`budget_tokens` is under 1024, or not under `max_tokens`. Interleaved "
    "thinking lifts the upper bound, so that is not checked with tools or the beta header.",
    remedy="Choose a budget of at least 1024 that is below max_tokens.",
    bad=claude(thinking={"type": "enabled", "budget_tokens": 16000}),
    good=claude(thinking={"type": "enabled", "budget_tokens": 2000}),
    evidence="Quoted error: https://github.com/sigoden/aichat/issues/1304",
)
def thinking_budget_range(view: View, context: Context, *, least: int) -> Iterator[Fault]:
    thinking, limit = as_object(view.body.get("thinking")), view.body.get("max_tokens")
    budget, path = thinking.get("budget_tokens"), ("thinking", "budget_tokens")
    if type(budget) is not int or thinking.get("type") != "enabled":
        return
    if budget < least:
        yield Fault(path, "the thinking budget is too small.")
    elif type(limit) is int and 0 < limit <= budget:
        interleaved = view.tools or view.hidden_tools or view.inline_tools or "interleaved" in context.facts.beta
        if not interleaved:
            yield Fault(path, "the thinking budget is not below max_tokens.")


@rule(
    Topic.CONTENT,
    explanation="The model lacks this type of thinking: `enabled` from Claude 4.7 on, `adaptive` up to 4.5, `disabled` "
    "on Fable, Mythos and Sonnet 5.5.",
    remedy="Use another thinking type, or leave the field out.",
    bad=claude(model="claude-haiku-4-5", thinking={"type": "adaptive"}),
    good=claude(model="claude-opus-4-8", thinking={"type": "adaptive"}),
    evidence="https://platform.claude.com/docs/en/build-with-claude/thinking-troubleshooting",
)
def thinking_type_unsupported_model(view: View, context: Context, *, refused: Sequence[str] = ()) -> Iterator[Fault]:
    kind = as_text(as_object(view.body.get("thinking")).get("type"))
    if kind in refused:
        yield Fault(("thinking", "type"), f"{quote(view.model)} refuses thinking of type {quote(kind)}.")


def _cache_markers(view: View) -> list[tuple[Path, object]]:
    """Each marker's place and lifetime, in the provider's order. Keys inside schemas and tool inputs are no markers."""
    holders: list[tuple[Path, Json]] = [(tool.path, tool.spec) for tool in view.tools]
    holders += [(("system", at), as_object(block)) for at, block in enumerate(as_list(view.body.get("system")))]
    if "cache_control" in view.inner_keys:
        holders += [(("messages", index, "content", slot), block) for index, slot, block in blocks(view)]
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
        yield Fault(paths[limit], f"there are {len(paths)} cache markers, and the most is {limit}.", subject="count")


@rule(
    Topic.CONTENT,
    explanation="A one-hour cache marker comes after a five-minute one, in the order tools, system, messages. A marker "
    "without `ttl` lasts five minutes.",
    remedy="Give the earlier markers a ttl of 1h too, or this one 5m.",
    bad=claude(say("user", [text("Hi", cache_control=_CACHE), text("there", cache_control=_CACHE_1H)])),
    good=claude(say("user", [text("Hi", cache_control=_CACHE_1H), text("there", cache_control=_CACHE)])),
    evidence="Quoted error: https://github.com/headroomlabs-ai/headroom/issues/2939",
)
def cache_control_ttl_order(view: View, context: Context) -> Iterator[Fault]:
    short = False
    for path, ttl in _cache_markers(view):
        if ttl == "1h" and short:
            yield Fault((*path, "ttl"), "a 1h cache marker comes after a 5m one.", subject="order")
        short = short or ttl == "5m"
