import pytest
from hypothesis import given, settings

from skillway.contracts.json_text import dumps
from skillway.contracts.scrubbing import LEFT_OUT
from skillway.contracts.secrets import masked, scrubbed
from tests.support.drawn_schemas import deep_cases

SECRET = {"writeOnly": True}


def test_rows_that_cannot_hold_a_secret_are_not_visited():
    schema = {"properties": {"rows": {"items": {"properties": {"n": {}}}}, "password": SECRET}}
    rows = [{"n": 1}]
    shown = masked({"rows": rows, "password": "s3cret"}, schema)
    assert shown["password"] == "***"
    assert shown["rows"] is rows


def test_a_field_that_one_branch_declares_is_secret_if_another_says_so():
    schema = {"anyOf": [{"properties": {"a": {}}}, {"additionalProperties": SECRET}]}
    assert masked({"a": 1, "b": 2}, schema) == {"a": "***", "b": "***"}


@pytest.mark.parametrize(
    ("field", "definition"),
    [
        ({"$ref": "https://example.com/s"}, {"$id": "https://example.com/s"}),
        ({"$ref": "s"}, {"$id": "https://example.com/s"}),
        ({"$ref": "#s"}, {"$id": "#s"}),
        ({"dependencies": {"u": {"properties": {"p": SECRET}}}}, {}),
    ],
)
def test_a_secret_is_masked_however_its_schema_is_reached(field, definition):
    schema = {"$id": "https://example.com/", "properties": {"a": field}}
    schema["definitions"] = {"s": SECRET | definition}
    shown = masked({"a": {"u": 1, "p": "s3cret"}, "b": 2}, schema)
    assert "s3cret" not in dumps(shown)
    assert shown["b"] == 2


def test_a_secret_is_scrubbed_however_it_is_quoted():
    secret = 'it\'s "x"\n'
    text = f"{secret} {secret!r} {dumps(secret)}"
    assert scrubbed([text, {"pin": 1234}], [secret, 1234], SECRET) == [
        "*** '***' \"***\"",
        {"pin": "***"},
    ]


def test_with_many_secrets_a_message_is_scrubbed_and_a_long_text_is_left_out():
    secrets = [f"s{n:06}" for n in range(100_000)]
    details = {"log": "s00 " * 1_000_000 + "s000007"}
    assert scrubbed(["bad s099999!", details], secrets, SECRET) == ["bad ***!", {"log": LEFT_OUT}]


def test_very_many_texts_are_cut_short_and_none_is_shown_unscrubbed():
    [shown] = scrubbed([["s3cret"] * 500_000], "s3cret", SECRET)
    assert set(shown) == {"***", LEFT_OUT}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(deep_cases())
def test_a_secret_beside_any_deep_value_is_masked(case):
    schema, value = case
    schema["properties"]["password"] = SECRET
    value["password"] = "s3cret"
    assert "s3cret" not in dumps([masked(value, schema), scrubbed("a s3cret", value, schema)])
