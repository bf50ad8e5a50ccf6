"""The one check of what an edit may do. It compares the caller's request with the edited one, and knows no fix.

An edit that fails it is never sent or written, in any mode, whoever wrote the fix.
"""

from turngate.engine.bounds.options import Named, breach_of_options
from turngate.engine.bounds.said import breach_of_transcript
from turngate.engine.check import Reading
from turngate.model.request.view import View

__all__ = ["Named", "breach", "ends_on_an_empty_turn"]


def breach(before: Reading, after: Reading, named: Named) -> str | None:
    """Say which bound `after` breaks, or return None if it keeps them all."""
    policy = before.context.policy
    pinned = tuple(policy.pin) if policy else ()
    return breach_of_options(before.view, after.view, named, pinned) or breach_of_transcript(before, after)


def ends_on_an_empty_turn(view: View) -> bool:
    """This bound holds only for the finished request, because a later fix may still mend its end."""
    return (
        bool(view.items)
        and view.api.role(view.items[-1]) == "assistant"
        and not (view.api.says_something(view.items[-1]) or view.paused)
    )
