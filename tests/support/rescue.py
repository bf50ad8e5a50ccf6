"""Drives rescue's state machine against a provider that is a plain function."""

import json
from typing import NamedTuple

from turngate.engine.check import Checker
from turngate.engine.decide import Job, decide
from turngate.engine.editor import Options
from turngate.engine.repair import mended
from turngate.engine.rescue.attempts import Attempts, Outcome, Send
from turngate.engine.rescue.following import Taught
from turngate.engine.rescue.lessons import Lesson, Marker
from turngate.engine.rescue.memory import Memory
from turngate.model.json.decoding import decode
from turngate.model.request.route import Facts

BARE = "Bad request"


class Rescue(NamedTuple):
    sent: list  # The bodies, in order.
    accepted: bool
    attempts: Attempts
    step: tuple  # The last one.

    @property
    def final(self):
        assert self.accepted, self.sent
        return self.sent[-1]

    @property
    def rules(self):
        return {edit.rule for edit in self.attempts.tries[-1].edits}


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        self.now += 0.1
        return self.now


def new_memory():
    return Memory(Clock())


def rescue(
    body, api, provider, profile="generic", memory=None, *, model=None, stored=None, attempts=10, trim="off", **options
):
    """`provider` takes a body. It returns nothing to accept it, or else an error, or a status with an error.

    `stored` is a dict that stands for the store, which several memories can share.
    """
    memory, data = memory or new_memory(), json.dumps(body).encode()
    job = Job(
        Checker(profile, **options), "rescue", api, data, Facts(model), recall=memory.recall(b"s"), attempts=attempts
    )
    job = job._replace(trim=trim)
    machine, sent, error = Attempts(job, decide(job), memory), [], "not sent"
    step = machine.start()
    while isinstance(step, Send):
        sent.append(json.loads(step.body or data))
        error = provider(sent[-1])
        status, text = error if isinstance(error, tuple) else (400, error)
        search = machine.search(Outcome(status, text.encode()) if error else Outcome(200))
        if search and stored is not None:
            search = machine.with_stored(search, {key: stored[key].values() for key in machine.keys if key in stored})
        step = machine.follow(search and search.run())
    for key, lesson_id, _, text in machine.learnt if stored is not None else ():
        stored.setdefault(key, {})[lesson_id] = text
    return Rescue(sent, not error, machine, step)


def refusing(*pairs):
    """Make a provider that gives the error of the first pair whose text is in the body's JSON."""
    return lambda body: next((error for text, error in pairs if text in json.dumps(body)), None)


def rewritten(body, api, rule, way, profile="generic"):
    """Return the body as one way of a plain step rewrites it."""
    checker, document = Checker(profile), decode(json.dumps(body).encode(), exact=True)
    lossy = next(one.lossy for one in checker.catalogue.rules[rule].ways if one.name == way)
    mender = mended(checker, document, checker.check_document(document, api), Options(lossy=True), Facts())
    result = Taught(mender, Marker()).following([Lesson(rule, way, lossy=lossy)]).mender.result()
    assert result.report.ok
    return result.body
