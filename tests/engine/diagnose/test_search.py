"""A diagnosis copes with more than one plain fault, and with a provider that does not simply say yes or no."""

import itertools
import json
import random

import pytest

import turngate
from tests.support.diagnose import BARE, CHECKER, FakeProvider, diagnose, long_request, params, refusing
from turngate import apis
from turngate.apis import APIS
from turngate.engine.diagnose.probing import Reply
from turngate.engine.diagnose.search import Diagnosis
from turngate.model.request.route import Facts

FILTERED = '{"error": {"message": "This content may violate our content policy."}}'
every_api = pytest.mark.parametrize("api", APIS)


def short_request(api):
    return long_request(api, messages=24, tools=6)


def say(body, api, nth, text):
    """Make the nth message that is a user's own say this, and return its place."""
    wire, view = APIS[api], apis.read(body, api)
    results = {step.index for step in view.steps if step.kind == "result"}
    own = [at for at, one in enumerate(view.items) if wire.role(one) == "user" and at not in results]
    own = [at for at in own if "secret_tool" not in json.dumps(view.items[at]) and "_id_" not in str(view.items[at])]
    body[view.key][own[nth]] = wire.message("user", f"secretaa secretbb {text} secretcc.")
    return f"{view.key}[{own[nth]}]"


def entries(diagnosis):
    """List each cause's culprits, with no more of their places than the entry."""
    return [["".join(param.partition("]")[:2]) for param in cause] for cause in params(diagnosis)]


@every_api
def test_a_request_that_works_is_accepted(api):
    diagnosis = diagnose(short_request(api), api, lambda body: None)
    assert (diagnosis.verdict, diagnosis.causes) == ("accepted", [])
    assert diagnosis.prober.spent.probes <= 2


@every_api
@pytest.mark.parametrize("second", [BARE, '{"error": {"message": "Something else is wrong"}}'])
def test_two_causes(api, second):
    body = short_request(api)
    places = [[say(body, api, 1, "\x1b")], [say(body, api, 4, "\x07")]]

    def judge(probe):
        return refusing("\\u001b")(probe) or (refusing("\\u0007")(probe) and second)

    diagnosis = diagnose(body, api, judge)
    assert entries(diagnosis) == places
    assert [cause.culprits[0].value for cause in diagnosis.causes] == ["\x1b", "\x07"]
    assert len(diagnosis.remedy.edits) == 2


@every_api
def test_a_cause_that_needs_two_things_together(api):
    body = short_request(api) | {"odd_option": True}
    place = say(body, api, 3, "\x1b")
    diagnosis = diagnose(body, api, refusing("\\u001b", "odd_option"))
    assert entries(diagnosis) == [["odd_option", place]]
    assert [edit.param for edit in diagnosis.remedy.edits] == ["odd_option"]  # That loses none of the user's text.
    assert "secret" not in json.dumps(diagnosis.smallest.smallest)


@every_api
def test_a_limit_on_the_number_of_tools(api):
    def judge(probe):
        return BARE if len(apis.read(probe, api).tools) > 12 else None

    diagnosis = diagnose(long_request(api, messages=24), api, judge)
    ((culprit,),) = [cause.culprits for cause in diagnosis.causes]
    assert (culprit.path, culprit.kind, culprit.value) == (APIS[api].tools_path, "count", 13)
    assert "secret" not in json.dumps(diagnosis.smallest.smallest)


@every_api
def test_a_limit_on_the_number_of_messages(api):
    key = APIS[api].transcript_key
    diagnosis = diagnose(long_request(api, 40, 3), api, lambda probe: BARE if len(probe[key]) > 20 else None)
    ((culprit,),) = [cause.culprits for cause in diagnosis.causes]
    assert (culprit.path, culprit.kind) == ((key,), "count")
    assert 20 < culprit.value <= 23


