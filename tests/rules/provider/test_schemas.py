import pytest

from tests.support.shorthand import (
    VAGUE,
    chat,
    claude,
    mended,
)
from tests.support.sites import Site, assert_site
from turngate.apis.chat.examples import tool
from turngate.apis.messages.examples import claude_tool
from turngate.model.examples import SCHEMA

ROOT = "tools[0].function.parameters"
CITY = f"{ROOT}.properties.city"
STRING, EMPTY = {"type": "string"}, {"type": "object", "properties": {}}


def root(schema):
    return chat(tools=[tool(parameters=schema)])


def city(schema, **more):
    return root({"type": "object", "properties": {"city": schema}, **more})


def invalid(bad, param, says, near, after):
    return Site("schema_invalid", "chat", "generic", bad, param, says, near, after, VAGUE)


def untyped(node, kind):
    return Site(
        "schema_dialect",
        "chat",
        "moonshot",
        city(node),
        f"{CITY}.type",
        "needs a type on every property",
        city(STRING),
        city({**node, "type": kind}),
        VAGUE,
    )


def keyed(name):
    return claude(tools=[claude_tool(input_schema={"type": "object", "properties": {name: STRING}})])


REF, DEFS = {"$ref": "#/$defs/a"}, {"$defs": {"a": STRING}}
SITES = [
    Site(
        "schema_array_missing_items",
        "chat",
        "openai",
        city({"type": "array"}),
        CITY,
        "has no items",
        city({"type": "array", "items": {}}),
        city({"type": "array", "items": {}}),
    ),
    Site(
        "schema_root_missing_properties",
        "chat",
        "openai",
        root({"type": "object"}),
        ROOT,
        "has no properties",
        root(EMPTY),
        root(EMPTY),
    ),
    Site(
        "schema_root_not_object",
        "chat",
        "openai",
        root({"properties": SCHEMA["properties"]}),
        ROOT,
        'does not have the type "object"',
        root({}),
        root(SCHEMA),
    ),
    Site(
        "schema_root_not_object",
        "chat",
        "openai",
        root(STRING),
        ROOT,
        'does not have the type "object"',
        root(SCHEMA),
        chat(
            tools=[
                tool(
                    parameters={"type": "object", "properties": {}},
                    description='get_weather Constraints: {"type":"string"}',
                )
            ]
        ),
    ),
    Site(
        "schema_root_combinator",
        "chat",
        "openai",
        root({**EMPTY, "anyOf": [REF, {"properties": {"day": STRING}}], "$defs": {"a": SCHEMA}}),
        f"{ROOT}.anyOf",
        "refuses anyOf at the root",
        city({"anyOf": [STRING]}),
        root({"type": "object", "properties": {"city": STRING, "day": STRING}, "$defs": {"a": SCHEMA}}),
    ),
    invalid(
        city({**STRING, "required": True}),
        f"{CITY}.required",
        "does not allow this type of value for required",
        city({**STRING, "default": True}),
        city(STRING),
    ),
    invalid(
        city({"type": "STR"}), f"{CITY}.type", "has no such type", city({"type": ["string", "null"]}), city(STRING)
    ),
    invalid(city("string"), CITY, "each property must be a schema", city(True), root(EMPTY)),
    invalid(
        city(STRING, required=["city", "city", {}]),
        f"{ROOT}.required",
        "each of them once",
        city(STRING, required=["city"]),
        city(STRING, required=["city"]),
    ),
    invalid(
        city({**STRING, "enum": []}),
        f"{CITY}.enum",
        "no value of this type is in the enum",
        city({**STRING, "enum": ["a"]}),
        city(STRING),
    ),
    invalid(city(REF), f"{CITY}.$ref", "points at nothing", city(REF, **DEFS), city({})),
    Site(
        "schema_type_beside_anyof",
        "chat",
        "moonshot",
        city({**STRING, "anyOf": [{"const": "a"}]}),
        CITY,
        "both type and anyOf",
        city({"anyOf": [STRING]}),
        city({"anyOf": [{**STRING, "const": "a"}]}),
        VAGUE,
    ),
    Site(
        "schema_dialect",
        "chat",
        "gemini",
        city({**STRING, "const": "a"}),
        f"{CITY}.const",
        "does not read the keyword const",
        city({**STRING, "default": {"const": 1}}),
        city(STRING),
        VAGUE,
    ),
    Site(
        "schema_dialect",
        "chat",
        "fireworks",
        city({**REF, "title": "A"}, **DEFS),
        f"{CITY}.title",
        "no keyword beside $ref",
        city({**REF, "$comment": "A"}, **DEFS),
        city(REF, **DEFS),
        VAGUE,
    ),
    untyped({}, "string"),
    untyped({"items": STRING}, "array"),
    untyped({"properties": {}}, "object"),
    untyped({"enum": [None, 1, 2]}, "number"),
    untyped({"const": True}, "boolean"),
    Site(
        "schema_dialect",
        "chat",
        "xai",
        city({**STRING, "enum": ["a/b"]}),
        f"{CITY}.enum",
        "does not support this value of enum",
        city({**STRING, "enum": ["a"]}),
        city(STRING),
        VAGUE,
    ),
    Site(
        "schema_dialect",
        "messages",
        "anthropic",
        claude(tools=[*keyed("a[]")["tools"], claude_tool("b")]),
        "tools[0].input_schema.properties.a[]",
        "refuses the name of this property",
        keyed("a.b"),
        claude(tools=[claude_tool("b")]),
        "tools.0.custom.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'",
    ),
]


@pytest.mark.parametrize("site", SITES, ids=repr)
def test_site(site):
    assert_site(site)


@pytest.mark.parametrize("branches", [[], [False, STRING], {"const": "a"}])
def test_a_type_stays_where_the_branches_cannot_take_it(branches):
    body = city({**STRING, "anyOf": branches})
    assert (
        mended(body, "chat", "moonshot", "type should be defined in anyOf items instead of the parent", lossy=False)
        is None
    )
