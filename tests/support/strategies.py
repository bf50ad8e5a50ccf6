"""Hypothesis strategies: any JSON, any transcript, and valid requests with parts swapped for any JSON."""

import copy

from hypothesis import strategies as st

from turngate.rules import shipped
from turngate.rules.reference import profile_for

WORDS = (
    *("messages", "input", "role", "content", "type", "id", "name", "tool_calls", "tool_call_id", "call_id", "text"),
    *("function", "tools", "tool_choice", "user", "assistant", "tool", "system", "tool_use", "tool_result", "model"),
    *("function_call", "function_call_output", "extra_body", "object", "properties", "items", "", "\ud83d", "\x1b[2J"),
)
words = st.sampled_from(WORDS)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=12,
)
EXAMPLES = [
    (rule, example)
    for rule in shipped().rules.values()
    for example in (rule.bad, rule.good)
    if isinstance(example.body, dict) and len(str(example.body)) < 3000
]


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@st.composite
def mutated(draw):
    """(api, profile, body)"""
    rule, example = draw(st.sampled_from(EXAMPLES))
    body = copy.deepcopy(example.body)
    for _ in range(draw(st.integers(1, 3))):
        holder, key = draw(st.sampled_from(list(places(body)) or [(body, "model")]))
        holder[key] = draw(any_json)
        if draw(st.integers(0, 4)) == 0:
            del holder[key]
    return example.api, profile_for(rule, example), body


def specs(ids="abc", min_size=0):
    """Transcripts for `bodies.request`, most of them broken."""
    one = st.sampled_from(ids)
    calls = st.lists(one, min_size=1, max_size=3, unique=True)
    entry = st.one_of(
        st.sampled_from(["u:1", "u:2", "a:3"]),
        calls.map(lambda made: f"c:{','.join(made)}"),
        calls.map(lambda made: " ".join([f"c:{','.join(made)}", *(f"r:{id_}" for id_ in made)])),
        st.tuples(st.sampled_from("rrrR"), one).map(":".join),
    )
    return st.lists(entry, min_size=min_size, max_size=7).map(" ".join)
