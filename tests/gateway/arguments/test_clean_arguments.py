import json
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import Limits
from skillway.gateway.arguments import clean_arguments
from tests.support.data import rows
from tests.support.snippets import page

NOW = datetime(2026, 1, 7, 10, tzinfo=ZoneInfo("Asia/Shanghai"))
DATE = {"type": "string", "format": "date"}
MOMENT = {"type": "string", "format": "date-time"}
TIME = {"type": "string", "format": "time"}
INTEGER = {"type": "integer"}


def contract(**fields):
    schema = {"type": "object", "properties": fields, "$defs": {"unit": {"enum": ["celsius"]}}}
    return Contract("probe", "1.0.0", "A probe.", schema)


def clean(text, **fields):
    arguments, cleaned = clean_arguments(text, contract(**fields), Limits(), NOW)
    assert json.loads(cleaned) == arguments
    return cleaned


def refusal(text, **fields):
    with pytest.raises(Refusal) as raised:
        clean(text, **fields)
    assert raised.value.failure.stage is Stage.PARSE
    return raised.value.failure


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        (" \n", {}),
        ("null", {}),
        ('{"x": [1, 2,],\n}', {"x": [1, 2]}),
        ('{"x": ",} True",}', {"x": ",} True"}),
        ('```json\n{"x": "```"}\n```', {"x": "```"}),
        ('`{"x": 1}`', {"x": 1}),
        ('\ufeff{"x": 1}', {"x": 1}),
        ('"{\\"x\\": 1}"', {"x": 1}),
        ('{"x": "two\nlines"}', {"x": "two\nlines"}),
        ("{'x': [True, None, 'it\\'s \"so\"\\\\']}", {"x": [True, None, 'it\'s "so"\\']}),
    ],
)
def test_almost_json_is_read(text, expected):
    assert json.loads(clean(text, x={})) == expected


@pytest.mark.parametrize(
    "text", ['{"x": 1} {"x": 2}', "[1]", "Paris", '{"x": NaN}', '{"x": [,]}', '{"x": "\ud800"}']
)
def test_broken_json_is_refused(text):
    assert refusal(text, x={}).code is Code.INVALID_ARGUMENTS


@pytest.mark.parametrize("whole", ['{"x": ["a,}", {"y": 120,}], "z": "b"}', "{'x': 'a}'}"])
def test_json_cut_off_anywhere_is_refused(whole):
    for end in range(1, len(whole)):
        assert refusal(whole[:end], x={}, z={}).code is Code.INVALID_ARGUMENTS


def test_limits_hold_for_text_that_needs_cleaning():
    assert refusal('{"x": "' + "a" * 2**20 + '",}', x={}).code is Code.TOO_LARGE
    assert refusal('```{"x": ' + "[" * 70 + "]" * 70 + "}```", x={}).code is Code.TOO_LARGE


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        (INTEGER, "3", 3),
        (INTEGER, " -3.0 ", -3),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "False", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"$ref": "#/$defs/unit"}, "Celsius", "celsius"),
        ({"const": "on"}, "ON", "on"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "3", 3),
        ({"anyOf": [DATE, {"type": "null"}]}, "明天", "2026-01-08"),
        ({"anyOf": [DATE, MOMENT]}, "tomorrow", "2026-01-08"),
        (MOMENT, "明天下午3点", "2026-01-08T15:00:00+08:00"),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"type": "array"}, "['a', \"it's\", True,]", ["a", "it's", True]),
        ({"type": "object"}, json.dumps({"a": "b" * 5000}), {"a": "b" * 5000}),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "None", None),
        (TIME, "07:30", "07:30:00"),
        (TIME, "3pm", "15:00:00"),
        ({"items": {"properties": {"a": INTEGER}}}, [{"a": None}, {"a": "1"}], [{}, {"a": 1}]),
        ({"additionalProperties": INTEGER}, {"7": "1", "007": "2", "a/~b": "3", "": "4"},
         {"7": 1, "007": 2, "a/~b": 3, "": 4}),
    ],
)  # fmt: skip
def test_value_with_one_reading_is_respelled(schema, sent, expected):
    assert json.loads(clean(json.dumps({"x": sent}), x=schema)) == {"x": expected}


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        (INTEGER, "3.5"),
        (INTEGER, "1,000"),
        (INTEGER, "007"),
        ({"items": INTEGER}, [""]),
        ({"type": "array"}, "['a', "),
        (TIME, "soon"),
        ({"type": "string"}, ""),
        ({"type": "number"}, "1e999"),
        ({"type": "boolean"}, "1"),
        ({"type": "string"}, 3),
        ({"enum": ["mb", "MB"]}, "Mb"),
        ({"items": INTEGER}, [None]),
        ({"additionalProperties": INTEGER}, {"a": None}),
        (DATE, "soon"),
        # These are valid as they are.
        ({"type": ["string", "integer"]}, "3"),
        ({"anyOf": [INTEGER, {"type": "string"}]}, "3"),
        ({"anyOf": [DATE, {"type": "string"}]}, "tomorrow"),
        ({"type": ["integer", "null"]}, None),
    ],
)
def test_other_values_are_left_alone_while_their_neighbour_is_cleaned(schema, sent):
    cleaned = clean(json.dumps({"x": sent, "n": "1"}), x=schema, n=INTEGER)
    assert json.loads(cleaned) == {"x": sent, "n": 1}


def test_null_for_an_optional_field_is_dropped():
    assert clean('{"x": null, "y": null}', x=INTEGER, y={"$ref": "#/$defs/unit"}) == "{}"


