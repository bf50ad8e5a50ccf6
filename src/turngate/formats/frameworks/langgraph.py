"""Reads LangGraph's snapshots and checkpoints. They are named tuples, so JSON has lists and a repr has fields."""

from turngate.model.findings import Path
from turngate.model.json.decoding import as_object, value_at

# These give the place of the config, which identifies each kind, and the place of the graph's state.
_PLACES: tuple[tuple[Path, Path], ...] = (
    ((2,), (0,)),
    (("config",), ("values",)),
    ((0,), (1, "channel_values")),
    (("config",), ("checkpoint", "channel_values")),
)


def state_path(value: object) -> Path | None:
    """Returns where the graph's state is, if `value` is a snapshot or a checkpoint."""
    for config, state in _PLACES:
        if "configurable" in as_object(value_at(value, config)) and type(value_at(value, state)) is dict:
            return state
    return None


def is_unstarted(state: object) -> bool:
    """Tells whether this is the state from before the graph's first step, with which every thread's history opens."""
    return not any(value for key, value in as_object(state).items() if key != "__start__")
