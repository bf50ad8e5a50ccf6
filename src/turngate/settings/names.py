"""Checks the profiles and the rules that settings name. Which of them exist depends on `plugins` and `providers`."""

from collections.abc import Iterator

from pydantic import ValidationError

from turngate.model.findings import Json
from turngate.model.text import unknown
from turngate.providers import Catalogue

_Place = tuple[str, ...]


def require_known_names(settings: Json, catalogue: Catalogue) -> None:
    """Raise the error that a field's own validator would, so that it is reported with its place and its source."""
    tables: dict[_Place, Json] = {(): settings}
    tables |= {(key, name): table for key in ("upstreams", "clients") for name, table in settings[key].items()}
    for place, table in tables.items():
        for inner, problem in _mistakes(table, catalogue, is_client=place[:1] == ("clients",)):
            raise ValidationError.from_exception_data(
                "Settings",
                [{"type": "value_error", "loc": place + inner, "input": None, "ctx": {"error": ValueError(problem)}}],
            )


def _mistakes(table: Json, catalogue: Catalogue, *, is_client: bool) -> Iterator[tuple[_Place, str]]:
    profiles: dict[_Place, str | None] = {("profile",): table.get("profile")}
    profiles |= {("profiles", pattern): name for pattern, name in table.get("profiles", {}).items()}
    for place, name in profiles.items():
        if name is not None and name not in catalogue.providers:
            yield place, unknown("profile", name, catalogue.providers)
    for rule_id, level in table["rules"].items():
        if rule_id not in catalogue.rules:
            yield ("rules",), unknown("rule", rule_id, catalogue.rules)
        elif is_client and level != "reject" and catalogue.rules[rule_id].binding == "always":
            yield (), f"{rule_id} cannot be lowered for a client, since any caller can take that name"
