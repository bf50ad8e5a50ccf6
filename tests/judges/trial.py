"""Sends requests to one judge, and those that it refuses through `turngate serve --mode rescue`."""

import json
import re
from dataclasses import dataclass, field

import httpx

import turngate
from tests.judges import selection
from tests.judges.connection import Connection, verdict_of
from tests.judges.losses import losses
from tests.judges.panel import Judge
from tests.judges.recorder import recording
from tests.support.bodies import PATHS
from tests.support.processes import Served
from turngate.rules import shipped

# These refusals come from the tiny model and its set-up. A real deployment might have taken the request.
SET_UP = {
    "no vision or audio": r"input is not supported|mmproj|not a multimodal model|(support|missing data).{0,30}image"
    r"|multimodal (data|processor)|(image|audio).{0,30}(encoder|not supported for)",
    "context size": r"exceeds? the available context|maximum context length|max_model_len",
    "no network": r"name resolution|Network is unreachable|Cannot connect to host|Error downloading|Unable to fetch",
}


@dataclass
class Trial:
    judge: Judge
    has_tool_role: bool
    sent: int = 0
    unparsed_replies: int = 0
    refusals: list = field(default_factory=list)
    rejections: list = field(default_factory=list)  # turngate's, of requests that the judge takes.


def _set_up(error):
    return next((kind for kind, words in SET_UP.items() if re.search(words, error or "", re.I)), None)


def _has_tool_role(connection):
    """The server must take a valid tool loop. llama.cpp also shows its prompt, which must hold the result."""
    body = selection.tool_loop("aaaa11111")
    if not connection.ask(PATHS["chat"], body)[0].accepted:
        return False
    result = body["messages"][-1]["content"]
    return connection.judge.server != "llamacpp" or result in connection.ask("/apply-template", body)[1].text


def _rejections(judge, case):
    for profile in ("generic", judge.profile):
        findings = turngate.check(json.dumps(case.body), case.api, profile=profile).findings
        if rules := sorted({finding.rule for finding in findings if finding.severity == "reject"}):
            contract = any(shipped().rules[rule].is_contract for rule in rules)
            outcome = "contract rejection" if contract else "false rejection"
            yield {**case._asdict(), "outcome": outcome, "profile": profile, "rules": rules}


def _through_proxy(recorder, proxy, api, body, key, errors):
    recorder.tried.clear()
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    try:
        reply = recorder.connection.http.post(proxy.url + PATHS[api], content=json.dumps(body), headers=headers)
    except (httpx.RemoteProtocolError, httpx.ReadError):
        reply = None
    tried = [{"body": sent, **verdict._asdict()} for sent, verdict in recorder.tried]
    if reply is None:
        return {"outcome": "connection dropped", "tried": tried}
    if not tried:
        return {"outcome": "rejected", "rule": reply.headers.get("x-turngate-rule"), "tried": tried}
    calls = int(reply.headers.get("x-turngate-attempts", len(tried)))
    accepted, verdict = recorder.tried[-1]
    if not (verdict.accepted and verdict_of(reply).accepted):
        return {"outcome": "dead", "calls": calls, "ended_on_set_up": _set_up(verdict.error), "tried": tried}
    lost = losses(body, accepted, [*errors, *(one["error"] or "" for one in tried)])
    return {"outcome": "brought back", "calls": calls, "lost": lost, "tried": tried}


def _rescue(recorder, proxy, case, verdict, key):
    first = _through_proxy(recorder, proxy, case.api, case.body, key, [verdict.error])
    refusal = {**case._asdict(), **verdict._asdict(), "set_up": _set_up(verdict.error), **first}
    if first["outcome"] == "brought back":
        errors = [verdict.error, *(one["error"] or "" for one in first["tried"])]
        refusal["later"] = _through_proxy(recorder, proxy, case.api, selection.next_turn(case), key, errors)
    return refusal


def hold(judge, cases, fresh=False):
    """Each request has a key of its own, so that what rescue learns from one does not help the next."""
    cases = [case for case in cases if case.api in judge.apis]
    with judge.start() as url, httpx.Client(timeout=300, trust_env=False, verify=False) as http:
        connection = Connection(judge, url, http, fresh)
        trial = Trial(judge, _has_tool_role(connection), len(cases))
        # The tiny model's replies are not worth checking, and the renderer's are lists of tokens.
        options = ("--mode", "rescue", "--replies", "off", "--store", "none")
        with recording(connection) as recorder, Served("--upstream", f"{recorder.url}/v1", *options) as proxy:
            for number, case in enumerate(cases):
                verdict, _ = connection.ask(PATHS[case.api], case.body)
                if verdict.accepted:
                    trial.unparsed_replies += verdict.unparsed_reply
                    trial.rejections += _rejections(judge, case)
                else:
                    trial.refusals.append(_rescue(recorder, proxy, case, verdict, f"made-up-key-{number}"))
    return trial
