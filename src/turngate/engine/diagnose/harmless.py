"""Makes a request fit to be a probe: it asks for little, stores nothing, and has the provider run no tool."""

from collections.abc import Iterator
from typing import NamedTuple

from turngate import apis
from turngate.engine.diagnose import words
from turngate.model.api.wire_api import WireApi
from turngate.model.edits.draft import Draft, replaced
from turngate.model.findings import Json, Path
from turngate.model.json.decoding import as_list, as_object, as_text, value_at, without
from turngate.model.request.limits import limit_places
from turngate.model.request.options import snake_case
from turngate.model.request.view import WHOLE, Tool, View

_JOINING = ("previous_response_id", "conversation", "thread", "resumption", "background")
_STORED = ("prompt", "cached_content")  # These may bring tools that the request does not show.
_RUNNING = (
    *("mcp_servers", "container", "web_search_options", "search_parameters", "enable_search", "plugins"),
    *("data_sources", "agent", "agent_reference"),
)
# The caller runs tools of these types. Any other type may be one that the provider runs.
_CALLERS_OWN = (
    *("function", "custom", "namespace", "local_shell", "apply_patch"),
    *("computer", "bash_", "text_editor_", "memory_2"),
)
_LEAST_OF_FIELD: dict[Path, int] = {("max_output_tokens",): 16}  # OpenAI's Responses takes no lower limit.
_LEAST_BUDGET = 1024  # Claude takes no lower thinking budget, and wants an output limit above it.


class Harmless(NamedTuple):
    body: Json
    left_out: list[Path]


def limits_in(body: Json, api: WireApi) -> list[Path]:
    return [place for place in limit_places(body, api) if value_at(body, place) is not None]


def with_least_output(body: Json, api: WireApi, usual: str) -> Json:
    """`usual` names the limit to set where the request has none. A limit that is not valid stays as it is."""
    budget, least = (*api.vendor_fields, "thinking", "budget_tokens"), 0
    if type(thinking := value_at(body, budget)) is int:
        least = min(thinking, _LEAST_BUDGET)
        body = replaced(body, budget, least)
    for place in limits_in(body, api) or [api.place_of(body, usual)]:
        limit, own = max(_LEAST_OF_FIELD.get(place, 1), least + 1), value_at(body, place)
        if (own is None or (type(own) is int and own > limit)) and type(value_at(body, place[:-1]) or {}) is dict:
            body = replaced(body, place, limit)
    return body


def harmless(body: Json, api: WireApi) -> Harmless:
    view = apis.read(body, api.name)
    draft, places = Draft(view), [*_options_with_effects(body, api), *_run_by_provider(view)]
    if is_stored := body.get("store") is True or (api.stores_by_default and body.get("store") is None):
        draft.set(("store",), False)
        if "metadata" in body and not api.stores_by_default:  # It is refused without `store`.
            places.append(("metadata",))
    for path in places:
        draft.remove(path)
    if is_stored and api.stores_by_default:
        places += _drop_stored_items(view, draft)
    if view.server_state:
        _tell_results(view, draft)
    made = draft.body()
    if any(path[0] == api.tools_path[0] for path in places):
        made = _without_spare_choice(made, view)
    return Harmless(made, places)


def _options_with_effects(body: Json, api: WireApi) -> Iterator[Path]:
    """An empty object counts, since `"web_search_options": {}` is the usual way to turn a search on."""
    for holder in dict.fromkeys([(), api.vendor_fields]):
        for key, value in as_object(value_at(body, holder)).items():
            is_passed_on = bool(holder) and key in ("tools", "tool_choice")  # Bedrock takes a maker's own tools there.
            if (is_passed_on or snake_case(key) in (*_JOINING, *_STORED, *_RUNNING)) and (value or value == {}):
                yield (*holder, key)


def _is_run_by_provider(tool: Tool) -> bool:
    kind = as_text(tool.spec.get("type"))
    if tool.schema_key or kind.startswith(_CALLERS_OWN) or tool.path[-1] in ("function", "custom"):
        return False
    if kind == "shell":
        return as_object(tool.spec.get("environment")).get("type") not in (None, "local")
    return bool(kind or not tool.name or tool.path[-1] == "systemTool") and tool.spec.get("execution") != "client"


def _run_by_provider(view: View) -> list[Path]:
    found = [tool.entry for tool in view.tools if tool.spec and _is_run_by_provider(tool)]
    # On Gemini, such tools may share an object with a list of functions.
    for group, key in {(tool.path[:2], tool.path[2]) for tool in view.tools if len(tool.path) == 4}:
        holder = as_object(value_at(view.body, group))
        found += [
            (*group, other) for other in holder if other != key and "type" not in holder and holder[other] is not None
        ]
    found += {tool.path for tool in view.inline_tools if len(tool.path) > 2 and _is_run_by_provider(tool)}
    return found


def _drop_stored_items(view: View, draft: Draft) -> list[Path]:
    """A request that is not stored cannot refer to an item that is."""
    found = []
    for path in view.api.reasoning(view):
        item = as_object(value_at(view.body, path))
        if item.get("id") and not (item.get("encrypted_content") or item.get("content")):
            view.api.drop_reasoning(draft, path)
            found.append(path)
    for index, _ in view.entries_where("type", "item_reference"):
        draft.remove_entry(index)
        found.append((view.key, index))
    return found


def _tell_results(view: View, draft: Draft) -> None:
    """Outside its stored conversation a result has no call, so its text is sent as a user's."""
    api, calls = view.api, {call.id for call in view.calls}
    for step in (step for step in view.steps if step.id and step.id not in calls):
        text = words.text_of(api.display.outcome(step).value) or words.FILLER
        draft.set(view.path(step), api.message("user", text) if step.slot == WHOLE else api.text_part(text))


def _without_spare_choice(body: Json, before: View) -> Json:
    api = before.api
    if not as_list(value_at(body, api.tools_path)):
        return without(body, str(api.tools_path[0]), *api.tool_fields, "tool_choice", "parallel_tool_calls")
    after = apis.read(body, api.name)
    draft, names = Draft(after), {tool.name for tool in after.tools}
    for choice in after.choices:
        kind = as_text(as_object(value_at(body, choice.path)).get("type"))
        is_built_in = kind not in ("", "auto", "any", "none", "tool") and not kind.startswith(_CALLERS_OWN)
        if is_built_in or any(name not in names for _, name in choice.names):
            draft.remove(choice.path)
    return draft.body()
