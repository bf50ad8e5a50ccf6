"""Holds the rewrites of the plain steps that apply only to Converse."""

from collections.abc import Iterator

from turngate.model.edits.fixes import writes
from turngate.model.findings import Fault
from turngate.model.json.decoding import encode
from turngate.model.request.view import View
from turngate.model.rule import Borrowed, Context, Rewrites, rewrite


@rewrite("Send a result as text.", writes("the JSON as text"))
def json_block(view: View, context: Context) -> Iterator[Fault]:
    for path, block in view.all_parts():
        if block.keys() == {"json"}:
            yield Fault(path, "not every model takes a JSON block.", detail={"text": encode(block["json"]).decode()})


REWRITES: Rewrites = {
    "spelling": (
        Borrowed("role_unknown", {"takes": ["user", "assistant"]}),
        *map(Borrowed, ("tool_input_not_object", "tool_result_malformed", "tool_call_id_nine_alnum")),
        *map(Borrowed, ("tool_config_empty_field", "duplicate_document_name")),
        json_block,
    ),
    "order": (Borrowed("results_split"), Borrowed("block_before_results")),
    "options": (Borrowed("cache_point_refused"),),
}
