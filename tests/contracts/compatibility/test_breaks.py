from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, create_model

from skillway import skill
from skillway.contracts.compatibility import breaking_changes
from skillway.contracts.contract import Contract
from tests.support.data import rows

STRING, INTEGER, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def record(required=(), **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def contract(input_schema=None, **fields):
    return Contract("tool", "1.0.0", "A tool.", input_schema or {}, **fields)


def input_breaks(old, new):
    return [str(found) for found in breaking_changes(contract(old), contract(new))]


def output_breaks(old, new):
    found = breaking_changes(contract(output_schema=old), contract(output_schema=new))
    return [str(each) for each in found]


def taking(hint):
    def tool(value):
        """A tool."""

    tool.__annotations__ = {"value": hint}
    return skill(version="1.0.0")(tool).contract


WIDENINGS = [
    (INTEGER, NUMBER, "no longer accepts a fraction"),
    (STRING, {"anyOf": [STRING, NULL]}, "no longer accepts null"),
    (STRING, {"type": ["string", "integer"]}, "no longer accepts an integer"),
    (STRING, {"oneOf": [STRING, INTEGER]}, "no longer accepts an integer"),
    ({"const": "a"}, {"enum": ["a", "b"]}, 'no longer accepts "b"'),
    ({"const": True}, {"type": "boolean"}, "no longer accepts false"),
    ({"enum": ["a", "b"]}, STRING, 'must now be one of "a", "b"'),
    (STRING | {"format": "date"}, STRING, 'must now have the format "date"'),
    (STRING | {"pattern": "^a"}, STRING, 'must now match "^a"'),
    (STRING | {"maxLength": 5}, STRING | {"maxLength": 9}, "must now have at most 5 characters"),
    (NUMBER | {"exclusiveMinimum": 0}, NUMBER | {"minimum": 0}, "must now be above 0"),
    (NUMBER | {"multipleOf": 0.3}, NUMBER | {"multipleOf": 0.1}, "must now be a multiple of 0.3"),
    ({"enum": [1, 2]}, INTEGER | {"minimum": 1, "maximum": 3}, "no longer accepts 3"),
    (
        INTEGER | {"maximum": 2**64},
        INTEGER | {"maximum": 2**64 + 1},
        f"must now be at most {2**64}",
    ),
    ({"type": "array", "uniqueItems": True}, {"type": "array"}, "must now have unique items"),
    ({"const": [1]}, {"type": "array", "items": INTEGER}, "must now be one of [1]"),
]


@pytest.mark.parametrize(("narrow", "wide", "reason"), WIDENINGS)
def test_inputs_may_widen_and_outputs_may_narrow(narrow, wide, reason):
    assert input_breaks(record(x=narrow), record(x=wide)) == []
    assert input_breaks(record(x=wide), record(x=narrow)) == [f'input: "x" {reason}']
    assert output_breaks(wide, narrow) == []
    assert len(output_breaks(narrow, wide)) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (STRING | {"description": "a", "default": "a"}, STRING | {"description": "b"}),
        (STRING, STRING | {"format": "password", "writeOnly": True}),
        ({"type": ["string", "null"]}, {"anyOf": [NULL, STRING]}),
        ({"type": "boolean"}, {"enum": [False, True]}),
        (INTEGER | {"exclusiveMinimum": 0}, INTEGER | {"minimum": 1}),
        (INTEGER | {"minimum": 1}, {"allOf": [INTEGER, {"minimum": 1}]}),
        ({"enum": ["a", "b"]}, {"oneOf": [{"const": "a", "title": "A"}, {"const": "b"}]}),
        ({"const": {"a": [1]}}, {"enum": [{"a": [1.0]}]}),
    ],
)
def test_another_spelling_is_no_break(one, other):
    assert input_breaks(record(x=one), record(x=other)) == []
    assert input_breaks(record(x=other), record(x=one)) == []


def test_a_break_has_the_path_of_its_field():
    old = record(legs={"type": "array", "items": record(day=STRING)})
    new = record(legs={"type": "array", "items": record(["day"], day=STRING)})
    [found] = breaking_changes(contract(old), contract(new))
    assert (found.path, found.reason) == ("input.legs[].day", "is now required")
    assert str(found) == 'input: "legs[].day" is now required'


