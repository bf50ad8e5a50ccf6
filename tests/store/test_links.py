import pytest

from tests.support.history import bad_reply, body_of, record_of, write
from turngate.store import links
from turngate.store.counts import HOUR
from turngate.telemetry.record import now

AT, RANDOM = now() - HOUR, "call_9fK2mXw81LpZ"


def doubled(call, before="u", client="bot", tool="weather", api="chat", at=AT + 5000):
    return record_of(body_of(f"{before} c:{call},{call} r:{call}", tool, api), at, client, "rejected", api)


def link(database, reply, request):
    """None, or whether the link is certain. The two directions have to agree."""
    write(database, [request, reply])
    origin, sequels = links.caused_by(database, request.as_json()), links.led_to(database, reply.as_json())
    assert [one["request_id"] for one in sequels] == ([request.request_id] if origin else [])
    assert origin is None or origin["request_id"] == reply.request_id
    return origin and origin["certain"]


def test_a_random_id_is_proof_whatever_else_has_changed(database):
    assert link(database, bad_reply(AT, "bot", RANDOM), doubled(RANDOM, "u a u", client="other")) is True


@pytest.mark.parametrize("call", ["call_0", "0", "functions.getWeather:0", "toolu_01", "weather_12"])
def test_a_numbered_id_makes_it_likely(scratch, call):
    assert link(scratch, bad_reply(AT, "bot/1", call), doubled(call, client="bot/2")) is False


@pytest.mark.parametrize(
    ("reply", "request_"),
    [
        (bad_reply(AT, "bot", RANDOM), doubled("call_7hG3nYx92MqA")),
        (bad_reply(AT, "bot", RANDOM, reply_withheld=True), doubled(RANDOM)),
        (bad_reply(AT, "bot", RANDOM), doubled(RANDOM, at=AT - 5000)),
        (bad_reply(AT, "bot", "call_0"), doubled("call_0", client="other")),
        (bad_reply(AT, "bot", "call_0"), doubled("call_0", tool="search")),
        (bad_reply(AT, "bot", "call_0"), doubled("call_0", "u a u")),
        (bad_reply(AT, "bot", "call_0"), doubled("call_0", "u a u", api="responses")),
        (bad_reply(AT, "bot", "call_0", rule="reply_arguments_not_json"), doubled("call_0")),
        (bad_reply(AT, "bot", "call_0", session="a"), doubled("call_0").model_copy(update={"session": "b"})),
    ],
)
def test_the_model_is_not_blamed_for_another_call(scratch, reply, request_):
    assert link(scratch, reply, request_) is None


def test_a_call_may_follow_other_items_of_its_reply(scratch):
    assert link(scratch, bad_reply(AT, "bot", "call_0"), doubled("call_0", "u a", api="responses")) is False


def test_a_call_without_an_id_and_with_a_name_that_was_cut(scratch):
    request = record_of(body_of("u c: r:", "run ls -l"), AT + 5000, "bot")
    assert link(scratch, bad_reply(AT, "bot", "", "run...", "reply_missing_call_id"), request) is False


def test_an_agent_may_be_quicker_than_the_end_of_the_stream(scratch):
    assert link(scratch, bad_reply(AT, "bot", RANDOM), doubled(RANDOM, at=AT - 3)) is True


def test_of_two_replies_that_fit_the_later_one_made_it(scratch):
    earlier = bad_reply(AT - 60_000, "bot", "call_0")
    write(scratch, [earlier])
    assert link(scratch, bad_reply(AT, "bot", "call_0"), doubled("call_0")) is False
    assert links.led_to(scratch, earlier.as_json()) == []


@pytest.mark.parametrize("times", [(0, 100, 200, 300), (0, 200, 100, 300)])
def test_replies_within_a_second_of_each_other_keep_their_links(scratch, times):
    replies = [bad_reply(AT + at, "bot", "call_0") for at in times[::2]]
    requests = [doubled("call_0", at=AT + at) for at in times[1::2]]
    write(scratch, [*replies, *requests])
    for reply in replies:
        first_after = next(one for one in requests if one.timestamp > reply.timestamp)
        assert [one["request_id"] for one in links.led_to(scratch, reply.as_json())] == [first_after.request_id]
