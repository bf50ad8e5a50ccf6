"""This module takes the caller's own names and text out of an error, so that they are not read as the provider's."""

import functools
import re
from collections.abc import Iterator

from turngate.model.request.view import View

_MAX_QUOTATIONS = 16  # Each one costs a search of the whole request.
_QUOTED = re.compile(r"""(?<!\w)(['"`])((?:(?!\1).){1,2000}+)\1""")
_WORD = re.compile(r"[\w$-]+", re.ASCII)
# What follows these words is a name that the caller chose, even if the API has a field of that name.
_NAME_FOLLOWS = re.compile(r"""(?:\b(?:function|tool) ['"`]|\bproperties(?:[.\[/]['"]?|', '))\Z""", re.IGNORECASE)
_NAME_MAY_FOLLOW = re.compile(r"\b(?:function|tool|name|found):? \Z", re.IGNORECASE)
_MESSAGE_FOLLOWS = re.compile(r"(?:request|message|error)\W{1,4}\Z", re.IGNORECASE)


def without_callers_words(text: str, view: View | None, vocabulary: frozenset[str]) -> tuple[str, frozenset[str]]:
    """Return the provider's own words, and the names of the caller's tools that stood among them.

    A caller may name a property `content` or `max_tokens`. So a word that providers use too, which `vocabulary`
    lists, goes only where the sentence shows that it is a name.
    """
    tools = {tool.name for tool in (*view.tools, *view.inline_tools)} - {""} if view else set()
    names = {*tools, *_other_names(view)} - {""} if view else set()
    named: set[str] = set()
    searches = iter(range(_MAX_QUOTATIONS))

    @functools.cache
    def callers_text() -> str:
        return "\n".join(value for value in _values(view.body if view else None) if type(value) is str)

    def is_shared(name: str) -> bool:
        return name.lower() in vocabulary or (view is not None and (name in view.body or name in view.item_keys))

    def comes_after(words: re.Pattern[str], found: re.Match[str]) -> bool:
        return words.search(found.string, max(found.start() - 20, 0), found.start()) is not None

    def quotation(found: re.Match[str]) -> str:
        inside = found[2]
        if inside in names and not is_shared(inside):
            named.add(inside)
            return "''"
        is_prose = " " in inside and len(inside) > 8 and not comes_after(_MESSAGE_FOLLOWS, found)
        is_callers = is_prose and next(searches, None) is not None and inside.removesuffix("...") in callers_text()
        return "''" if is_callers else found[0]

    def word(found: re.Match[str]) -> str:
        name = found[0]
        is_ordinary = name.isalpha() and name[1:].islower() and not comes_after(_NAME_MAY_FOLLOW, found)
        if comes_after(_NAME_FOLLOWS, found) or (name in names and not is_ordinary and not is_shared(name)):
            named.add(name)
            return ""
        return name

    text = _QUOTED.sub(quotation, text)
    for name in sorted(names, key=lambda name: (-len(name), name)):
        if len(name) > 3 and " " not in name and not _WORD.fullmatch(name) and name in text:  # Such as a model's.
            named.add(name)
            text = text.replace(name, "")
    return _WORD.sub(word, text), frozenset(named & tools)


def _other_names(view: View) -> Iterator[str]:
    yield view.model
    for step in view.steps:
        yield from (step.id, step.name)
    for value in _values([tool.spec for tool in (*view.tools, *view.inline_tools)]):
        if type(value) is dict and type(properties := value.get("properties")) is dict:
            yield from properties


def _values(root: object) -> Iterator[object]:
    waiting = [root]
    while waiting:
        yield (value := waiting.pop())
        waiting += value.values() if type(value) is dict else value if type(value) is list else ()
