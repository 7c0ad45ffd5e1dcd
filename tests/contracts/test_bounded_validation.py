"""No test here measures time. Without its bound, each large input would run into the timeout."""

import jsonschema_rs
import pytest
from hypothesis import given, settings

from skillway import Contract
from skillway.contracts.errors import Code, Refusal
from skillway.contracts.json_text import dumps
from skillway.contracts.schemas import Validator
from tests.support.drawn_schemas import deep_cases, nodes, rooted, values
from tests.support.filter_trees import SEARCH, tree

HOST = {"pattern": r"^((?!-)[A-Za-z0-9-]{1,63}(?<!-)\.?)+$"}
WITH_PORTS = [f"a-long-host-name-{n}.internal.example.com:443" for n in range(20_000)]


def problems(schema, value):
    return Validator(schema, check_formats=True).problems(value)


def returning(schema, **fields):
    return Contract("save", "1.0.0", "Saves.", {}, schema, **fields)


@pytest.mark.parametrize(
    ("leaf", "field", "reason"),
    [
        ({"value": "many"}, "value", 'the value is not of type "integer"'),
        ({"op": "equals"}, "op", 'must be one of ["eq","lt"]'),
    ],
)
def test_a_wrong_leaf_of_a_deep_tree_is_named_by_its_path(leaf, field, reason):
    [problem] = SEARCH.input_problems({"where": tree(30, **leaf)})
    assert (problem.path, problem.reason) == (f"where{'.args[0]' * 30}.{field}", reason)


def test_a_union_is_explained_by_the_branch_that_its_tag_names():
    [problem] = SEARCH.input_problems({"where": {"op": "not", "args": []}})
    assert str(problem) == 'where: "arg" is a required property'


def test_a_wrong_row_among_many_is_named():
    rows = [{"n": 1}] * 100_000 + [{"n": "x"}] * 100_000
    found = problems({"items": {"properties": {"n": {"type": "integer"}}}}, rows)
    assert found[0].path == "[100000].n"
    assert len(found) <= 10


def test_backtracking_is_bounded_for_the_whole_value():
    [problem] = problems({"items": HOST}, WITH_PORTS)
    assert problem.path == "[0]"
    assert "limit on backtracking" in problem.reason


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"anyOf": [HOST, {"type": "string"}]}}, WITH_PORTS),
        ({"items": {"not": HOST}}, WITH_PORTS),
        ({"contains": HOST}, WITH_PORTS),
        ({"patternProperties": {HOST["pattern"]: {}}}, dict.fromkeys(WITH_PORTS)),
        ({"propertyNames": HOST}, dict.fromkeys(WITH_PORTS)),
        ({"pattern": "(?=.*x)a"}, "a" * 1_000_000),
        ({"pattern": "(?=.*x)a"}, "a\n" * 100_000 + "a" * 800_000),
        ({"pattern": "^(?:(?=.*x).)*$"}, "a" * 1_000_000 + "x"),
        ({"items": {"enum": [[n] for n in range(20_000)]}}, [[19_999]] * 500_000),
    ],
    ids=range(9),
)
def test_a_value_that_is_too_much_work_is_refused_with_the_limit(schema, value):
    assert any(found.past_limit and "limit" in found.reason for found in problems(schema, value))


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": HOST}, [name.removesuffix(":443") for name in WITH_PORTS]),
        ({"pattern": "^((?!<script)(?!<iframe).)*$"}, "plain words " * 10_000),
        ({"pattern": r"^(?!\s*$).+"}, "word " * 200_000),
        ({"items": {"pattern": r"^(?=.*\d)(?=.*[A-Z]).{8,}$"}}, ["Password1"] * 20_000),
        ({"items": {"not": {"pattern": "^(a+)+$"}}}, ["a" * 50 + "!"] * 20_000),
        ({"uniqueItems": True}, [2**70 + n for n in range(100_000)]),
        ({"items": {"oneOf": [{"const": f"c{n}"} for n in range(500)]}}, ["c499"] * 100_000),
    ],
    ids=range(7),
)
def test_large_valid_values_are_accepted(schema, value):
    assert problems(schema, value) == []


def test_a_plain_mismatch_is_not_blamed_on_a_limit():
    [problem] = problems(HOST, "-a")
    assert problem.reason == f'the value does not match "{HOST["pattern"]}"'


@pytest.mark.parametrize(
    ("items", "unique"),
    [
        ([1, 1.0], False),
        ([10**22, 1e22], False),
        ([0, -0.0], False),
        ([{"a": 1, "b": [2.0]}, {"b": [2], "a": 1}], False),
        ([1, True, "1", [1]], True),
        ([2**62, 2**62 + 1, 0.5], True),
    ],
)
def test_items_are_unique_as_json_schema_counts_them(items, unique):
    assert (problems({"uniqueItems": True}, items) == []) is unique


def test_an_older_draft_is_explained_by_its_own_rules():
    schema = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "items": [{"minimum": 1, "exclusiveMinimum": True}, {"$ref": "#/definitions/host"}],
        "definitions": {"host": HOST},
    }
    assert [found.path for found in problems(schema, [1, "-"])] == ["[0]", "[1]"]


def test_a_result_that_is_too_much_work_to_check_is_said_to_have_run():
    with pytest.raises(Refusal, match="ran, but its result could not be checked") as refused:
        returning({"items": HOST}).check_output(dumps(WITH_PORTS))
    assert refused.value.failure.code is Code.INVALID_OUTPUT
    assert not refused.value.failure.retryable


@pytest.mark.parametrize("schema", [None, {"items": {"properties": {"n": {"type": "integer"}}}}])
def test_a_large_result_is_checked_without_being_parsed(schema, monkeypatch):
    contract, rows = returning(schema), dumps([{"n": 1}] * 60_000)
    contract.check_output("[]")
    with monkeypatch.context() as patch:
        patch.delattr("skillway.contracts.json_text.loads")
        contract.check_output(rows)
    for broken in (rows[:-1], rows[:-1] + ",1e999]"):
        with pytest.raises(Refusal, match="not valid JSON"):
            contract.check_output(broken)


@pytest.mark.parametrize(
    ("result", "provided"),
    [
        ('[{"id": null}, {"id" : 0}]', True),
        ('{"id": [ ], "rows": [{"id": ""}]}', False),
        (r'{"note": "\"id\": 1", "an\"id": 1, "names": ["id"]}', False),
    ],
)
def test_a_result_provides_a_field_only_if_it_has_a_value(result, provided):
    contract = returning({"properties": {"id": {}}}, provides=["id", "login"])
    assert contract.provided_by(result) == ({"id", "login"} if provided else {"login"})


@settings(derandomize=True, deadline=None, max_examples=200)
@given(nodes, values)
def test_verdicts_are_the_librarys_and_each_refusal_has_a_cause(node, value):
    schema, arguments = rooted(node), {"x": value}
    found = problems(schema, arguments)
    assert jsonschema_rs.is_valid(schema, arguments, validate_formats=True) == (found == [])
    assert Validator(schema, check_formats=True).is_valid(arguments) == (found == [])
    assert all(problem.path.startswith("x") for problem in found)
    assert not any("limit" in problem.reason for problem in found)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(deep_cases())
def test_any_deep_value_gets_a_short_answer(case):
    found = problems(*case)
    assert len(found) <= 10
    assert all(len(str(problem)) < 1300 for problem in found)
