"""What models are shown passes providers' rules, and what they write for it reaches the skill."""

import json
from datetime import UTC, datetime

import jsonschema_rs
import pytest
from hypothesis import given, settings

from skillway import Contract
from skillway.contracts.limits import Limits
from skillway.gateway.arguments import clean_arguments, shown_schema
from tests.support.data import rows
from tests.support.drawn_schemas import nodes, rooted, values
from tests.support.providers import refusals

INTEGER, TEXT = {"type": "integer"}, {"type": "string"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
ADDRESS = "https://example.com/order"


def fields(**properties):
    return {"type": "object", "properties": properties}


def contract(schema):
    return Contract("probe", "1.0.0", "A probe.", schema)


def received(schema, written):
    """What the skill gets for arguments that fit the form shown."""
    shown = shown_schema(real := contract(schema))
    assert refusals(shown) == []
    jsonschema_rs.validate(shown, written)
    arguments, text = clean_arguments(json.dumps(written), real, Limits(), datetime.now(UTC))
    real.check_input(arguments)
    return json.loads(text)


PAGE = fields(**{"page[size]": INTEGER}) | {"required": ["page[size]"]}
BY_ID = fields(kind={"const": "id"}, id=INTEGER) | {"required": ["kind", "id"]}
BY_MAIL = fields(kind={"const": "mail"}, **{"e mail": TEXT}) | {"required": ["kind", "e mail"]}


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        (PAGE, {"page_size": 5}, {"page[size]": 5}),
        (fields(rows={"type": "array", "items": PAGE}, tags={"type": "object"}),
         {"rows": [{"page_size": 1}], "tags": {"page_size": 2}},
         {"rows": [{"page[size]": 1}], "tags": {"page_size": 2}}),
        (fields(**{"$filter": TEXT, "größe": INTEGER}), {"filter": "a", "groe": 1},
         {"$filter": "a", "größe": 1}),
        (fields(**{"a[0]": INTEGER}, b={"$ref": "#/properties/a%5B0%5D"}), {"a_0": 1, "b": 2},
         {"a[0]": 1, "b": 2}),
        ({"oneOf": [BY_ID, BY_MAIL]}, {"kind": "mail", "e_mail": "a"},
         {"kind": "mail", "e mail": "a"}),
        ({"oneOf": [BY_ID, BY_MAIL]}, {"kind": "id", "id": 1}, None),
        ({"allOf": [fields(a=INTEGER), {"$ref": "#/$defs/b"}], "$defs": {"b": fields(b=TEXT)}},
         {"a": 1, "b": "x"}, None),
        ({"$ref": "#/$defs/n", "$defs": {"n": fields(next={"$ref": "#/$defs/n"})}},
         {"next": {"next": {}}}, None),
        (fields(a=INTEGER, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
         {"b": "x"}, None),
        (fields(at={"type": "array", "prefixItems": [INTEGER, TEXT], "maxItems": 2}),
         {"at": [1, "x"]}, None),
        (fields(at={"type": "array", "items": [INTEGER, TEXT], "additionalItems": False},
                n={"minimum": 0, "exclusiveMinimum": True}) | {"$schema": DRAFT_4},
         {"at": [1, "x"], "n": 1}, None),
        (fields(any={"type": ["array", "null"]}, yes=True, no=False), {"any": [1], "yes": 1}, None),
        (fields(name={"type": "string", "pattern": r"^\p{L}+$"}), {"name": "é"}, None),
        ({}, {}, None),
        (DRAFT_7 | fields(a={"dependencies": {"b": PAGE, "c": ["page[size]"]}}),
         {"a": {"b": 1, "c": 2, "page_size": 3}}, {"a": {"b": 1, "c": 2, "page[size]": 3}}),
        (DRAFT_7 | fields(a=PAGE | {"$id": "#page"}, b={"$ref": "#page"}),
         {"b": {"page_size": 1}}, {"b": {"page[size]": 1}}),
        (DRAFT_7 | fields(a=INTEGER | {"$id": "#/properties/a"}), {"a": 1}, None),
        (fields(a=PAGE | {"id": "#page"}, b={"$ref": "#page"}) | {"$schema": DRAFT_4},
         {"b": {"page_size": 1}}, {"b": {"page[size]": 1}}),
        ({"anyOf": [fields(a=INTEGER) | {"$anchor": "n"}, fields(b={"$ref": "#n"})]},
         {"b": {"a": 1}}, None),
        (fields(a={"$ref": ADDRESS}) | {"$defs": {"page": PAGE | {"$id": ADDRESS}}},
         {"a": {"page_size": 1}}, {"a": {"page[size]": 1}}),
        (fields(a=fields(p=PAGE, q={"$ref": "#/properties/p"}) | {"$id": ADDRESS}),
         {"a": {"q": {"page_size": 1}}}, {"a": {"q": {"page[size]": 1}}}),
        (fields(**{"a b": INTEGER}, c={"$ref": f"{ADDRESS}#/properties/a%20b"}) | {"$id": ADDRESS},
         {"c": 1}, None),
        (fields(**{"a b": {"$dynamicRef": "#n"}}) | {"$dynamicAnchor": "n"},
         {"a_b": {"a_b": {}}}, {"a b": {"a b": {}}}),
        (fields(a={"oneOf": [{"prefixItems": [INTEGER, TEXT]}, {"prefixItems": [TEXT, INTEGER]}]}),
         {"a": [1, "x"]}, None),
    ],
)  # fmt: skip
def test_arguments_for_the_shown_form_reach_the_skill_under_their_real_names(
    schema, written, meant
):
    assert received(schema, written) == (meant or written)


