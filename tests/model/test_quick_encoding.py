import pytest

from turngate.model.json.decoding import decode, encode_quickly


@pytest.mark.parametrize(
    "data",
    [b'{"a":[0.1234567890123456789012,1e999]}', b'{"a":"\\ud83d"}', b'{"a":["\xc3\xa9\\n",1.5,null,%d]}' % 10**30],
)
def test_what_was_read_is_written_back(data):
    assert encode_quickly(decode(data, exact=True).value) == data