def test_optional_inputs_may_be_added_but_not_removed():
    old, new = record(a=STRING), record(a=STRING, b=STRING)
    assert input_breaks(old, new) == input_breaks({}, new) == []
    assert input_breaks(record(x=old), record(x=new)) == []
    assert input_breaks(new, old) == ['input: "b" is no longer accepted']


def test_fields_of_a_free_form_object_were_all_accepted():
    free = {"type": "object", "additionalProperties": True}
    assert input_breaks(free, record()) == ["input: no longer accepts undeclared fields"]
    assert input_breaks(record(x={"type": "object"}), record(x=record(a=STRING)))


def test_output_fields_may_be_added_but_not_removed_or_made_optional():
    old = record(["a"], a=STRING, b=STRING)
    assert output_breaks(old, record(["a", "b", "c"], a=STRING, b=STRING, c=STRING)) == []
    assert output_breaks(old, record(["a"], a=STRING)) == ['output: "b" is no longer returned']
    assert output_breaks(old, record(["z"], z=STRING, b=STRING)) == [
        'output: "a" is no longer returned'
    ]
    assert output_breaks(old, record(a=STRING, b=STRING)) == ['output: "a" may now be missing']


def test_an_output_that_ruled_out_other_fields_cannot_gain_one():
    old = record(a=STRING) | {"additionalProperties": False}
    assert output_breaks(old, record(a=STRING, b=STRING)) == [
        'output: "b" is new, where no other field was allowed'
    ]


def test_an_output_schema_may_be_added_but_not_dropped():
    assert output_breaks(None, STRING) == []
    assert output_breaks(STRING, None) == ["output: is no longer described, so nothing is promised"]


@pytest.mark.parametrize(
    ("safe", "harsh", "path"),
    [
        ({"effect": "read"}, {"effect": "idempotent"}, "effect"),
        ({"effect": "idempotent"}, {"effect": "write"}, "effect"),
        ({}, {"requires": ["account"]}, "requires"),
        ({"provides": ["account"]}, {}, "provides"),
    ],
)
def test_effect_and_session_context_break_in_one_direction(safe, harsh, path):
    assert [found.path for found in breaking_changes(contract(**safe), contract(**harsh))] == [path]
    assert breaking_changes(contract(**harsh), contract(**safe)) == []


def test_a_change_inside_an_optional_model_is_named():
    old = create_model("Trip", day=(str, ...))
    new = create_model("Journey", day=(date, ...), note=(str, ""))
    assert [str(found) for found in breaking_changes(taking(old | None), taking(new | None))] == [
        'input: "value.day" must now have the format "date"'
    ]


def test_a_tagged_union_may_gain_forms_and_fields():
    cat = create_model("Cat", kind=(Literal["cat"], "cat"), name=(str, ...))
    older_cat = create_model("Cat", kind=(Literal["cat"], "cat"), name=(str, ...), age=(int, 0))
    dog = create_model("Dog", kind=(Literal["dog"], "dog"), name=(str, ...))
    fish = create_model("Fish", kind=(Literal["fish"], "fish"), name=(str, ...))
    two = taking(Annotated[cat | dog, Field(discriminator="kind")])
    three = taking(Annotated[older_cat | dog | fish, Field(discriminator="kind")])
    assert breaking_changes(two, three) == []
    assert [str(found) for found in breaking_changes(three, two)] == [
        'input: "value.kind" no longer accepts "fish"'
    ]


@pytest.mark.parametrize(
    ("narrow", "wide", "path"),
    [
        (tuple[int, str], tuple[int, str | None], "input.value[1]"),
        (dict[str, int], dict[str, float], "input.value.*"),
        (dict[Literal["a"], int], dict[str, int], "input.value.<name>"),
        (set[int], list[int], "input.value"),
    ],
)
def test_pydantic_containers_are_followed(narrow, wide, path):
    assert breaking_changes(taking(narrow), taking(wide)) == []
    assert [found.path for found in breaking_changes(taking(wide), taking(narrow))] == [path]


