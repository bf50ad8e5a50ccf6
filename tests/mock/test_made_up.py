import json

import jsonschema
import pydantic
import pytest
from hypothesis import given

from tests.support.strategies import any_json
from turngate.mock.made_up import value_for


class Node(pydantic.BaseModel):
    label: str = pydantic.Field(min_length=12)
    weight: float = pydantic.Field(gt=0.2, lt=0.3)
    children: list["Node"]
    parent: "Node | None"


@pytest.mark.parametrize(
    "schema",
    [
        Node.model_json_schema(),
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "maximum": -3},
        {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "boolean"}, {"const": None}]},
        {"type": ["null", "string"], "maxLength": 2},
        {"$defs": {"a b": {"type": "integer"}}, "$ref": "#/$defs/a%20b"},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"$ref": "#/prefixItems/0"}]},
        {"allOf": [{"properties": {"a": {"type": "number"}}, "required": ["a"]}, {"required": ["b"]}]},
    ],
)
def test_made_up_values_fit(schema):
    jsonschema.validate(value_for(schema), schema)


@given(any_json)
def test_any_schema_gets_some_value(schema):
    assert json.dumps(value_for({"properties": {"a": schema, "b": {"$ref": "#"}}, "required": ["b"]})).startswith("{")