@every_api
def test_a_limit_on_the_size(api):
    body = long_request(api, 40, 3)
    limit = len(json.dumps(body)) * 2 // 3
    diagnosis = diagnose(body, api, lambda probe: BARE if len(json.dumps(probe)) > limit else None)
    assert [[one.kind for one in cause.culprits] for cause in diagnosis.causes] == [["size"]]
    assert "secret" not in json.dumps(diagnosis.smallest.smallest)


def test_a_limit_on_one_texts_length():
    body = short_request("chat")
    place = say(body, "chat", 2, "secretdd " * 600)
    diagnosis = diagnose(
        body, "chat", lambda probe: any(len(one["content"] or "") > 4000 for one in probe["messages"]) and BARE
    )
    assert (entries(diagnosis), diagnosis.causes[0].culprits[0].kind) == ([[place]], "length")


def test_an_error_that_says_too_large_costs_no_long_accepted_probe():
    body = long_request("chat")
    error = '{"error": {"message": "prompt is too long: 210000 tokens > 200000 maximum"}}'
    diagnosis = diagnose(body, "chat", lambda probe: len(probe["messages"]) > 100 and error)
    assert diagnosis.causes[0].culprits[0].kind == "size"
    assert diagnosis.prober.spent.accepted_bytes < len(json.dumps(body)) / 10


def test_another_error_is_not_taken_for_the_same_one():
    body = short_request("chat")
    place = say(body, "chat", 4, "\x1b")

    def judge(probe):
        other = "temperature" not in probe and '{"error": {"message": "A temperature is wanted here"}}'
        return refusing("\\u001b")(probe) or other

    assert entries(diagnose(body, "chat", judge)) == [[place]]


@every_api
@pytest.mark.parametrize("seed", range(4))
def test_an_error_that_comes_by_chance_blames_nothing(api, seed):
    chance = random.Random(seed)
    answers = itertools.chain([True], iter(lambda: chance.random() < 0.5, None))
    diagnosis = diagnose(short_request(api), api, lambda probe: next(answers) and BARE)
    assert (diagnosis.verdict, diagnosis.remedy) == ("unknown", None)
    assert "comes and goes" in " ".join(diagnosis.notes)


@every_api
def test_a_fault_that_is_refused_only_at_times_is_found(api):
    body, answers = short_request(api), itertools.cycle([True, False])
    place = say(body, api, 2, "\x1b")
    diagnosis = diagnose(body, api, lambda probe: refusing("\\u001b")(probe) and next(answers) and BARE, budget=80)
    assert entries(diagnosis) == [[place]]
    assert "comes and goes" in " ".join(diagnosis.notes)


@every_api
def test_a_rate_limit_is_waited_out(api):
    body, calls = short_request(api), itertools.count(1)
    place = say(body, api, 2, "\x1b")

    def judge(probe):
        return Reply(429, b"Slow down", 7) if next(calls) in (1, 5, 6) else refusing("\\u001b")(probe)

    diagnosis = diagnose(body, api, judge)
    assert (entries(diagnosis), diagnosis.prober.provider.waits) == ([[place]], [7, 7, 7])


@pytest.mark.parametrize(
    ("reply", "probes", "said"),
    [
        (Reply(429, b"Slow down", 3600), 1, "try again later"),
        (Reply(503, b"Overloaded"), 4, "try again later"),
        (Reply(401, b"Wrong key"), 1, "refused the key"),
        (Reply(404, b"Not Found"), 1, "does not know the model or the route"),
        (Reply(400, BARE.encode()), 10, "even the barest request"),
    ],
)
def test_an_error_that_is_not_about_the_request_ends_the_search(reply, probes, said):
    diagnosis = diagnose(short_request("chat"), "chat", lambda probe: reply)
    assert diagnosis.verdict == "unknown"
    assert said in diagnosis.notes[-1]
    assert diagnosis.prober.spent.probes <= probes


