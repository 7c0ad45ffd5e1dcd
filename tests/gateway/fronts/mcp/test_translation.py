import json

import jsonschema_rs
import pytest

from skillway import Contract, Result
from skillway.contracts import json_text, mcp_form
from skillway.gateway.fronts.mcp.translation import tool_of, tool_result

NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
OUTPUTS = [
    ({"type": "string"}, "a", 1),
    ({"type": ["object", "null"]}, None, 1),
    ({"type": "array", "items": {"$ref": "#"}}, [[[]]], [[1]]),
    ({"type": "array", "items": {"$ref": "#/$defs/node"}, "$defs": {"node": NODE}}, [{}], [1]),
    ({"$ref": "#/$defs/node", "$defs": {"node": NODE}}, {"next": {}}, {"next": 1}),
    ({"type": "object", "properties": {"a": True, "b": False}}, {"a": 1}, {"b": 1}),
    (
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "type": "object",
            "properties": {"a": {"items": [{"type": "null"}]}, "b": {"$ref": "#/properties/a"}},
        },
        {"b": [None]},
        {"b": [1]},
    ),
]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize(("schema", "fits", "breaks"), OUTPUTS)
def test_listed_output_schema_takes_just_what_the_contract_does(schema, fits, breaks, wrapped):
    output, tags = (mcp_form.result_schema(schema), ["mcp:content"]) if wrapped else (schema, [])
    contract = Contract("a", "1.0.0", "A.", {}, output, tags=tags)
    listed = tool_of(contract)["outputSchema"]
    assert listed["type"] == "object"
    for value, valid in ((fits, True), (breaks, False)):
        data = {"content": [], "structuredContent": value} if wrapped else value
        given = tool_result(Result("a", "", json.dumps(data)), contract)["structuredContent"]
        sent = json.loads(json_text.encode(given))
        assert jsonschema_rs.validator_for(listed, offline=True).is_valid(sent) == valid


def test_time_without_a_zone_is_not_refused_by_a_strict_client():
    schema = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
    listed = tool_of(Contract("a", "1.0.0", "A.", {}, schema))["outputSchema"]
    strict = jsonschema_rs.validator_for(listed, validate_formats=True)
    assert strict.is_valid({"at": "2027-01-05T15:00:00"})
