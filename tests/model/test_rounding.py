import random

import pytest

from turngate.model.json.decoding import decode, decode_again, may_round


def number(rng):
    def digits(most):
        return "".join(rng.choices("0123456789", k=rng.randint(1, most)))

    fraction = rng.choice(["", f".{digits(12)}", f".{'0' * rng.randint(1, 400)}1"])
    exponent = rng.choice(["", rng.choice("eE") + rng.choice(["", "+", "-"]) + digits(4)])
    return f"{rng.choice(['', '-'])}{int(digits(rng.choice([1, 10, 20])))}{fraction}{exponent}"


def test_no_number_is_rounded_unnoticed():
    rng, rounded, cleared = random.Random(1), 0, 0
    for _ in range(5000):
        data = rng.choice(['{"a":%s}', '{"a":[%s]}', '{"a":[1,%s,2]}', '{"a":\t%s\r\n}', '{"a":\n%s }']) % number(rng)
        is_rounded = decode(data.encode()).value != decode_again(data.encode())
        assert may_round(data.encode()) or not is_rounded, data
        rounded += is_rounded
        cleared += not may_round(data.encode())
    assert rounded > 500 and cleared > 500


@pytest.mark.parametrize("data", [b'{"temperature":0.7,"p":1e-07}', b'{"id":"call_3e1234a1234567890123456"}'])
def test_ordinary_numbers_and_ids_need_no_second_parse(data):
    assert not may_round(data)
