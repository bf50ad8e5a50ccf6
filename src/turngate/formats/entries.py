"""Defines what reading a file gives: requests, entries for other routes, and entries that could not be read."""

import codecs
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turngate.apis import detect, transcript_key
from turngate.engine.check import Checked, Checker
from turngate.formats import forms
from turngate.formats.frameworks.writing.dump import Dump
from turngate.formats.reader import Conversation
from turngate.model.findings import Api, Json, Level
from turngate.model.json.decoding import Document, as_list, as_object
from turngate.model.request.route import NO_FACTS, Facts
from turngate.model.rule import Topic
from turngate.model.text import inert

REQUEST = "a request body"
MESSAGES = "a list of messages"
_ASK_FOR_REASONING = ("reasoning_content_missing", "thought_signature_missing")
_ASK_FOR_OPTIONS = ("max_tokens_missing",)  # A tracer may keep the options apart from the input, or not at all.


class NotRead(Exception):
    """A whole file cannot be read. The message is written to follow the file's name."""


class NoConversation(NotRead):
    """The file cannot be read, and does not seem to hold a conversation at all."""


class Address(NamedTuple):
    host: str
    port: int | None = None
    path: str = ""


@dataclass(frozen=True, slots=True)
class Saved:
    """Holds one request found in a file, with all that the file says about it."""

    line: int
    document: Document | str  # A string says why it cannot be read.
    api: Api | None
    label: str | None = None  # This tells the request from the others in its line or file.
    facts: Facts = NO_FACTS
    address: Address | None = None  # The request was sent to this address, which selects its profile.
    data: bytes | None = None  # These are its bytes in the file, if it is a value of its own there.
    rewrap: Callable[[Json], object] = lambda body: body  # This puts an edited body back into its original form.
    dump: Dump | None = None  # The body was rebuilt from this framework's dump, which can take its edits.
    wrapped: bool = False  # A batch line, a HAR entry or a URL says that this is a request, whatever it holds.
    api_from_items: bool = False  # `api` is only what the messages suggest.
    form: str = REQUEST
    converted: bool = False  # An edited body cannot be put back into its original form.
    conversation: Conversation | None = None  # The body was rebuilt from this.
    reply: bytes | None = None  # This is the provider's reply, if the file has it.
    notes: tuple[str, ...] = ()  # These say what was assumed in reading it.

    @property
    def api_is_guessed(self) -> bool:
        return self.api is None or self.api_from_items

    @property
    def is_subagent(self) -> bool:
        return self.conversation is not None and self.conversation.is_subagent

    @property
    def has_transcript(self) -> bool:
        if isinstance(self.document, str):
            return b'"role"' in (self.data or b"")
        body = as_object(self.document.value)
        transcript = body.get(transcript_key(self.api or detect(body)))
        return bool(transcript if "model" in body else as_list(transcript))

    def is_in_lines(self, lines: Sequence[bytes]) -> bool:
        """Tells whether each record of its conversation is one whole line, and not indented or inside a list."""
        places = self.conversation.places.values() if self.conversation else ()
        texts = (lines[line - 1].removeprefix(codecs.BOM_UTF8).strip() for line in {place.line for place in places})
        return self.data is None and all(text.startswith(b"{") and text.endswith(b"}") for text in texts)

    def mixture(self) -> str | None:
        """Returns why this cannot be edited or stored, if it mixes two APIs' tool protocols and none was named."""
        if isinstance(self.document, str) or not self.api_is_guessed:
            return None
        body = as_object(self.document.value)
        api = self.api or detect(body)
        unread = forms.titles(*forms.unread_protocols(body, api))
        if not unread:
            return None
        choice = "" if self.conversation else ". --api chooses one"
        return f"reads as {forms.titles(api)}, but holds calls or results in {unread} form{choice}"

    def for_model(self, model: str | None) -> "Saved":
        return replace(self, facts=self.facts._replace(model=model)) if model else self

    def checker(self, checker: Checker, *, on_resume: bool = True) -> Checker:
        """Returns `checker` without the rules that do not apply to this conversation, unless the user has set them.

        `on_resume` also leaves out those whose faults the agent fixes by itself.
        """
        silent = set(_ASK_FOR_OPTIONS if self.converted else ())
        if conversation := self.conversation:
            silent.update(conversation.mended if on_resume else ())
            if conversation.adapted:
                silent.update(
                    rule.id for rule in checker.rule_set.values() if not rule.is_contract and rule.topic != Topic.PLUGIN
                )
            if not conversation.has_reasoning:
                silent.update(_ASK_FOR_REASONING)
        return _without_rules(checker, frozenset(silent)) if silent else checker

    def check(self, checker: Checker) -> Checked:
        if isinstance(self.document, str):
            return checker.unreadable(self.document, self.api)
        return checker.check_document(self.document, self.api, self.facts)

    def place(self, source: str) -> str:
        return _place(source, self.line, self.label)


def _place(source: str, line: int, label: str | None) -> str:
    return f"{source}:{line}" + (f" ({inert(label)})" if label else "")


class Foreign(NamedTuple):
    """Describes an entry in a form that we do not read."""

    form: str
    line: int
    label: str | None
    data: bytes | None
    paths: tuple[str, ...] = ()  # Something at these paths looks like a transcript.

    def complaint(self, source: str) -> str:
        return f"{_place(source, self.line, self.label)} {forms.not_read(self.form, self.paths)}"


class Skipped(NamedTuple):
    """Describes an entry for some other API, such as an embeddings line of a batch, or a span without messages."""

    data: bytes | None = None


Entry = Saved | Skipped | Foreign


def only_conversation(entries: Iterable[Entry], source: str) -> tuple[Saved, Document]:
    """Returns the only request apart from subagents' ones, if it can be stored. Otherwise it raises NotRead."""
    found = []
    for entry in entries:
        if isinstance(entry, Foreign):
            raise NotRead(entry.complaint(source))
        if isinstance(entry, Skipped):
            continue
        if mixture := entry.mixture():
            raise NotRead(f"{entry.place(source)} {mixture}")
        if isinstance(entry.document, str):
            raise NotRead(f"{entry.place(source)}: {entry.document}")
        if entry.document.repeated_keys:
            raise NotRead(f"{entry.place(source)}: a key occurs twice in one object.")
        found.append((entry, entry.document))
    found = [one for one in found if not one[0].is_subagent] or found
    if len(found) != 1:
        raise NotRead(f"{source} must hold one conversation, and holds {len(found)}")
    return found[0]


@functools.lru_cache(maxsize=16)
def _without_rules(checker: Checker, silent: frozenset[str]) -> Checker:
    """A checker's plans cost more than a check, so all the entries of an export share one."""
    levels: dict[str, Level] = {**dict.fromkeys(silent, "off"), **checker.overrides}
    return checker.replace(rules=levels)
