import json

import pytest

from skillway.gateway.rollout.comparison import differing_fields


@pytest.mark.parametrize(
    ("live", "copy", "paths"),
    [
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, set()),
        ({"a": 1}, {"a": True}, {"output.a"}),
        ({"a": None}, {"b": None}, {"output.a", "output.b"}),
        (
            {"days": [{"high": 1}, {"high": 2}]},
            {"days": [{"high": 1}, {"high": 3}]},
            {"output.days[].high"},
        ),
        ({"days": [1]}, {"days": [1, 2]}, {"output.days"}),
        ({"ann@example.com": 1}, {"ann@example.com": 2}, {"output.*"}),
        ("yes", "no", {"output"}),
    ],
)
def test_differences_are_named_by_field_and_never_by_value(live, copy, paths):
    assert differing_fields(json.dumps(live), json.dumps(copy)) == paths
