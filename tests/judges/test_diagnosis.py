"""A slice of the measurement of `turngate diagnose`, with llama.cpp and one strict template."""

from tests.judges import panel, selection
from tests.judges.diagnosis import measure, report


def test_diagnose_finds_what_a_real_template_refuses():
    results = list(measure(panel.Judge("llamacpp", "Qwen3.5-4B"), selection.own(), fresh=True))
    print(report(results))
    assert {one.id: [culprit["param"] for culprit in one.found["culprits"]] for one in results} == {
        "own/cut-arguments": ["messages[1].tool_calls[0].function.arguments"],
        "own/late-system": ["messages[2]"],
    }
    assert all(one.is_repeated and one.found["edit"] and not one.falsely_rejected for one in results)
