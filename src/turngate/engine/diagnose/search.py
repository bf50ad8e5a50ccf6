"""The whole diagnosis: it confirms the refusal, narrows down each cause, and looks for a remedy. It does no I/O."""

import contextlib
from bisect import bisect_left
from typing import Literal

from turngate.engine.check import Checker
from turngate.engine.diagnose import leftovers, remedies
from turngate.engine.diagnose.causes import Cause, Culprit, Remedy
from turngate.engine.diagnose.harmless import harmless, limits_in
from turngate.engine.diagnose.narrowing import Narrowing
from turngate.engine.diagnose.parts import Anatomy, Cut
from turngate.engine.diagnose.probing import Answer, OutOfProbes, Prober, Provider, Reply, Stop, is_same
from turngate.model.findings import Api, Json, Path, show_path
from turngate.model.json.decoding import Document, encode, value_at
from turngate.model.provider_error import ProviderError
from turngate.model.request.route import Facts

MAX_PROBES = 40
_MAX_CAUSES = 3
_WORTH_COUNTING = 8192  # For a request of fewer bytes, trying the counting route saves next to nothing.
_PATIENCE = 3  # How often a probe is sent once the error is known to come and go.
_FLAKY = "The error comes and goes: the same probe was both refused and accepted."


class Diagnosis:
    """Its attributes always hold what is known, so a caller may interrupt `run` and still report them."""

    def __init__(
        self, body: Json, api: Api, facts: Facts, checker: Checker, provider: Provider, budget: int = MAX_PROBES
    ) -> None:
        self.reading = checker.read(Document(body, surrogates=True), api, facts)
        self.view = view = self.reading.view
        self.prober = prober = Prober(provider, checker, view.api, facts, budget)
        self._anatomy = Anatomy(self.reading)
        self.left_out: list[Path] = harmless(view.body, view.api).left_out  # No probe may hold these.
        self.error: ProviderError | None = None
        self.is_accepted = False
        self.remedy: Remedy | None = None
        self.notes: list[str] = []
        self._causes: list[tuple[Cause, Reply]] = []

        def faults(name: str) -> int:
            prober.usual_limit = name
            return len(checker.check(prober.probe_of(self._anatomy.body(Cut(()))), api, facts).report.findings)

        prober.usual_limit = min(view.api.token_limits, key=faults)

    @property
    def causes(self) -> list[Cause]:
        return [cause for cause, _ in self._causes if cause.culprits]

    @property
    def smallest(self) -> Cause | None:
        """This is the first cause, even if only a smaller request is known of it."""
        return self._causes[0][0] if self._causes else None

    @property
    def verdict(self) -> Literal["accepted", "found", "unknown"]:
        return "accepted" if self.is_accepted else "found" if self.causes else "unknown"

    def run(self) -> None:
        try:
            if (answer := self._confirm()) is not None:
                self._explain(answer)
        except Stop as stop:
            self._say(str(stop))
        with contextlib.suppress(Stop):
            self._replace_leftovers()

    def _replace_leftovers(self) -> None:
        cause = self.smallest
        if cause is None or cause.smallest is None or cause.holds_text:
            return
        self.prober.purpose, plainer = "the smallest request, with fewer of your words", leftovers.without_them(cause)
        if plainer != cause.smallest and (error := self.prober.ask(plainer, expected=cause.error).error):
            cause.smallest = plainer if is_same(cause.error, error) else cause.smallest

    def _say(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _confirm(self) -> Answer | None:
        """Return the refusal to narrow down, or None if all is said."""
        prober, view = self.prober, self.view
        prober.purpose = "the whole request"
        small, own = prober.probe_of(view.body), prober.probe_of(view.body, own_limit=True)
        answer, limits = prober.ask(small), limits_in(small, view.api)
        self.error = answer.error
        if answer.error is not None and not any(place[-1] in answer.error.names for place in limits):
            return answer
        # A lower output limit can hide a fault, or bring one.
        may_matter = limits_in(own, view.api) or answer.error or prober.rejecting(own) != prober.rejecting(small)
        prober.purpose = "the whole request, with its own output limit"
        as_written = prober.ask(own) if may_matter else answer
        self.error = as_written.error
        if as_written.error is None:
            self.is_accepted = not self.left_out
            if self.left_out:
                places = ", ".join(map(show_path, self.left_out[:8]))
                raise Stop(f"The provider takes the request without {places}, which no probe may hold. Suspect that.")
            return None
        if as_written.error.kind == "policy" or (answer.error and not is_same(answer.error, as_written.error)):
            raise Stop("The provider's answer changes with the output limit, so no cheap probe can repeat it.")
        return self._blame_the_limit(as_written, (limits_in(own, view.api) or limits)[0], is_sure=answer.error is None)

    def _blame_the_limit(self, answer: Answer, place: Path, *, is_sure: bool) -> Answer | None:
        prober, error = self.prober, answer.error
        assert error is not None
        thinking = [part for part in self._anatomy.parts if part.paths[0][-1] == "thinking"]
        bare = prober.probe_of(self._anatomy.body(Cut(thinking)), own_limit=True)
        other = prober.ask(bare, expected=error).error
        is_alone = other is not None and is_same(error, other)
        if not is_alone and not is_sure:
            return answer
        # Chance may have made the two answers differ.
        whole = prober.probe_of(self.view.body, own_limit=True)
        if any(prober.again(bare if is_alone else whole, error).error is None for _ in range(2)):
            raise Stop(_FLAKY)
        said = "the provider refuses this output limit" + ("." if is_alone else " with so long an input.")
        culprit = Culprit(place, "option", said, value_at(self.view.body, place))
        self._causes.append((cause := Cause(error, [culprit], holds_text=False), answer.reply))
        try:
            prober.purpose = "an edit"
            self.remedy = remedies.rescued(prober, self.view.body, self._causes)
        finally:
            cause.smallest = bare if is_alone else None
        return None

    def _explain(self, answer: Answer) -> None:
        assert answer.error is not None
        if answer.error.kind == "not_found":
            raise Stop("The provider does not know the model or the route. Check --model and --upstream.")
        if answer.error.kind == "policy":
            return self._find_the_turn(answer)
        if self.prober.again(self.prober.probe_of(self.view.body), answer.error).error is None:
            self._be_patient(answer.error)
        return self._find_the_causes(answer)

    def _find_the_causes(self, answer: Answer) -> None:
        """Take out one cause after another, until the provider takes what is left."""
        prober, whole, removed = self.prober, Cut(self._anatomy.parts), list[Culprit]()
        while answer.error is not None and answer.error.kind != "policy" and len(self._causes) < _MAX_CAUSES:
            narrowing = self._narrowed(whole, answer)
            if narrowing is None or narrowing.is_limit:
                break
            whole, culprit = narrowing.remainder()
            removed.append(culprit)
            prober.purpose, body = "the whole request, without the cause", self._anatomy.body(whole)
            probe, error = prober.probe_of(body), answer.error
            answers = (prober.ask(probe, nth, error) for nth in range(prober.patience))
            answer = next((one for one in answers if one.error), Answer(None, Reply(200)))
        if answer.error is None:
            self.remedy = remedies.removal(prober, self.reading, self._anatomy.body(whole), removed)
        elif answer.error.kind == "policy":
            raise Stop("Without that, a content filter refuses the request. So no edit is offered.")
        elif removed:
            self._say("The request is still refused without that, so it has a further cause.")
        prober.purpose = "an edit"
        if self.causes and self.causes[0].error.kind != "too_large":
            known = [(cause, reply) for cause, reply in self._causes if cause.culprits]
            try:
                self.remedy = remedies.rescued(prober, self.view.body, known, self.remedy) or self.remedy
            except OutOfProbes:
                if self.remedy is None:
                    raise

    def _be_patient(self, error: ProviderError) -> None:
        """An error that comes and goes can be narrowed down only if it never comes without its cause."""
        self._say(_FLAKY)
        self.prober.purpose, self.prober.patience = "the barest request", _PATIENCE
        if self.prober.draws(self._anatomy.body(Cut(())), error):
            raise Stop("It also comes for the barest request, so the cause is at the provider.")

    def _narrowed(self, whole: Cut, answer: Answer) -> Narrowing | None:
        """Find one cause, and make sure of it. Return None if the probes ran out before it had a place."""
        prober, error = self.prober, answer.error
        assert error is not None
        self._causes.append((Cause(error), answer.reply))
        may_count = len(self._causes) == 1 and prober.patience == 1
        reserve = min(3, prober.budget // 8)
        while True:
            self._causes[-1] = (cause := Cause(error), answer.reply)
            narrowing = Narrowing(self._anatomy, prober, whole, cause)
            counted = may_count and self._counting_draws(whole, error)
            try:
                prober.counts, prober.reserve = counted, reserve
                narrowing.run()
            except OutOfProbes as stop:
                self._say(str(stop))
            except Stop:
                if not counted and not self._is_chance(cause):
                    raise
                cause.culprits = []
            else:
                prober.counts = False
                if not self._is_chance(cause):
                    return narrowing
                cause.culprits = []
            finally:
                prober.counts, prober.reserve = False, 0
            if cause.culprits or prober.spent.probes >= prober.budget - reserve:
                return narrowing if cause.culprits else None
            if not counted and prober.patience > 1:
                raise Stop("No part of the request draws it reliably.")
            if not counted:
                self._be_patient(error)
            may_count = False

    def _is_chance(self, cause: Cause) -> bool:
        """Send the smallest request again. A refusal costs nothing, so one that was quick to find is sent twice."""
        prober = self.prober
        if cause.smallest is None:
            return False
        prober.purpose, prober.reserve = "the smallest request, again", 0

        def draws() -> bool:
            assert cause.smallest is not None
            errors = (prober.again(cause.smallest, cause.error).error for _ in range(prober.patience))
            return any(error and is_same(cause.error, error) for error in errors)

        return not all(draws() for _ in range(2 if prober.spent.probes < prober.budget // 2 else 1))

    def _counting_draws(self, whole: Cut, error: ProviderError) -> bool:
        prober, body = self.prober, self._anatomy.body(whole)
        if len(encode(body)) < _WORTH_COUNTING or not prober.provider.can_count(body):
            return False
        prober.purpose, prober.counts = "the free counting route", True
        try:
            return prober.draws(body, error)
        finally:
            prober.counts = False

    def _find_the_turn(self, answer: Answer) -> None:
        """Only the conversation as it stood earlier is sent, so nothing here can teach a way around the filter."""
        parts, error = self._anatomy.parts, answer.error
        assert error is not None
        turns = [part for part in parts if part.section == "turn"]
        self.prober.purpose = "the conversation as it stood earlier"

        def is_refused(length: int) -> bool:
            body = self._anatomy.body(Cut(parts[: len(parts) - len(turns) + length]))
            other = self.prober.ask(self.prober.probe_of(body)).error
            return other is not None and other.kind == "policy"

        if not (length := bisect_left(range(len(turns)), True, key=is_refused)):
            raise Stop("A content filter refuses the request before its first turn, so there is no turn to go back to.")
        said = "a content filter refuses the conversation from this turn on. Go back to before it."
        self._causes.append((Cause(error, [Culprit(turns[length - 1].paths[0], "filter", said)]), answer.reply))
