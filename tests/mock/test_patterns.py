import re

import pytest

from turngate.mock.made_up import value_for


@pytest.mark.parametrize(
    "pattern",
    [
        r"^[A-Z]{3}$",
        r"^\d{4}-\d\d$",
        r"^(cat|dog)s?$",
        r"^[^\sa-z]+@\w+\.com$",
        "^[\u4e00-\u9fff]+$",
        r"^/.*\.py$",
        r"\S",
    ],
)
def test_a_string_matches_its_pattern(pattern):
    assert re.search(pattern, value_for({"type": "string", "pattern": pattern}))


def test_repeats_grow_to_the_least_length():
    assert value_for({"type": "string", "pattern": "^id_[0-9]+$", "minLength": 8}) == "id_00000"


@pytest.mark.parametrize("pattern", ["(", r"\p{L}+", "((a{999}){999}){999}", "(" * 900 + ")" * 900, "a{99999999999}"])
def test_a_pattern_that_cannot_be_followed_is_ignored(pattern):
    assert value_for({"type": "string", "pattern": pattern}) == "example"
