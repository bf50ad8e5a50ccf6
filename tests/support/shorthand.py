"""Short spellings of request bodies, and of a repair, for the cases of the rules that several APIs share."""

import json

from turngate.apis.chat import examples as chat_examples
from turngate.apis.messages import examples as messages_examples
from turngate.apis.responses import examples as responses_examples
from turngate.engine.check import Checker
from turngate.engine.editor import Options
from turngate.engine.rescue.offline import repair_refused
from turngate.model.edits.draft import Draft
from turngate.model.json.decoding import decode
from turngate.model.request.route import NO_FACTS

VAGUE = "Bad request"  # It confirms any warning.
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def chat(*messages, **fields):
    return chat_examples.chat(*messages, **fields).body


def claude(*messages, **fields):
    return messages_examples.claude(*messages, **fields).body


def responses(*items, **fields):
    return responses_examples.responses(*items, **fields).body


def picture(url="https://example.com/sky.png"):
    return {"type": "image_url", "image_url": {"url": url}}


def note_for(kind):
    return f'(A part of type "{kind}" stood here, which this model could not take.)'


def found(body, api="chat", profile="generic", **options):
    return [(one.rule, one.param, one.severity) for one in Checker(profile, **options).check(body, api).report.findings]


def repaired(body, api="chat", profile="generic", error=None, *, lossy=True, unanswered="answer", **options):
    checker, data = Checker(profile, **options), json.dumps(body).encode()
    document, checked = decode(data, exact=True), checker.check(data, api)
    return repair_refused(checker, document, checked, error, Options(unanswered, lossy), NO_FACTS)


def mended(*arguments, **options):
    """The body after a repair, or None if there was no edit."""
    result = repaired(*arguments, **options)
    return result.body if result.edits else None


def drafted(body, api="chat"):
    """A draft and a context, to run one fix by itself."""
    view, context, _ = Checker().read(decode(json.dumps(body).encode()), api)
    return Draft(view), context
