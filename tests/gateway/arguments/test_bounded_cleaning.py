"""No test here measures time. Without its bound, each deep input would run into the timeout."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings

from skillway import Contract
from skillway.contracts.json_text import dumps, loads
from skillway.contracts.limits import Limits
from skillway.gateway.arguments import clean_arguments
from tests.support.drawn_schemas import deep_cases, nodes, rooted, values
from tests.support.filter_trees import SEARCH, tree


def cleaned(arguments, contract):
    now = datetime(2026, 1, 7, tzinfo=UTC)
    value, text = clean_arguments(dumps(arguments), contract, Limits(), now)
    assert loads(text) == value
    return value


@pytest.mark.parametrize("leaf", [{"value": "1"}, {"op": "EQ"}])
def test_a_leaf_of_a_deep_tree_is_cleaned(leaf):
    assert cleaned({"where": tree(30, **leaf)}, SEARCH) == {"where": tree(30)}


def test_many_leaves_of_a_wide_tree_are_cleaned():
    sent, meant = ({"op": "or", "args": [tree(1, value=v)] * 60} for v in ("1", 1))
    assert cleaned({"where": sent | {"op": "OR"}}, SEARCH) == {"where": meant}


@settings(derandomize=True, deadline=None, max_examples=100)
@given(nodes, values)
def test_a_valid_value_is_never_changed(node, value):
    contract, arguments = Contract("probe", "1.0.0", "A probe.", rooted(node)), {"x": value}
    assert cleaned(arguments, contract) == arguments or contract.input_problems(arguments)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(deep_cases())
def test_cleaning_any_deep_value_ends(case):
    schema, arguments = case
    cleaned(arguments, Contract("probe", "1.0.0", "A probe.", schema))
