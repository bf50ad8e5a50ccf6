"""Holds the one part of `plain_schemas`."""

from collections.abc import Iterator

from turngate.model.edits.plain_schema import SIMPLIFIES_THE_SCHEMA, plain_spec
from turngate.model.findings import Fault
from turngate.model.json.decoding import without
from turngate.model.request.view import Tool, View
from turngate.model.rule import Context, rewrite
from turngate.model.text import quote


@rewrite("Give this provider a simpler schema, and validate the arguments yourself.", SIMPLIFIES_THE_SCHEMA)
def rich_schema(view: View, context: Context) -> Iterator[Fault]:
    for tool in view.tools:
        if tool.schema_key and _is_rich(view, tool):
            yield Fault(tool.path, f"not every server reads the schema of {quote(tool.name)}.")


def _is_rich(view: View, tool: Tool) -> bool:
    """A tool that lacks only a description, or says `strict: false`, is plain enough."""
    plain, aside = plain_spec(view, tool), ("description", "strict")
    return without(plain, *aside) != without(tool.spec, *aside) or tool.spec.get("strict") is True
