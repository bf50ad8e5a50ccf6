"""The API behind the playground."""

from collections.abc import Callable

from fastapi import APIRouter, HTTPException, Response

from turngate.admin import changes, composer, playground
from turngate.admin.bodies import RawBody, json_reply
from turngate.admin.configured import Configured
from turngate.apis import APIS
from turngate.engine.check import Checker
from turngate.engine.decide import Job
from turngate.model.json.decoding import Unreadable, as_object, decode, wire_bytes
from turngate.model.text import unknown
from turngate.providers import GENERIC
from turngate.settings import ApiName, Mode
from turngate.store.clients import name_and_version


def router(current: Callable[[], Configured]) -> APIRouter:
    routes = APIRouter(prefix="/api")

    @routes.post("/check")
    def check(
        body: RawBody,
        api: ApiName | None = None,
        upstream: str | None = None,
        mode: Mode | None = None,
        profile: str | None = None,
        model: str | None = None,
        client: str = "",
        error: str | None = None,
        envelope: bool = False,
    ) -> Response:
        """Without an `upstream`, only the profile and the operator's `[rules]` apply."""
        settings, upstreams, _ = current()
        if upstream is not None and upstream not in upstreams:
            raise HTTPException(400, unknown("upstream", upstream, upstreams))
        chosen = None if upstream is None else upstreams[upstream].for_client(client, name_and_version(client)[0])
        checker = chosen.checker if chosen else Checker(GENERIC, rules=settings.rules, catalogue=settings.catalogue)
        body, said = _opened(body) if envelope else (body, error)
        pasted = playground.read(body, api)
        profile = profile or pasted.profile(checker.catalogue)
        job = Job(
            _with_profile(checker, profile) if profile else checker,
            mode or (chosen.mode if chosen else "enforce"),
            pasted.api,
            pasted.data,
            pasted.facts._replace(model=model) if model else pasted.facts,
            extra_body=chosen.extra_body.get(pasted.api) if chosen else None,
            unanswered=settings.repair_unanswered,
        )
        return json_reply(playground.examine(pasted, job, said if str(said or "").strip() else None))

    @routes.post("/compose")
    def compose(body: RawBody, api: ApiName, add: composer.Addition) -> Response:
        try:
            document = decode(playground.read(body, api).data, exact=True)
            if type(document.value) is not dict or document.repeated_keys:
                raise composer.CannotAdd("the body must be a JSON object in which no key is written twice.")
            return json_reply({"text": changes.indented(composer.add(document.value, api, add))})
        except (Unreadable, composer.CannotAdd) as error:
            raise HTTPException(400, str(error)) from None

    @routes.get("/samples")
    def samples() -> Response:
        makers = {"blank": composer.blank, "broken": composer.broken}
        return json_reply({api: {kind: changes.indented(make(api)) for kind, make in makers.items()} for api in APIS})

    return routes


def _opened(envelope: bytes) -> tuple[bytes, object]:
    """An error may be long, or quote what a user said, so it can travel beside the request and not in the URL."""
    try:
        fields = as_object(decode(envelope, exact=True).value)
    except Unreadable as error:
        raise HTTPException(400, str(error)) from None
    if type(fields.get("request")) is not str:
        raise HTTPException(400, "an envelope needs `request`, which holds the request as a string.")
    return wire_bytes(fields["request"]), fields.get("error")


def _with_profile(checker: Checker, profile: str) -> Checker:
    """The same checker, but with `profile` for every model."""
    try:
        return checker.replace(profile=profile, profiles=None)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
