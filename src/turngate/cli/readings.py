"""What another API would say of a request whose form does not settle which one it is for."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from turngate.cli.saved import Saved
from turngate.core import forms
from turngate.core.checking import Checked, Checker
from turngate.core.decoding import Document, as_list, as_object
from turngate.core.findings import Api, Json, Report
from turngate.core.readers import api_of_transcript, transcript_key
from turngate.core.rules import RULES

_OWN_FIELDS: dict[Api, tuple[str, ...]] = {
    "chat": ("functions", "max_completion_tokens", "response_format", "stream_options", "reasoning_effort"),
    "messages": ("system", "stop_sequences", "anthropic_version", "thread", "mcp_servers", "output_config"),
}


class Reading(NamedTuple):
    api: Api
    report: Report
    unread: bool  # The body holds this API's calls or results, which the first reading passed over.


def outcome(report: Report) -> str:
    return "would be rejected" if not report.ok else "has warnings" if report.findings else "passes"


def others(request: Saved, checked: Checked, checker: Checker) -> Iterator[Reading]:
    """Each reading that sees calls which `checked` did not, or that fits as well and has another verdict."""
    if isinstance(request.document, str) or type(body := request.document.value) is not dict:
        return
    unread = forms.unread_protocols(body, checked.api)
    rivals = [api for api in _fitting(body) if _speaks(checker.profile, api)] if request.api_is_guessed else []
    for api in dict.fromkeys((*unread, *rivals)):
        if api != checked.api:
            own, wanted = transcript_key(checked.api), transcript_key(api)
            moved = body if wanted in body else {wanted if key == own else key: value for key, value in body.items()}
            document = Document(moved, request.document.repeated_keys)
            other = replace(request, document=document, api=api).check(checker)
            fits = other.view is not None and not other.view.shape_faults
            if api in unread or (fits and outcome(other.report) != outcome(checked.report)):
                yield Reading(api, other.report, api in unread)


def _fitting(body: Json) -> list[Api]:
    """Chat and Messages both fit, unless just one of them has left a mark."""
    if type(body.get("messages")) is not list:
        return []
    tools, choice = list(map(as_object, as_list(body.get("tools")))), body.get("tool_choice")
    marked = {api for api, names in _OWN_FIELDS.items() if not body.keys().isdisjoint(names)}
    if shown := api_of_transcript(body["messages"]):
        marked.add(shown)
    if type(choice) is str or any("function" in tool for tool in tools):
        marked.add("chat")
    if as_object(choice).get("type") in ("auto", "any", "tool") or any("input_schema" in tool for tool in tools):
        marked.add("messages")
    fitting = [api for api in _OWN_FIELDS if api in marked or not marked]
    return [*fitting, "responses"] if type(body.get("input")) is list else fitting


@functools.cache
def _speaks(profile: str, api: Api) -> bool:
    """That an OpenAI request would pass as Messages, where OpenAI has no rules, is no news."""
    named = (f"{rule.reject.get(api, '')} {rule.warn.get(api, '')}".split() for rule in RULES.values())
    return api == "chat" or profile == "generic" or any(profile in names for names in named)
