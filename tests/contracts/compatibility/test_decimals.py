"""pydantic 2.12 and 2.13 give a Decimal a pattern, which 2.11 and 2.14 do not."""

import pytest

from skillway import Contract, breaking_changes

TEXT = {"type": "string"}
ANY_DIGITS = TEXT | {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}
TWO_PLACES = TEXT | {"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d{0,2}0*$"}


def pay(text, *beside):
    amount = {"anyOf": [*beside, text]}
    return Contract("pay", "1.0.0", "Pay.", {"properties": {"amount": amount}}, text)


def pay_decimal(text):
    return pay(text, {"type": "number"}, {"type": "null"})


@pytest.mark.parametrize("patterned", [ANY_DIGITS, TWO_PLACES])
def test_another_release_of_pydantic_breaks_nothing(patterned):
    assert breaking_changes(pay_decimal(TEXT), pay_decimal(patterned)) == []
    assert breaking_changes(pay_decimal(patterned), pay_decimal(TEXT)) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (pay(TEXT), pay_decimal(ANY_DIGITS)),
        (pay_decimal(ANY_DIGITS), pay_decimal(TWO_PLACES)),
        (pay_decimal(TEXT), pay_decimal(TEXT | {"pattern": r"^\d+$"})),
    ],
)
def test_a_change_of_the_authors_still_breaks(old, new):
    assert "input.amount" in [found.path for found in breaking_changes(old, new)]


def test_the_pattern_lets_an_exponent_through_as_pydantic_does():
    contract = pay_decimal(ANY_DIGITS)
    contract.check_output('"1E-7"')
    assert not contract.input_problems({"amount": "1.5e3"})
    assert contract.input_problems({"amount": "much"})
