"""Gives each call and response the key by which it is paired. Ids are optional on this API, and often absent.

A call without one is known by its name and its number among the calls of that name: "get_weather#2". A response takes
the key of its call, which is found by id, else by name and order, and else by order alone.
"""

from collections import defaultdict, deque
from collections.abc import Iterator

from turngate.apis.gemini.spelling import field
from turngate.model.json.decoding import as_object, as_text
from turngate.model.request.view import CALL, RESULT, Step


def own_id(step: Step) -> str:
    """Some frameworks fill the id with the function's name, which tells no two calls apart."""
    inner = as_object(field(step.raw, "functionCall" if step.kind == CALL else "functionResponse"))
    written = as_text(inner.get("id"))
    return "" if written == step.name else written


def give_keys(steps: list[Step]) -> None:
    """Gives each step its pairing key. On entry, a step has its own id or none."""
    if all(step.id for step in steps if step.kind in (CALL, RESULT)):
        return
    numbers: defaultdict[str, int] = defaultdict(int)
    waiting: defaultdict[str, deque[Step]] = defaultdict(deque)  # These calls were left unanswered in their own turn.
    strays: defaultdict[str, deque[Step]] = defaultdict(deque)  # These responses have found no call.
    for calls, responses in _turns(steps):
        for call in calls:
            numbers[call.name] += 1
            call.id = call.id or f"{call.name}#{numbers[call.name]}"
        open_calls, surplus = _match(calls, responses)
        for response in surplus:
            if waiting[response.name]:
                response.id = waiting[response.name].pop().id
            elif not response.id:
                response.id = f"{response.name}#?"
                strays[response.name].append(response)
        for call in open_calls:
            if strays[call.name] and strays[call.name][0].index < call.index:
                strays[call.name].popleft().id = call.id
            else:
                waiting[call.name].append(call)


def _turns(steps: list[Step]) -> Iterator[tuple[list[Step], list[Step]]]:
    """Returns the calls of each turn, with the responses that come before the next turn's."""
    calls: list[Step] = []
    responses: list[Step] = []
    for step in steps:
        if step.kind == CALL:
            if responses or (calls and calls[0].turn != step.turn):
                yield calls, responses
                calls, responses = [], []
            calls.append(step)
        elif step.kind == RESULT:
            responses.append(step)
    yield calls, responses


def _match(calls: list[Step], responses: list[Step]) -> tuple[list[Step], list[Step]]:
    """Returns the calls and the responses that are left over."""
    if len(calls) == len(responses) == 1 and not responses[0].id:  # This is by far the commonest turn.
        responses[0].id = calls[0].id
        return [], []
    called, answered = {call.id for call in calls}, {response.id for response in responses}
    open_calls = [call for call in calls if call.id not in answered]
    # A response with an id of its own can only be for a call that has none.
    any_is_bare = any(not own_id(call) for call in open_calls)
    loose = [one for one in responses if not one.id or (one.id not in called and any_is_bare)]
    by_name: defaultdict[str, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for step in (*open_calls, *loose):
        by_name[step.name][step.kind == RESULT].append(step)
    taken: set[int] = set()
    for own_calls, own_responses in by_name.values():
        _join(own_calls, own_responses, taken)
    names = {call.name for call in calls}
    misnamed = [one for one in loose if id(one) not in taken and one.name not in names]
    _join([call for call in open_calls if id(call) not in taken], misnamed, taken)
    return [call for call in open_calls if id(call) not in taken], [one for one in loose if id(one) not in taken]


def _join(calls: list[Step], responses: list[Step], taken: set[int]) -> None:
    """Pairs calls with responses in order. If responses are too few, they go to the calls of the latest entries."""
    nearest = sorted(calls, key=lambda call: -call.index)[: len(responses)]
    for call, response in zip(sorted(nearest, key=lambda call: (call.index, call.slot)), responses, strict=False):
        response.id = call.id
        taken.update((id(call), id(response)))
