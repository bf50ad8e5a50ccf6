import pytest

from tests.support.shorthand import (
    claude,
    mended,
    responses,
)
from tests.support.sites import Site, assert_site
from turngate.apis.messages.examples import claude_round_trip
from turngate.model.examples import ASK, say, text

ON, OFF = {"type": "enabled", "budget_tokens": 2000}, {"type": "disabled"}
BOUND = "messages.3.content.0: this block is bound to a different conversation"


def turns(*signatures, **fields):
    """A turn for each signature, with no thinking where that is None."""
    thoughts = ([{"type": "thinking", "thinking": "Clouds.", "signature": one}] if one else [] for one in signatures)
    return claude(
        ASK, *(entry for thought in thoughts for entry in (say("assistant", [*thought, text("Yes.")]), ASK)), **fields
    )


SITES = [
    Site(
        "reasoning_refused",
        "messages",
        "generic",
        turns("a", "b"),
        "messages[1].content[0]",
        "refuses this reasoning",
        turns(None),
        turns(None, None),
        "Invalid `signature` in `thinking` block",
    ),
    Site(
        "reasoning_refused",
        "messages",
        "generic",
        turns("a", "b", "c"),
        "messages[3].content[0]",
        "refuses this reasoning",
        turns("a", "b", thinking={**ON, "block_binding": {}}),
        turns("a", None, None),
        BOUND,
    ),
    Site(
        "thinking_required",
        "messages",
        "generic",
        claude(*turns("a")["messages"], *claude_round_trip()[1:], thinking=ON),
        "messages[3]",
        "has calls without it",
        claude(thinking=ON),
        claude(*turns(None)["messages"], *claude_round_trip()[1:], thinking=OFF),
        "a final `assistant` message must start with a thinking block",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


def test_reasoning_stays_when_it_is_a_summary_that_cannot_be_read():
    summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA"}
    body = responses(
        summary, ASK, {"type": "reasoning", "summary": [], "encrypted_content": "gAAAA"}, say("assistant", "Yes."), ASK
    )
    assert mended(body, "responses", error="The encrypted content for item cmp_1 could not be verified.") is None
