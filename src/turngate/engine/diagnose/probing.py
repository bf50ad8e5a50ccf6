"""Asks the provider about one request at a time, within a budget, and tells whether its error is the same one."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from turngate import apis
from turngate.engine.check import Checker
from turngate.engine.diagnose.harmless import harmless, with_least_output
from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Json
from turngate.model.json.decoding import Document, encode
from turngate.model.provider_error import ProviderError
from turngate.model.request.route import Facts
from turngate.model.text import inert

_TRIES = 4  # A probe that meets a rate limit or an outage is sent at most this often.
_LONGEST_WAIT = 120
_VARYING = re.compile(r"""(?<!\S)[^\s\d]*+\d\S*|'[^']{17,}+'|''""")


class Reply(NamedTuple):
    """An error under the status 200 has opened a stream. The status 503 also stands for no reply at all."""

    status: int
    error: bytes | None = None
    retry_after: float | None = None


class Provider(Protocol):
    """Does all the I/O of a diagnosis."""

    def send(self, body: Json, purpose: str) -> Reply: ...

    def count(self, body: Json, purpose: str) -> Reply:
        """Send the request to the free route that counts its tokens."""

    def can_count(self, body: Json) -> bool: ...

    def wait(self, seconds: float) -> None: ...


class Stop(Exception):
    """The search cannot go on. The text says why, in a whole sentence."""


class OutOfProbes(Stop):
    pass


class Answer(NamedTuple):
    error: ProviderError | None  # None if the provider took the request.
    reply: Reply


@dataclass
class Spent:
    probes: int = 0
    accepted: int = 0
    accepted_bytes: int = 0  # Of the accepted probes that a provider bills.


def is_same(first: ProviderError, other: ProviderError) -> bool:
    """A validator lists all the faults that it finds, so the error of a part may be only some lines of the whole's."""
    if (first.status, first.kind) != (other.status, other.kind):
        return False
    return first.digest == other.digest or (bool(_lines(other)) and _lines(other) <= _lines(first))


def _lines(error: ProviderError) -> set[str]:
    lines = (error.providers_words or error.text).splitlines()
    return {" ".join(_VARYING.sub("", line).split()) for line in lines} - {""}


class Prober:
    """Sends probes, keeps their answers, and counts what they cost."""

    def __init__(self, provider: Provider, checker: Checker, api: WireApi, facts: Facts, budget: int) -> None:
        self.provider, self.checker, self.api, self.facts, self.budget = provider, checker, api, facts, budget
        self.spent = Spent()
        self.taken: list[Json] = []  # The probes that the provider accepted.
        self.purpose = ""
        self.reserve = 0  # This many probes of the budget are kept for later.
        self.counts = False  # Probes go to the counting route.
        self.patience = 1  # How often a probe is sent before it is believed not to draw the error.
        self.usual_limit = api.token_limits[0]
        self._answers: dict[tuple[bool, bytes], list[Answer]] = {}

    def probe_of(self, body: Json, *, own_limit: bool = False) -> Json:
        safe = harmless(body, self.api).body
        return safe if own_limit else with_least_output(safe, self.api, self.usual_limit)

    def rejecting(self, body: Json) -> set[str]:
        findings = self.checker.check_document(
            Document(body, surrogates=True), self.api.name, self.facts
        ).report.findings
        return {finding.rule for finding in findings if finding.severity == "reject"}

    def draws(self, body: Json, error: ProviderError) -> bool:
        """Tell whether a probe of this request draws that error."""
        probe = self.probe_of(body)
        answers = (self.ask(probe, nth, error) for nth in range(self.patience))
        return any(answer.error and is_same(error, answer.error) for answer in answers)

    def ask(self, probe: Json, nth: int = 0, expected: ProviderError | None = None) -> Answer:
        """Give the provider's nth answer to this probe, and send it only if that is not known yet."""
        answers = self._answers.setdefault((self.counts, encode(probe)), [])
        while len(answers) <= nth:
            answers.append(self._settled(probe, expected))
        return answers[nth]

    def again(self, probe: Json, expected: ProviderError | None = None) -> Answer:
        return self.ask(probe, len(self._answers.get((self.counts, encode(probe)), ())), expected)

    def _settled(self, probe: Json, expected: ProviderError | None) -> Answer:
        """Wait out a rate limit or an outage. A 500 that comes twice may be the server's way to refuse."""
        before = None
        for tries in range(1, _TRIES + 1):
            error, reply = answer = self._sent(probe)
            if error is None or (self.counts and error.kind != "quota"):
                return answer
            if error.kind == "key":
                raise Stop(f"The provider refused the key, or wants one: {inert(' '.join(error.text.split()), 300)}")
            known = (one for one in (expected, before) if one and error.status == 500)
            if error.kind not in ("quota", "outage") or any(is_same(one, error) for one in known):
                return answer
            seconds, before = 2.0 ** (tries - 1) if reply.retry_after is None else reply.retry_after, error
            if tries == _TRIES or seconds > _LONGEST_WAIT or error.status == 402:
                break
            self.provider.wait(seconds)
        raise Stop(f"The provider is not answering probes, so try again later: {inert(answer.error.text, 300)}")  # type: ignore[union-attr]

    def _sent(self, probe: Json) -> Answer:
        if self.spent.probes >= self.budget - self.reserve:
            raise OutOfProbes("The probes ran out. A higher --max-probes allows more.")
        self.spent.probes += 1
        reply = (self.provider.count if self.counts else self.provider.send)(probe, self.purpose)
        if reply.status >= 300 or reply.error is not None:
            view = apis.read(probe, self.api.name, self.facts.model)
            error = self.checker.catalogue.read_error(reply.error or b"", reply.status, view)
            if error.kind != "slip":  # A slip is the model's own, so the request had reached it.
                return Answer(error, reply)
        self.spent.accepted += 1
        if not self.counts:
            self.spent.accepted_bytes += len(encode(probe))
            self.taken.append(probe)
        return Answer(None, reply)
