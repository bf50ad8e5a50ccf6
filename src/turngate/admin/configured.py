"""The current settings, and the part of them that /api/status shows."""

from collections.abc import Mapping
from typing import NamedTuple

from turngate import __version__
from turngate.apis import APIS
from turngate.model.findings import Json
from turngate.settings import Settings, choices
from turngate.settings.upstreams import Upstream
from turngate.telemetry.record import fingerprint

_HOLDING_URLS: Json = {"upstream": True, "store": True, "forward_proxy": True, "upstreams": {"__all__": {"url"}}}


class Configured(NamedTuple):
    """What a reload can change."""

    settings: Settings
    upstreams: Mapping[str, Upstream]
    base_urls: Mapping[str, str]

    def explanation(self, rule_id: str) -> str | None:
        """A stored record may name a rule that the proxy no longer has."""
        rule = self.settings.catalogue.rules.get(rule_id)
        return rule.explanation if rule else None

    def described(self) -> Json:
        settings = self.settings
        upstreams = [
            {
                "name": name,
                "base_url": self.base_urls[name],
                "mode": one.mode,
                "profile": one.checker.profile,
                "clients": [{"pattern": pattern, "mode": own.mode} for pattern, own in one.clients.items()],
            }
            for name, one in self.upstreams.items()
        ]
        return {
            "version": __version__,
            # Changes when the settings do. URLs may hold a password, so they are not even hashed.
            "revision": fingerprint(settings.model_dump_json(exclude=_HOLDING_URLS), repr(upstreams)),
            "upstreams": upstreams,
            "apis": [
                {"name": api.name, "title": api.title, "transcript_key": api.transcript_key} for api in APIS.values()
            ],
            "modes": choices("mode"),
            "profiles": list(settings.catalogue.providers),
            "sessions": settings.sessions,
            "capture": settings.capture,
        }
