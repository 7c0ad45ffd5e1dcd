from dataclasses import replace

import pytest

from skillway.contracts.compatibility import differences
from skillway.contracts.contract import Contract


def inputs(required=(), **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


CITY = {"type": "string", "description": "A city."}
UNIT = {"enum": ["C", "F"], "default": "C"}
BASE = Contract("weather", "1.0.0", "Forecast.", inputs(["city"], city=CITY, unit=UNIT))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"timeout": 5}, ["timeout: changed from 30.0 to 5.0"]),
        ({"description": "Weather."}, ['description: changed from "Forecast." to "Weather."']),
        ({"effect": "read"}, ['effect: changed from "write" to "read"']),
        ({"output_schema": {"type": "string"}}, ["output: is now described"]),
        (
            {"input_schema": inputs(city=CITY, unit=UNIT | {"default": "F"}, day=CITY)},
            [
                'input: "city" is now optional',
                'input: "day" is new',
                'input: "unit" has its default changed from "C" to "F"',
            ],
        ),
        (
            {"input_schema": inputs(["city"], city=CITY, unit=UNIT | {"enum": ["F", "C"]})},
            ["input: is written differently"],
        ),
    ],
)
def test_harmless_changes_are_listed_as_such(change, expected):
    found = differences(BASE, replace(BASE, **change))
    assert [(str(each), each.breaking) for each in found] == [(text, False) for text in expected]


def test_a_break_comes_first_and_is_told_once():
    schema = inputs(["city", "unit"], city=CITY, unit=UNIT | {"enum": ["C", "K"]})
    found = differences(BASE, replace(BASE, version="2.0.0", input_schema=schema))
    assert [(str(each), each.breaking) for each in found] == [
        ('input: "unit" is now required', True),
        ('input: "unit" no longer accepts "F"', True),
        ('version: changed from "1.0.0" to "2.0.0"', False),
        ('input: "unit" may now be "K"', False),
    ]


def test_a_change_at_the_end_of_a_long_text_is_visible():
    old, new = (replace(BASE, description="word " * 200 + end) for end in ("Celsius", "Kelvin"))
    [found] = differences(old, new)
    assert "Celsius" in found.reason
    assert "Kelvin" in found.reason
