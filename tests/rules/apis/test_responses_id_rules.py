"""The rules on the ids of Responses items, and on the state that they refer to."""

import pytest

import turngate
from tests.rules.apis.cases import Case, assert_case
from turngate.apis.responses.examples import OUTPUT, function_call, responses
from turngate.model.edits.fixes import UNKNOWN_OUTCOME
from turngate.model.examples import ASK, say

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
SEALED = {**THOUGHT, "encrypted_content": "gAAAAB"}
SEARCH = {"type": "web_search_call", "id": "search_1", "action": {"query": "rain"}}
IN_WORDS = say("assistant", '(An earlier web_search_call step: {"action":{"query":"rain"}})')
SUMMARY = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAAB"}
SHELL = {"type": "local_shell_call", "call_id": "c" * 65}
UNKNOWN = {**OUTPUT, "output": UNKNOWN_OUTCOME}
UNANSWERED = "No tool output found for function call call_1."
GOES_ON = {"previous_response_id": "resp_1"}


def called(*before, **fields):
    return responses(ASK, *before, function_call(**fields), OUTPUT)


def reference(item_id):
    return {"type": "item_reference", "id": item_id}


CASES = [
    Case(
        "item_id_prefix",
        "openai",
        called(id="call_1"),
        "input[1].id",
        'the id "call_1" of a function_call must start with "fc"',
        called(id="fc_1"),
        safe=called(),
    ),
    Case(
        "item_id_prefix",
        "openai",
        responses({**ASK, "id": "1"}),
        "input[0].id",
        'of a message must start with "msg"',
        responses({**ASK, "id": "msg_1"}),
        safe=responses(),
    ),
    Case(
        "item_id_prefix",
        "openai",
        called(id="fc_1|2"),
        "input[1].id",
        "only letters, digits, _ and -",
        called(id="fc_1-2"),
        safe=called(),
        warns=True,
    ),
    Case(
        "item_id_prefix",
        "openai",
        called({**THOUGHT, "id": "x"}, id="fc_1"),
        "input[1].id",
        'must start with "rs"',
        called(THOUGHT, id="fc_1"),
        lossy=called(),
    ),
    Case(
        "item_id_prefix",
        "openai",
        responses(ASK, SEARCH, ASK),
        "input[1].id",
        'must start with "ws"',
        responses(ASK, {**SEARCH, "id": "ws_1"}, ASK),
        lossy=responses(ASK, IN_WORDS, ASK),
        warns=True,
    ),
    Case(
        "item_id_length",
        "openai",
        called(id="fc" + "1" * 63),
        "input[1].id",
        "has 65 characters, and this provider takes 64",
        called(id="fc" + "1" * 62),
        safe=called(),
    ),
    Case(
        "item_id_length",
        "openai",
        responses({**SUMMARY, "id": "c" * 65}, ASK),
        "input[0].id",
        "has 65 characters",
        responses(SUMMARY, ASK),
    ),
    Case(
        "item_id_length",
        "openai",
        responses(ASK, SHELL, {"type": "local_shell_call_output", "id": "c" * 65, "output": "rain"}),
        "input[2].id",
        "has 65 characters",
        called(),
    ),
    Case(
        "duplicate_item_id",
        "openai",
        called(THOUGHT, THOUGHT, id="fc_1"),
        "input[2].id",
        'the id "rs_1" is also that of input[1]',
        called(THOUGHT, {**THOUGHT, "id": "rs_2"}, id="fc_1"),
        safe=called(THOUGHT, id="fc_1"),
    ),
    Case(
        "duplicate_item_id",
        "openai",
        responses(*[{**ASK, "id": "msg_1"}] * 2),
        "input[1].id",
        "is also that of input[0]",
        responses(ASK, ASK),
        safe=responses({**ASK, "id": "msg_1"}, ASK),
    ),
    Case(
        "reasoning_without_follower",
        "openai",
        responses(ASK, THOUGHT, ASK),
        "input[1]",
        '"rs_1" lacks the item that was generated with it',
        responses(ASK, THOUGHT),
        lossy=responses(ASK, ASK),
        warns=True,
    ),
    Case(
        "reasoning_without_follower",
        "openai",
        called(THOUGHT),
        "input[1]",
        "lacks the item",
        called(THOUGHT, id="fc_1"),
        lossy=called(),
        warns=True,
    ),
    Case(
        "unstored_item_reference",
        "openai",
        responses(ASK, reference("msg_1"), store=False),
        "input[1].id",
        'store is false, so "msg_1" may not be found',
        responses(ASK, reference("msg_1")),
        warns=True,
    ),
    Case(
        "unstored_item_reference",
        "openai",
        responses(ASK, reference("rs_1"), store=False),
        "input[1].id",
        '"rs_1" may not be found',
        responses(ASK, SEALED, store=False),
        lossy=responses(store=False),
        warns=True,
    ),
    Case(
        "unstored_item_reference",
        "openai",
        responses(ASK, THOUGHT, {**SEARCH, "id": "ws_1"}, store=False),
        "input[1].id",
        '"rs_1" may not be found',
        responses(ASK, THOUGHT),
        lossy=responses(ASK, {**SEARCH, "id": "ws_1"}, store=False),
        warns=True,
    ),
    Case(
        "previous_response_id_format",
        "openai",
        responses(previous_response_id="resp_{{id}}"),
        "previous_response_id",
        'must start with "resp"',
        responses(previous_response_id="caresp_1"),
    ),
    Case(
        "previous_response_with_conversation",
        "openai",
        responses(conversation="conv_1", **GOES_ON),
        "conversation",
        "cannot be used together",
        responses(conversation=None, **GOES_ON),
    ),
    Case(
        "item_id_refused",
        "openai",
        called(id="fc_1"),
        "input[1].id",
        'does not take the id "fc_1"',
        called(),
        safe=called(),
        error="Item with id 'fc_1' not found.",
    ),
    Case(
        "item_id_refused",
        "openai",
        responses(ASK, SEALED),
        "input[1].id",
        'does not take the id "rs_1"',
        responses(ASK, {**SEALED, "id": "rs_2"}),
        lossy=responses(),
        error="Item with id 'rs_1' not found.",
    ),
    Case(
        "item_id_refused",
        "openai",
        called(id="fc_1"),
        "input[1].id",
        'the id "fc_1"',
        responses(ASK, THOUGHT),
        safe=called(),
        error="Item 'fc_1' was provided without its required 'reasoning' item: 'rs_9'.",
    ),
    Case(
        "item_id_refused",
        "openai",
        called(id="fc_1"),
        "input[1].id",
        'the id "fc_1"',
        called(SUMMARY, id="fc_1"),
        safe=called(),
        error="Item with id 'cmp_1' not found.",
    ),
    Case(
        "previous_response_not_found",
        "openai",
        responses(**GOES_ON),
        "previous_response_id",
        "does not hold this response",
        responses(),
        error="Previous response with id 'resp_1' not found.",
    ),
    Case(
        "stored_call_unanswered",
        "openai",
        responses(input="Hi", **GOES_ON),
        "input",
        "a call that the provider holds has no output",
        responses(OUTPUT, **GOES_ON),
        safe=responses(UNKNOWN, say("user", "Hi"), **GOES_ON),
        error=UNANSWERED,
    ),
    Case(
        "stored_call_unanswered",
        "openai",
        responses(SUMMARY, ASK, conversation={"id": "c"}),
        "input",
        "has no output",
        responses(),
        safe=responses(UNKNOWN, SUMMARY, ASK, conversation={"id": "c"}),
        error=UNANSWERED,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_site(case):
    assert_case(case)


def test_ids_of_another_connection_all_go():
    error = "input item ID does not belong to this connection"
    repaired = turngate.repair(called(SEALED, id="fc_1").body, "responses", lossy=True, error=error)
    assert repaired.body == called().body
