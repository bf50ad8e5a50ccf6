import re

import pytest

from turngate.model.request.call_ids import new_id, plain_id


@pytest.mark.parametrize(
    ("old", "form"), [("a1B2c3D4e", "[0-9a-f]{9}"), ("call_1", "call_1_[0-9a-f]{8}"), ("c" * 64, "c{31}_[0-9a-f]{8}")]
)
def test_a_new_id_fits_where_the_old_one_did(old, form):
    assert re.fullmatch(form, new_id(old, 1))
    assert new_id(old, 1) != new_id(old, 2)


def test_plain_ids_stay_the_same_from_release_to_release():
    assert plain_id("abc") == "ba7816bf8"  # The start of its SHA-256.


def test_plain_ids_stay_apart_by_half_a_surrogate_pair():
    assert plain_id("a\ud800") != plain_id("a\ud801")
