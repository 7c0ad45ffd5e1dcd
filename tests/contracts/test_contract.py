import pytest

from skillway import Contract, ContractError
from skillway.contracts import json_text
from skillway.contracts.errors import Refusal
from skillway.contracts.limits import Limits
from skillway.contracts.secrets import masked, scrubbed
from skillway.transport import wire

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}


def contract(**fields):
    return Contract(
        **{"name": "a", "version": "1.0.0", "description": "A.", "input_schema": CITY, **fields}
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "9lives"}, "a name has"),
        ({"name": "a\n"}, "a name has"),
        ({"name": "a" * 65}, "a name has"),
        ({"version": "1.0"}, "semantic version"),
        ({"version": "1.0.0\n"}, "semantic version"),
        ({"description": " "}, "description"),
        ({"effect": "delete"}, "read, idempotent or write"),
        ({"timeout": 0}, "timeout"),
        ({"tags": "internal"}, "tags"),
        ({"depends_on": {"b": "1.0.0"}}, "major version"),
        ({"depends_on": {"a": "1"}}, "itself"),
        ({"input_schema": {"type": "array"}}, "object"),
        ({"input_schema": {"properties": {"a": {"type": "text"}}}}, "properties/a/type"),
        ({"output_schema": {"$ref": "http://127.0.0.1:1/schema"}}, "Retrieval is disabled"),
        ({"description": "x" * 300_000}, "262,144 bytes"),
    ],
)
def test_a_malformed_contract_is_refused_with_the_cause(fields, cause):
    with pytest.raises(ContractError, match=cause):
        contract(**fields)


def test_digest_ignores_unset_fields_and_key_order():
    reordered = dict(reversed(CITY.items()))
    assert contract(timeout=30, tags=[], effect="write", input_schema=reordered) == contract()
    assert contract(confirm=False) != contract()


def test_digest_of_a_released_contract_never_changes():
    assert contract().digest == "4d8bc7498e63f5d8eb630d8064499249"


def test_changing_the_schema_that_was_passed_in_changes_nothing():
    schema = {"properties": {}}
    made = contract(input_schema=schema)
    schema["properties"]["late"] = {}
    assert made.input_schema == {"properties": {}}


@pytest.mark.parametrize("confirm", [None, True, False])
def test_a_contract_survives_protobuf_and_json(confirm):
    made = contract(
        confirm=confirm, output_schema={}, examples=[{"n": 2**70}], depends_on={"b": "2"}
    )
    assert wire.contract_from_proto(wire.contract_to_proto(made)) == made
    assert Contract.from_dict(json_text.loads(json_text.dumps(made.to_dict()))) == made


@pytest.mark.parametrize(
    ("schema", "accepts_extra"),
    [
        (CITY, False),
        ({**CITY, "additionalProperties": True}, True),
        ({"allOf": [CITY]}, False),
        ({"$ref": "#/$defs/c", "$defs": {"c": CITY}}, False),
        ({"anyOf": [{**CITY, "additionalProperties": True}]}, True),
    ],
)
def test_undeclared_fields_are_refused_unless_the_schema_allows_them(schema, accepts_extra):
    made = contract(input_schema=schema)
    assert made.input_problems({"city": "Oslo"}) == []
    assert (made.input_problems({"city": "Oslo", "extra": 1}) == []) is accepts_extra


def test_an_error_says_what_to_send_and_never_repeats_the_value():
    unit = {"anyOf": [{"enum": ["c", "f"]}, {"type": "null"}]}
    day = {"type": "string", "format": "date"}
    made = contract(input_schema={"properties": {"unit": unit, "days": {"items": day}}})
    with pytest.raises(Refusal) as refused:
        made.check_input({"unit": "hunter2", "days": ["2026-01-05", "hunter2"]})
    message = refused.value.failure.message
    assert 'unit: must be one of ["c","f"]' in message
    assert 'days[1]: must be a date, written like "2026-01-05"' in message
    assert "hunter2" not in message


def nested(levels):
    return '{"a":' * levels + "1" + "}" * levels


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[]", "invalid_arguments"),
        ('{"a": 1', "invalid_arguments"),
        ('{"a": NaN}', "invalid_arguments"),
        ('{"a": "\ud800"}', "invalid_arguments"),
        (nested(65), "too_large"),
        (nested(100_000), "too_large"),
        ('{"a": "' + "字" * 400_000 + '"}', "too_large"),
    ],
    ids=range(7),
)
def test_arguments_that_are_broken_or_past_a_limit_are_refused(text, code):
    with pytest.raises(Refusal) as refused:
        json_text.parse_arguments(text, Limits())
    assert refused.value.failure.code == code


@pytest.mark.parametrize(
    "text", [nested(64), '{"a": [' + ",".join(["[]"] * 200) + "]}"], ids=range(2)
)
def test_arguments_at_the_limit_are_read(text):
    assert json_text.dumps(json_text.parse_arguments(text, Limits())) == text.replace(" ", "")


SECRET = {"type": "string", "format": "password"}


@pytest.mark.parametrize(
    ("field", "value", "shown"),
    [
        (SECRET, "s3cret", "***"),
        ({"writeOnly": True}, {"deep": ["s3cret"]}, "***"),
        ({"anyOf": [SECRET, {"type": "null"}]}, "s3cret", "***"),
        ({"items": {"$ref": "#/$defs/login"}}, [{"pw": "s3cret", "n": 1}], [{"pw": "***", "n": 1}]),
        ({"additionalProperties": SECRET}, {"any": "s3cret"}, {"any": "***"}),
        ({"prefixItems": [{}, SECRET]}, ["ada", "s3cret"], ["ada", "***"]),
    ],
)
def test_secrets_are_masked_wherever_the_schema_puts_them(field, value, shown):
    schema = {"properties": {"a": field}, "$defs": {"login": {"properties": {"pw": SECRET}}}}
    assert masked({"a": value, "b": "open"}, schema) == {"a": shown, "b": "open"}
    assert scrubbed("bad s3cret!", {"a": value}, schema) == "bad ***!"
