"""Where the newest part of a transcript begins."""

from turngate.model.request.roles import INSTRUCTING
from turngate.model.request.view import RESULT, View


def last_reply(view: View) -> int:
    """Return the index at which the model's last reply begins. It has seen nothing that follows that reply."""
    index, is_assistants = len(view.items), view.api.is_assistants
    while index and not is_assistants(view.items[index - 1]):
        index -= 1
    while index and is_assistants(view.items[index - 1]):
        index -= 1
    return index


def newest_turn(view: View) -> int:
    """Return the index of the last thing that a user said, or of the reply whose results end the transcript."""
    index = len(view.items) - 1
    while index > 0 and view.api.role(view.items[index]) in INSTRUCTING:
        index -= 1
    if index < 0 or view.api.role(view.items[index]) != "user":
        return last_reply(view)
    return last_reply(view) if any(step.kind == RESULT and step.index == index for step in view.steps) else index
