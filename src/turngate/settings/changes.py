"""Works out which changes of settings a running server can apply."""

from typing import NamedTuple

from turngate.settings import DEFAULT_UPSTREAM, Settings

# Every other setting is built into a socket, a process, a budget or the store.
RELOADABLE = frozenset(
    (
        *("upstream", "upstreams", "mode", "replies", "profile", "profiles", "history", "repair_unanswered"),
        *("rescue_attempts", "trim"),
        *("rules", "plugins", "providers", "policy", "extra_body", "clients", "rejection_note", "max_requests"),
        *("api_key_env", "aws_sign", "client_token", "admin_token", "allowed_hosts"),
        *("forward_proxy", "ca_file", "connect_timeout", "drain_timeout"),
    )
)


class Changes(NamedTuple):
    settings: Settings  # These are the wanted settings, without the changes that need a restart.
    changed: tuple[str, ...] = ()
    needs_restart: tuple[str, ...] = ()


def changes(running: Settings, wanted: Settings, started: Settings) -> Changes:
    """An upstream that was not there at the start needs a restart too: the metrics have no series for it."""
    held = {name: getattr(running, name) for name in _differing(running, wanted) if name not in RELOADABLE}
    if started.upstream is None and wanted.upstream is not None:
        held["upstream"] = None
    added = [name for name in wanted.upstreams if name not in (*started.upstreams, DEFAULT_UPSTREAM)]
    upstreams = {name: own for name, own in wanted.upstreams.items() if name not in added}
    settings = wanted.model_copy(update={**held, "upstreams": upstreams})
    return Changes(settings, _differing(running, settings), (*held, *(f"upstreams.{name}" for name in added)))


def _differing(old: Settings, new: Settings) -> tuple[str, ...]:
    def differs(name: str) -> bool:
        before, after = getattr(old, name), getattr(new, name)
        if name in ("plugins", "providers") and getattr(old.sources, name) != getattr(new.sources, name):
            return True  # The text of a file has changed.
        # The first pattern that fits wins, so their order counts.
        return bool(before != after or (name in ("clients", "profiles") and list(before) != list(after)))

    return tuple(filter(differs, Settings.model_fields))