def test_a_blank_is_left_out_only_of_an_optional_field():
    nullable = {"anyOf": [DATE, {"type": "null"}]}
    assert clean('{"x": "", "y": " "}', x=INTEGER, y=nullable) == "{}"
    needed = {"properties": {"n": INTEGER}, "required": ["n"]}
    assert clean('{"x": {"n": ""}}', x=needed) == '{"x": {"n": ""}}'


@pytest.mark.parametrize("count", [3, 400, 5000])
@pytest.mark.parametrize("spell", [json.dumps, repr, lambda v: json.dumps({"x": repr(v["x"])})])
def test_rows_are_cleaned_alike_at_any_size(count, spell):
    fields = {"n": INTEGER, "on": {"type": "boolean"}, "unit": {"$ref": "#/$defs/unit"}}
    fields |= {"day": DATE, "note": {"type": ["string", "integer"]}, "size": INTEGER, "gone": DATE}
    row = {
        "on": "True",
        "unit": "Celsius",
        "day": "tomorrow",
        "note": "3",
        "size": "",
        "gone": None,
    }
    meant = {"on": True, "unit": "celsius", "day": "2026-01-08", "note": "3"}
    schema = {"type": "array", "items": {"type": "object", "properties": fields}}
    cleaned = clean(spell({"x": [{"n": str(n), **row} for n in range(count)]}), x=schema)
    assert json.loads(cleaned) == {"x": [{"n": n, **meant} for n in range(count)]}


def test_a_valid_row_among_many_wrong_ones_is_not_changed():
    strict = {"properties": {"n": INTEGER}, "required": ["a"]}
    lax = {"properties": {"b": INTEGER}, "required": ["b"]}
    sent = [{"a": 1, "b": 1, "n": "1"}, *[{"a": 1, "n": "1"}] * 2000]
    cleaned = clean(json.dumps({"x": sent}), x={"items": {"anyOf": [strict, lax]}})
    assert json.loads(cleaned)["x"] == [sent[0], *[{"a": 1, "n": 1}] * 2000]


def test_numbers_keep_every_digit():
    digits = "[9007199254740993,123456789012345678901234567890,0.12345678901234567890123,1.50,1e2]"
    text = f'{{"x":{digits},"n":"0.10000000000000000000001",}}'
    expected = f'{{"x":{digits},"n":0.10000000000000000000001}}'
    assert clean(text, x={}, n={"type": "number"}) == expected


def test_ambiguous_date_is_refused_with_its_readings_and_todays_date():
    message = refusal('{"x": ["1/5/2026"]}', x={"items": {"anyOf": [DATE, INTEGER]}}).message
    assert "x[0]" in message
    assert "2026-01-05 or 2026-05-01" in message
    assert "Wednesday 2026-01-07" in message


def test_refusal_does_not_give_away_a_secret_date():
    failure = refusal('{"born": "1/5/1984"}', born=DATE | {"writeOnly": True})
    assert "1984" not in json.dumps(failure.to_dict())


def test_real_valid_calls_come_back_as_their_own_text():
    catalogue = {row["name"]: Contract(version="1.0.0", **row) for row in rows("catalogue.jsonl")}
    for request in rows("requests.jsonl"):
        text = json.dumps(request["arguments"], indent=1)
        assert clean_arguments(text, catalogue[request["skill"]], Limits(), NOW)[1] is text


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab,]}'\"\\\n True"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("a,}'\""), inner),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None)
@given(values)
def test_repairing_syntax_changes_no_value(value):
    for text in (f'{{"x": {json.dumps(value)},}}', repr({"x": value})):
        assert json.loads(clean(text, x={})) == {"x": value}


PAGE = page("arguments.md")


@pytest.mark.parametrize(
    ("schema", "sent", "expected"), re.findall(r"^\| `(\{.*\})` \| `(.*?)` \| (.*) \|$", PAGE, re.M)
)
def test_tables_in_the_docs_are_true(schema, sent, expected):
    text, field = f'{{"x": {sent}}}', json.loads(schema)
    if expected.startswith("Refused"):
        assert "Unclear date" in refusal(text, x=field).message
    else:
        assert json.loads(clean(text, x=field))["x"] == json.loads(expected.strip("`"))


NUMBERS = {"type": "array", "items": INTEGER}
COUNTS = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER}}


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        ({"anyOf": [COUNTS, {"type": "object"}]}, {"a": "5", "b": ""}, None),
        ({"anyOf": [NUMBERS, {"type": "array"}]}, ["5"], None),
        ({"anyOf": [NUMBERS, {}]}, ["5"], None),
        ({"anyOf": [{"items": COUNTS}, {"items": {"type": "object"}}]}, [{"a": "5"}], None),
        ({"patternProperties": {"^n": INTEGER}}, {"zip": "12345"}, None),
        ({"properties": {"n": INTEGER}, "if": COUNTS, "then": {"required": ["b"]}},
         {"n": "1", "a": "5"}, {"n": 1, "a": "5"}),
        ({"anyOf": [COUNTS, {"type": "null"}]}, {"a": "5", "b": ""}, {"a": 5}),
    ],
)  # fmt: skip
def test_cleaning_many_rows_changes_no_value_that_the_schema_accepts(schema, sent, meant):
    cleaned = clean(json.dumps({"x": sent, "rows": ["1"] * 2000}), x=schema, rows=NUMBERS)
    assert json.loads(cleaned) == {"x": meant or sent, "rows": [1] * 2000}