@every_api
def test_what_is_known_at_ctrl_c_stays(api):
    body, calls = short_request(api), itertools.count(1)
    place = say(body, api, 2, "POISON")

    def judge(probe):
        if next(calls) > 10:
            raise KeyboardInterrupt
        return refusing("POISON")(probe)

    diagnosis = Diagnosis(body, api, Facts("m", routed=True), CHECKER, FakeProvider(judge))
    with pytest.raises(KeyboardInterrupt):
        diagnosis.run()
    assert entries(diagnosis) == [[place]]
    assert "POISON" in json.dumps(diagnosis.smallest.smallest)
    assert diagnosis.smallest.holds_text or "secret" not in json.dumps(diagnosis.smallest.smallest)


@pytest.mark.parametrize("budget", [1, 2, 3, 5, 8, 11, 14, 17])
def test_the_budget_holds_and_no_wrong_place_is_named(budget):
    body = short_request("chat")
    place = say(body, "chat", 2, "POISON")
    diagnosis = diagnose(body, "chat", refusing("POISON"), budget)
    assert len(diagnosis.prober.provider.sent) <= budget
    assert entries(diagnosis) in ([], [[place]])
    assert diagnosis.remedy or "--max-probes" in " ".join(diagnosis.notes)
    assert "further cause" not in " ".join(diagnosis.notes)


@every_api
def test_a_content_filter_gets_only_the_conversation_as_it_stood(api):
    body, key = short_request(api), APIS[api].transcript_key
    place = say(body, api, 3, "POISON")
    diagnosis = diagnose(body, api, lambda probe: refusing("POISON")(probe) and FILTERED)
    assert (params(diagnosis), diagnosis.remedy, diagnosis.smallest.smallest) == ([[place]], None, None)
    for probe in diagnosis.prober.provider.sent:
        assert probe[key][:-1] == body[key][: len(probe[key]) - 1]
        assert probe[key][-1] in (body[key][len(probe[key]) - 1], APIS[api].message("user", "x"))


def test_a_filter_behind_another_fault_is_not_narrowed_down():
    body = short_request("chat") | {"odd_option": True}
    say(body, "chat", 3, "POISON")
    diagnosis = diagnose(
        body, "chat", lambda probe: refusing("odd_option")(probe) or (refusing("POISON")(probe) and FILTERED)
    )
    assert (params(diagnosis), diagnosis.remedy) == ([["odd_option"]], None)
    assert "content filter" in diagnosis.notes[-1]


@every_api
def test_every_probe_keeps_its_pairs_whole_and_asks_for_little(api):
    body = short_request(api)
    say(body, api, 3, "\x1b")
    for probe in diagnose(body, api, refusing("\\u001b")).prober.provider.sent:
        assert turngate.check(probe, api).ok
        assert "900" not in json.dumps(probe).replace("name900", "")


def test_a_probe_stores_nothing_joins_nothing_and_runs_no_tool():
    body = short_request("responses") | {"previous_response_id": "resp_1", "background": True, "store": True}
    body["tools"] += [{"type": "web_search"}, {"type": "mcp", "server_label": "a", "server_url": "https://a.example"}]
    place = say(body, "responses", 3, "\x1b")
    diagnosis = diagnose(body, "responses", refusing("\\u001b"))
    assert entries(diagnosis) == [[place]]
    for probe in diagnosis.prober.provider.sent:
        assert probe["store"] is False
        assert {"previous_response_id", "background"}.isdisjoint(probe)
        assert {tool["type"] for tool in probe.get("tools", ())} <= {"function"}


@pytest.mark.parametrize(
    ("api", "tool", "word"),
    [
        ("messages", {"type": "web_search_20250305", "name": "web_search"}, "web_search"),
        ("responses", {"type": "code_interpreter", "container": {"type": "auto"}}, "code_interpreter"),
        ("gemini", {"googleSearch": {}}, "googleSearch"),
    ],
)
def test_a_request_is_not_called_accepted_if_part_of_it_could_not_be_sent(api, tool, word):
    body = short_request(api)
    body["tools"].append(tool)
    diagnosis = diagnose(body, api, refusing(word))
    assert diagnosis.verdict == "unknown"
    assert "which no probe may hold" in diagnosis.notes[-1]


