"""What holds of every trim, on a seeded sample of real requests whose texts are made long."""

import json
import os
import random

import pytest

import turngate
from tests.support import cases, native
from tests.support.long_talks import compact
from turngate import apis
from turngate.engine.trim import cut
from turngate.model.edits.draft import replaced
from turngate.model.request.sizes import strings_in
from turngate.model.request.view import RESULT

SAMPLE = int(os.environ.get("TRIM_SAMPLE", "40"))  # Of each API.


def lengthened(body, api, chance):
    """Make each result longer, in the string where most of it stands."""
    view = apis.read(body, api)
    body = view.body
    for step in (step for step in view.steps if step.kind == RESULT):
        said = [text for _, text in strings_in(view.api.display.outcome(step).value) if " " in text]
        for keys, text in [one for one in strings_in(step.raw) if said and one[1] is max(said, key=len)][:1]:
            body = replaced(body, (*view.path(step), *keys), text + " and so on" * chance.choice((0, 80, 2000)))
    return body


def spoken(body, api, *roles):
    """List the texts of these roles, found without the code under test."""
    view, texts = apis.read(body, api), []
    for entry in (entry for entry in view.items if view.api.role(entry) in roles):
        content = entry.get(view.api.content_key)
        texts += [content] if type(content) is str else [part["text"] for part in content or () if part.get("text")]
    return texts


@pytest.mark.sweep
@cases.needs_cases
@pytest.mark.parametrize("api", apis.APIS)
def test_a_trim_fits_or_says_that_it_cannot(api, monkeypatch):
    breaches, judge = [], cut.breach_of_trim
    monkeypatch.setattr(cut, "breach_of_trim", lambda *pair: breaches.append(judge(*pair)) or breaches[-1])
    recorded = native.recorded() if api in ("gemini", "converse") else cases.recorded()
    pool = [one for one in recorded if one["api"] == api and one["status"] == 200]
    chance, fitted = random.Random(25), 0
    chance.shuffle(pool)
    with_calls = (one for one in pool if len(apis.read(one["body"], api).calls) > 1)
    for case, _ in zip(with_calls, range(SAMPLE), strict=False):
        body = lengthened(case["body"], api, chance)
        options = {"profile": case.get("profile", "generic"), "model": case.get("model")}
        if not turngate.check(body, api, **options).ok:
            continue
        view = apis.read(body, api)
        limit = len(compact(body).encode()) - int(len(compact(view.items)) * chance.uniform(0.05, 0.9))
        result = turngate.trim(body, api, max_bytes=limit, **options)
        assert not any(breaches), (case["id"], breaches)
        if not result.report.ok:
            assert (result.report.findings[0].rule, result.body, result.edits) == ("request_too_large", body, [])
            continue
        fitted += 1
        assert len(compact(result.body).encode()) <= limit, case["id"]
        assert turngate.check(result.body, api, **options).ok, case["id"]
        assert turngate.trim(result.body, api, max_bytes=limit, **options).edits == [], case["id"]
        assert {**result.body, view.key: None} == {**body, view.key: None}, case["id"]
        assert spoken(result.body, api, "system", "developer") == spoken(body, api, "system", "developer")
        text = json.dumps(result.body)
        short = (one for one in spoken(body, api, "user") if len(one.encode()) <= 1000)
        assert all(json.dumps(one) in text for one in short), case["id"]
        assert apis.read(result.body, api).calls[-1].name == view.calls[-1].name or "old tool calls" in text
    assert fitted >= 3
