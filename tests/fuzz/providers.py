"""Targets for what comes from a provider, or describes one: its errors, and provider files."""

import json
import re
from typing import get_args

from tests.support import bodies as written
from turngate.engine.check import Checker
from turngate.engine.decide import Job, decide
from turngate.engine.rescue.search import Search
from turngate.model.json.decoding import encode
from turngate.model.request.route import NO_FACTS
from turngate.providers import errors
from turngate.providers.files import CatalogueError, ProviderFile, shipped_files
from turngate.rules import shipped

_RULES = [
    rule for rule in shipped().rules.values() if isinstance(rule.bad.body, dict) and len(str(rule.bad.body)) < 1500
]
_LONG = "u c:a r:a a u c:b r:b a u c:c r:c a u"
_REQUESTS = [(rule.bad.api, rule.bad.body) for rule in _RULES]
_REQUESTS += [(api, written.request(api, _LONG)) for api in written.APIS]
_STATUSES = (400, 200, 404, 413, 422, 429, 500)
_TRIMS = get_args(Job.__annotations__["trim"])


def refusals(data):
    """The input picks a request, a status and a way to trim, and has the errors of up to three tries between NULs.

    Only single words of an error are logged. What would be sent again is new and valid, and asks the same model.
    """
    if len(data) < 3:
        return
    (api, body), status = _REQUESTS[data[0] % len(_REQUESTS)], _STATUSES[data[1] % len(_STATUSES)]
    checker, sent = Checker(), []
    job = Job(checker, "rescue", api, encode(body), NO_FACTS, trim=_TRIMS[data[2] % len(_TRIMS)])
    search = Search(job, status, b"", may_go_blind=True)
    for said in data[3:].split(b"\0", 2):
        found = search._replace(error=said).run()
        for error in (errors.parse(said), found.error):
            assert all(word is None or re.fullmatch(r"[!-~]{1,120}", word) for word in (error.code, error.param))
        if not found.body:
            return
        assert found.body not in sent
        assert checker.check(found.body, api).report.ok
        assert json.loads(found.body).get("model") == body.get("model")
        sent.append(found.body)
        search = search._replace(
            lessons=found.candidate.lessons,
            was_blind=found.candidate.blind,
            progress=found.progress,
            trimming=found.trimming,
        )


def refusals_seeds():
    wrapped = [
        {"type": "error", "error": {"type": "invalid_request_error", "message": "messages.1.content.0: bad"}},
        [{"error": {"code": 400, "param": "messages[1].role", "message": 'Gateway: {"error": {"message": "bad"}}'}}],
        {"detail": [{"loc": ["body", "messages", 1, "user", "name"], "msg": "Extra inputs are not permitted"}]},
        {"error": {"message": "prompt is too long: 900 tokens > 800 maximum"}},
    ]
    said = (
        (number, words)
        for number, rule in enumerate(_RULES)
        for words in [one.message or one.match for one in errors.shipped().of(rule.id)[:2]] or ["Bad"]
    )
    return [
        *(
            bytes([len(_RULES), 0, trim]) + b"\0".join([encode(error)] * 3)
            for error in wrapped
            for trim in range(len(_TRIMS))
        ),
        *(bytes([number, 0, 0]) + encode({"error": {"message": f"messages.1: {words}"}}) for number, words in said),
    ]


def profiles(data):
    """A provider file gets one line that names it, or else the rules that it names can check and repair with it."""
    file = ProviderFile("acme", "acme.toml", data.decode(errors="replace"))
    try:
        catalogue = shipped().extended(files=[file])
    except CatalogueError as error:
        assert str(error).startswith(file.path)
        assert str(error).isprintable()
        return
    catalogue.profile_of("llm.acme.example", 443, "/v1")
    for rule in (catalogue.rules[name] for name in file.table().get("rules", ())):
        # An operator may turn a rule on where the file does not.
        for levels in [{}] if rule.is_contract else [{}, {rule.id: "reject"}]:
            checker = Checker("acme", rules=levels, catalogue=catalogue)
            for api, body in ((one.api, one.body) for one in (rule.bad, rule.good) if isinstance(one.body, dict)):
                decision = decide(Job(checker, "rescue", api, encode(body), NO_FACTS))
                assert all(finding.message.isprintable() for finding in decision.report.findings)
                assert decision.event == "rejected" or checker.check(decision.body or encode(body), api).report.ok


def profiles_seeds():
    """Each table of each shipped file, in a file that extends it."""
    own = 'hosts = ["*.acme.example:443/v1"]\nmakes = ["acme-*"]\nfamilies.acme = ["a*"]\npresumed.acme = ["b*"]\n'
    tables = (
        f'extends = "{file.name}"\n' + re.sub(r"(?m)^(evidence|#).*\n", "", table)
        for file in sorted(shipped_files())
        for table in re.split(r"(?m)^(?=\[rules\.\w+\])", file.text)[1:]
    )
    return [text.encode() for text in (own, 'extends = "openai"\nwithout = ["too_many_tools"]', *tables)]