def test_no_text_is_sent_without_the_requests_restrictions():
    body = short_request("chat") | {"provider": {"zdr": True}}
    say(body, "chat", 3, "\x1b")
    sent = diagnose(body, "chat", refusing("\\u001b")).prober.provider.sent
    assert [probe for probe in sent if "secret" in json.dumps(probe) and probe.get("provider") != {"zdr": True}] == []


@pytest.mark.parametrize(("counting", "most"), [(True, 1), (Reply(200), 20), (Reply(404, b"Not Found"), 20)])
def test_the_free_route_is_used_only_if_it_draws_the_same_error(counting, most):
    body = short_request("messages")
    place = say(body, "messages", 3, "\x1b")
    diagnosis = diagnose(body, "messages", refusing("\\u001b"), counts=counting)
    assert entries(diagnosis) == [[place]]
    assert len(diagnosis.prober.taken) <= most
    assert (len(diagnosis.prober.provider.counted) > 1) == (counting is True)


def test_an_output_limit_is_blamed_though_probes_lower_it():
    diagnosis = diagnose(short_request("chat"), "chat", lambda probe: probe.get("max_tokens", 0) > 500 and BARE)
    assert params(diagnosis) == [["max_tokens"]]


def test_the_edit_loses_nothing_where_rescue_has_such_a_one():
    body = short_request("chat")
    body["messages"].append({"role": "user", "content": "And more."})

    def judge(probe):
        return ("user", "user") in itertools.pairwise(one["role"] for one in probe["messages"]) and BARE

    remedy = diagnose(body, "chat", judge).remedy
    assert remedy.by_rescue
    assert not any(edit.lossy for edit in remedy.edits)


def test_a_fault_that_stands_in_many_places_is_one_cause():
    body = short_request("chat")
    for tool in body["tools"]:
        tool["function"]["parameters"]["properties"]["secret_1"]["format"] = "uri"
        tool["function"]["parameters"]["properties"]["secret_2"]["format"] = "date"
    diagnosis = diagnose(body, "chat", refusing('"uri"'))
    assert params(diagnosis) == [["tools[0].function.parameters.properties.secret_1.format"]]
    assert len(diagnosis.remedy.edits) == len(body["tools"])


def test_every_id_of_a_refused_form_is_one_cause():
    def judge(probe):
        return any(len(call.id) != 9 for call in apis.read(probe, "chat").calls) and BARE

    diagnosis = diagnose(short_request("chat"), "chat", judge)
    assert [[(one.path[-1], one.kind) for one in cause.culprits] for cause in diagnosis.causes] == [[("id", "form")]]
    assert diagnosis.remedy is not None


def test_a_cause_that_was_taken_out_stays_out():
    body = short_request("chat")
    body["messages"][0]["odd_one"] = body["messages"][-1]["odd_two"] = True
    diagnosis = diagnose(body, "chat", lambda probe: refusing("odd_one")(probe) or refusing("odd_two")(probe))
    assert [cause.culprits[0].path[-1] for cause in diagnosis.causes] == ["odd_one", "odd_two"]
    assert diagnosis.notes == []


def test_broken_arguments_are_blamed_and_not_their_turn():
    body = short_request("chat")
    at = next(at for at, one in enumerate(body["messages"]) if "tool_calls" in one)
    body["messages"][at]["tool_calls"][0]["function"]["arguments"] = '{"secret_0": '

    def judge(probe):
        calls = (call for one in probe["messages"] for call in one.get("tool_calls", ()))
        return any(not call["function"]["arguments"].endswith("}") for call in calls) and BARE

    assert params(diagnose(body, "chat", judge)) == [[f"messages[{at}].tool_calls[0].function.arguments"]]
