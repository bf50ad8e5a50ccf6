"""On Gemini and Converse, a fix writes nothing that the provider refuses, and keeps each speaker's authority."""

import pytest

import turngate
from tests.rules.apis.test_gemini_rules import CALL, RESULT, G, asks, model, user
from tests.support import native

C = "converse"
OPENS = {"functionCall": {"name": "f", "willContinue": True}}
GOES_ON = {"functionCall": {"partialArgs": [{"jsonPath": "$.city", "stringValue": "Oslo"}], "willContinue": True}}
ENDS = {"functionCall": {}}
PIECES = (model(OPENS), model(GOES_ON), model(ENDS))


def rules(body, api=G, **options):
    return [finding.rule for finding in turngate.check(body, api, **options).findings]


def with_id(part, call_id):
    return {"functionCall": {**part["functionCall"], "id": call_id}}


def shape(body):
    return [[next(iter(part)) for part in entry["parts"]] for entry in body["contents"]]


@pytest.mark.parametrize(
    "turn",
    [
        PIECES,
        (model(OPENS, GOES_ON, ENDS),),
        (model(OPENS), model({"function_call": {"name": "f", "will_continue": False}})),
    ],
)
def test_the_pieces_of_a_call_are_one_call(turn):
    assert rules(asks(user("Hi"), *turn, user(RESULT)), profile="vertex") == []
    assert rules(asks(user("Hi"), *turn, *turn, user(RESULT))) == ["unanswered_tool_call"]


@pytest.mark.parametrize(
    ("rest", "rule"),
    [
        ((model(native.call(G, "g")), user(RESULT)), "unanswered_tool_call"),
        ((user(RESULT), model(ENDS)), "invalid_shape"),
        ((model({"functionCall": 7}), user(RESULT)), "invalid_shape"),
    ],
)
def test_what_is_no_piece_of_the_open_call(rest, rule):
    assert rules(asks(user("Hi"), model(OPENS), *rest)) == [rule]


def test_a_call_in_pieces_is_answered_and_dropped_whole():
    body = asks(user("Hi"), *PIECES, user("Well?"))
    answered = turngate.repair(body, G).body
    assert shape(answered) == [["text"], *[["functionCall"]] * 3, ["functionResponse"], ["text"]]
    assert turngate.repair(body, G, repair_unanswered="drop").body == asks(user("Hi"), user("Well?"))


def test_a_call_in_pieces_is_repeated_whole_for_its_late_response():
    repaired = turngate.repair(asks(user("Hi"), *PIECES, user("Well?"), model("Wait."), user(RESULT)), G)
    assert repaired.body["contents"][-2]["parts"][1:] == [OPENS, GOES_ON, ENDS]


def test_the_pieces_of_a_call_keep_one_id():
    turn = model(with_id(OPENS, "a"), with_id(GOES_ON, "a"), ENDS), user(native.result(G, id="a"))
    first, second, third = turngate.repair(asks(user("Hi"), *turn, *turn), G).body["contents"][3]["parts"]
    assert first["functionCall"]["id"] == second["functionCall"]["id"] != "a"
    assert third == ENDS


def test_text_beside_a_response_begins_no_new_task():
    signed = {**CALL, "thoughtSignature": "c2ln"}
    for between, found in (([user("And?", RESULT)], ["thought_signature_missing"]), ([user(RESULT), user("And?")], [])):
        body = asks(user("Hi"), model(CALL), *between, model(signed), user(RESULT), model="gemini-3-pro")
        assert rules(body, profile="gemini") == found


@pytest.mark.parametrize("later", [[user(RESULT)], []])
def test_no_fix_leaves_text_after_the_responses_whatever_the_model(later):
    repaired = turngate.repair(asks(user("Hi"), model(CALL, CALL), user(RESULT, "Hurry."), *later), G)
    assert shape(repaired.body)[2:] == [["functionResponse"] * 2, ["text"]]


def system(*parts):
    return native.entry(G, "system", *parts)


def rescued(body, api=G, **options):
    return turngate.repair(body, api, profile=native.PROFILES[api], error="Bad request", **options)


@pytest.mark.parametrize("at", range(4))
def test_system_text_joins_the_instructions(at):
    entries = [user("Hi"), model("Yes?"), user("Prices?")]
    body = asks(*entries[:at], system("No prices."), *entries[at:], system_instruction=user("Be brief."))
    assert rescued(body).body == asks(*entries, system_instruction=user("Be brief.", "No prices."))


def test_system_text_joins_the_instructions_on_converse():
    ask, fields = native.entry(C, "user", "Hi"), {"modelId": native.MODELS[C]}
    body = native.body(C, native.entry(C, "system", "No prices."), ask, **fields)
    assert rescued(body, C).body == native.body(C, ask, system=[{"text": "No prices."}], **fields)


@pytest.mark.parametrize(
    "body",
    [
        asks(system("No prices."), user("Hi"), cachedContent="cachedContents/1"),
        asks(system("No prices."), user("Hi"), systemInstruction="Be brief."),
        asks(system({"fileData": {"fileUri": "gs://a/b"}}), user("Hi")),
        asks(user("Hi"), model("Yes?"), system("Go on.")),
        asks(system("Go.")),
    ],
)
def test_system_text_becomes_the_users_only_by_a_lossy_fix(body):
    assert rescued(body).edits == []
    assert [(edit.rule, edit.lossy) for edit in rescued(body, lossy=True).edits] == [("role_unknown", True)]


@pytest.mark.parametrize("content", ["", " \n"])
def test_an_empty_result_gets_no_empty_text(content):
    body = native.request(C, "u c:f r:f")
    body["messages"][2]["content"][0]["toolResult"]["content"] = content
    repaired = turngate.repair(body, C, profile="bedrock")
    assert repaired.body["messages"][2]["content"][0]["toolResult"]["content"] == [{"text": "The tool gave no output."}]


@pytest.mark.parametrize(
    ("api", "profile", "named"),
    [
        (C, "bedrock", {"modelId": "us.meta.llama3-3-70b-instruct-v1:0"}),
        (C, "bedrock", {"modelId": native.MODELS[C]}),
        (G, "vertex", {"model": "gemini-3.8-flash-image"}),
    ],
)
@pytest.mark.parametrize("unanswered", ["answer", "drop"])
@pytest.mark.parametrize(
    "spec",
    ["u c:f u", "u c:f,g r:f u", "u c:f u r:f", "u c:f,g r:f u r:g", "u c:f c:g r:g", "u c:f u a r:f", "r:f a u"],
)
def test_a_repair_sets_off_none_of_the_profiles_warnings(api, profile, named, spec, unanswered):
    body = native.request(api, spec, **named)
    repaired = turngate.repair(body, api, profile=profile, repair_unanswered=unanswered)
    assert repaired.edits
    assert {finding.rule for finding in repaired.report.findings} <= {*rules(body, api, profile=profile)}


def test_no_fix_guesses_who_an_unknown_role_is():
    assert rescued(asks(user("Hi"), native.entry(G, "critic", "Too long.")), lossy=True).edits == []
