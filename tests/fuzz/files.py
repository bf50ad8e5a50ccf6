"""The readers of files: whatever the bytes, they give entries or one clear complaint."""

import contextlib
import io
import json
import re

from tests.formats import test_dumps, test_pasted, test_writing
from tests.formats.sessions import META, chained
from tests.formats.test_agents import SAVED
from tests.support.bodies import BAD, request
from turngate.cli.files.verdicts import as_text
from turngate.engine.check import Checker
from turngate.engine.repair import Options, repair
from turngate.formats import files as reading
from turngate.formats import forms, readings
from turngate.formats.editing import LineEditor
from turngate.formats.entries import NotRead, Saved
from turngate.formats.verdicts import verdict_on

_CHECKER = Checker("anthropic")
_SCALAR = re.compile(rb'(?<=:) ?(?:"[^"\\]*"|\[\]|\{\}|\w+)')


def files(data):
    """A repair can also be carried back into any file that has a writer."""
    entries = []
    with contextlib.suppress(NotRead):
        entries += reading.read(io.BytesIO(data), reading.Options(exact=True))
    with contextlib.suppress(NotRead):
        entries += reading.read(io.BytesIO(data), reading.Options(path=("runs", None, "log"), may_be_training=True))
    with contextlib.suppress(NotRead):
        reading.only_request(data, None)
    for saved in (entry for entry in entries if isinstance(entry, Saved)):
        verdict = verdict_on(saved, _CHECKER)
        assert "\x00" not in as_text("f", verdict, list(readings.others(saved, verdict.checked, _CHECKER)))
        rewrite = next((form.rewrite for form in forms.SESSIONS if form.name == saved.form), None)
        lines = io.BytesIO(data).readlines()
        if rewrite and saved.is_in_lines(lines):
            repaired = repair(_CHECKER, saved.document, verdict.checked, Options(), saved.facts)
            if repaired.edits:
                rewrite(saved.conversation, repaired.body[verdict.checked.view.key], editor := LineEditor(lines))
                assert editor.lines() != lines


def _wrapped():
    """A request in a HAR export, in each kind of batch, in a fine-tuning file and inside a larger document."""
    url, plain = "https://api.openai.com/v1/chat/completions", request("chat", "u a", max_tokens=9)
    sent = {
        "method": "POST",
        "url": url,
        "headers": [{"name": "a", "value": "b"}],
        "postData": {"text": json.dumps(BAD)},
    }
    response = {"status": 200, "content": {"encoding": "base64", "text": "e30="}}
    return [
        {"log": {"entries": [{"request": sent, "response": response}]}},
        {"custom_id": "a", "url": "/v1/chat/completions", "body": BAD},
        {"requests": [{"custom_id": "a", "params": request("messages", "u c:a u")}]},
        {"input": {"messages": plain["messages"]}, "preferred_output": []},
        {"runs": [{"log": json.dumps(BAD["messages"])}, {"log": plain}]},
        {**plain, "messages": [*BAD["messages"], *request("messages", "u c:b u")["messages"]]},
    ]


def seeds():
    sessions = [
        *(chained(*said) for said in test_writing.CLAUDE.values()),
        *([META, *one] for one in test_writing.CODEX.values()),
    ]
    texts = [
        *("\n".join(map(json.dumps, lines)) for lines in sessions),
        *(json.dumps(make(True), indent=1) for _, make in test_dumps.FORMS),
        *(text for _, text in test_pasted.PASTED),
        *test_pasted.PRINTED_OBJECTS,
        *map(json.dumps, _wrapped()),
    ]
    return [*map(str.encode, texts), *(path.read_bytes() for path in sorted(SAVED.iterdir()))]


def damaged(data, chance):
    """With some values of another type, or with a piece cut out."""
    if chance.random() < 0.7:
        others = (b"null", b"[]", b"{}", b"7", b'""', b"[7]", b"[{}]", b"1e999")
        return _SCALAR.sub(lambda found: chance.choice(others) if chance.random() < 0.06 else found[0], data)
    start = chance.randrange(len(data))
    return data[:start] + data[start + chance.choice((1, 3, 40, len(data))) :]