class Tree(BaseModel):
    size: int
    children: list["Tree"] = []


class WiderTree(BaseModel):
    size: float
    children: list["WiderTree"] = []


def test_recursive_models_are_compared():
    assert breaking_changes(taking(Tree), taking(WiderTree)) == []
    assert [f.path for f in breaking_changes(taking(WiderTree), taking(Tree))] == [
        "input.value.size"
    ]


def test_what_was_assumed_of_a_form_that_failed_is_forgotten():
    def ref(name):
        return {"$ref": f"#/$defs/{name}"}

    def defs(size):
        return {"$defs": {"A": record(b=ref("B"), size=size), "B": record(a=ref("A"))}}

    old = record(first=ref("A"), second=ref("B")) | defs(NUMBER)
    new = record(first={"anyOf": [ref("A"), {"type": "object"}]}, second=ref("B")) | defs(INTEGER)
    assert input_breaks(old, new) == ['input: "second.a.size" no longer accepts a fraction']


def test_older_drafts_keep_their_meaning():
    ignored = {"$ref": "#/definitions/n", "minimum": 5}
    old = record(x=ignored) | {"definitions": {"n": NUMBER}}
    assert input_breaks(old | {"$schema": DRAFT_7}, old) == ['input: "x" must now be at least 5']
    above = {"$schema": DRAFT_4, "properties": {"x": {"minimum": 0, "exclusiveMinimum": True}}}
    assert input_breaks(record(x=NUMBER | {"minimum": 0}), above) == [
        'input: "x" must now be above 0'
    ]


def test_an_unchanged_condition_does_not_hide_a_widening():
    rules = {"oneOf": [{"required": ["a"]}, {"required": ["b"]}], "not": {"required": ["z"]}}
    old = record(a=STRING, b=STRING) | rules
    assert input_breaks(old, record(a=STRING, b=STRING, c=STRING) | rules) == []


def doubling(levels, leaf):
    """A small schema with 2 ** levels paths through it."""
    steps = ({"$ref": f"#/$defs/{level + 1}"} for level in range(levels))
    definitions = {str(level): record(a=step, b=step) for level, step in enumerate(steps)}
    return record(x={"$ref": "#/$defs/0"}) | {"$defs": definitions | {str(levels): leaf}}


def choices(count, limit):
    pairs = [{"anyOf": [{"minimum": n}, {"maximum": -n}]} for n in range(count)]
    return record(x=NUMBER | {"allOf": pairs, "maximum": limit})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (record(x=STRING | {"pattern": "^a"}), record(x=STRING | {"pattern": "^[ab]"})),
        (record(x=INTEGER), record(x={"oneOf": [INTEGER, {"minimum": 5}]})),
        (choices(200, 1), choices(200, 2)),
        (doubling(1000, INTEGER), doubling(1000, NUMBER)),
    ],
    ids=["pattern", "oneOf", "alternatives", "depth"],
)
def test_what_cannot_be_decided_counts_as_breaking_and_says_so(old, new):
    [found] = input_breaks(old, new)
    assert "cannot be shown to be compatible" in found


def test_shared_definitions_are_compared_once():
    assert input_breaks(doubling(25, INTEGER), doubling(25, NUMBER)) == []
    assert 0 < len(input_breaks(doubling(25, NUMBER), doubling(25, INTEGER))) <= 200


def test_the_largest_plain_contracts_are_decided():
    fields = [f"f{n}" for n in range(7000)]
    old, new = (record(**dict.fromkeys(fields, kind)) for kind in (INTEGER, NUMBER))
    assert input_breaks(old, new) == []
    old, new = (record(x={"enum": [f"v{n}" for n in range(count)]}) for count in (20_000, 20_001))
    assert input_breaks(old, new) == []


def test_real_schema_changes_get_their_labels():
    changes = rows("schema_changes.jsonl")
    verdicts = ["breaking" if input_breaks(c["old"], c["new"]) else "compatible" for c in changes]
    assert verdicts == [change["verdict"] for change in changes]