@pytest.mark.parametrize("odd", [{"dependentRequired": 5}, {"$defs": [1]}, {"prefixItems": 3}])
def test_a_keyword_that_its_own_draft_ignores_may_hold_anything(odd):
    shown = shown_schema(contract(DRAFT_7 | fields(a=INTEGER | odd) | {"required": ["a"]}))
    assert shown == fields(a=INTEGER) | {"required": ["a"]}


def test_a_pattern_of_names_that_providers_refuse_is_told_in_words():
    names = {"patternProperties": {r"^\p{L}+$": INTEGER}, "additionalProperties": False}
    shown = shown_schema(contract(fields(a=names)))["properties"]["a"]
    assert shown == {"description": r"Its fields' names may match ^\p{L}+$"}


def test_a_schema_as_deep_as_a_contract_may_be_is_shown():
    schema = INTEGER
    for _ in range(120):
        schema = fields(**{"a b": schema})
    assert json.dumps(shown_schema(contract(schema))).count('"a_b"') == 120


def test_thousands_of_branches_become_one_object():
    branches = [{"properties": {f"a {n}": {}}} for n in range(6000)]
    assert len(shown_schema(contract({"anyOf": branches}))["properties"]) == 6000


def test_names_that_would_clash_or_vanish_stay_apart():
    names = ["page_size", "page[size]", "page size", "城市", "国家", "a" * 70, "a" * 71]
    schema = fields(**{name: {"const": number} for number, name in enumerate(names)})
    shown = shown_schema(contract(schema))["properties"]
    written = {alias: field["const"] for alias, field in shown.items()}
    assert received(schema, written) == {name: number for number, name in enumerate(names)}
    assert any("城市" in field.get("description", "") for field in shown.values())


def test_what_the_form_cannot_say_is_told_in_words():
    shown = shown_schema(contract({"oneOf": [BY_ID, fields(name=TEXT) | {"required": ["name"]}]}))
    assert shown["description"] == 'Give: kind="id" and id; or name.'
    pair = {"type": "array", "prefixItems": [INTEGER, TEXT], "maxItems": 2}
    assert (
        "integer, string"
        in shown_schema(contract(fields(a=pair)))["properties"]["a"]["description"]
    )


@settings(derandomize=True, deadline=None, max_examples=200)
@given(nodes, values)
def test_the_form_passes_and_accepts_all_that_the_real_schema_does(node, value):
    real = contract(rooted(node))
    assert refusals(shown := shown_schema(real)) == []
    assert real.input_problems({"x": value}) or jsonschema_rs.is_valid(shown, {"x": value})


def test_every_public_contract_is_shown_in_a_form_that_passes():
    schemas = [tool["input_schema"] for tool in rows("catalogue.jsonl")]
    schemas += [tool["inputSchema"] for tool in rows("mcp_tools.jsonl")]
    schemas += [change[side] for change in rows("schema_changes.jsonl") for side in ("old", "new")]
    assert [found for schema in schemas for found in refusals(shown_schema(contract(schema)))] == []
