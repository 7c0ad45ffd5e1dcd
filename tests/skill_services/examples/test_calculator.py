import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway.skill_services.examples.calculator import calculator
from skillway.testing import invoke


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("(12.5 + 7.5) * 3", 60),
        ("0.1 + 0.2", 0.3),
        (" 2 * 3 ^ 2", 18),
        ("（1+2）×4÷8", 1.5),
        ("-2**2", -4),
        ("2**64 + 1", 18446744073709551617),
        ("sqrt(16) + max(1, 2) + 7 % 4", 9),
        ("round(2.5) + round(1.005, 2)", 4.01),
        ("1.0001 ** 10000", pytest.approx(2.718145926)),
    ],
)
def test_expression_is_worked_out(expression, result):
    assert invoke(calculator, {"expression": expression}).unwrap()["result"] == result


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("9**9**9", "too large"),
        ("round(1, 9**99)", "too large"),
        ("10**999 * 10**999", "too large"),
        ("1e999", "too large"),
        ("1/0", "divides by zero"),
        ("(-8) ** 0.5", "real numbers"),
        ("__import__('os').getcwd()", "not supported"),
        ("1,000 + 1", "without separators"),
        ("'a' * 3", "not supported"),
        ("2 +", "not an expression"),
        ("sqrt()", "not an expression"),
    ],
)
def test_bad_expression_is_answered_with_the_reason(expression, reason):
    error = invoke(calculator, {"expression": expression}).error
    assert error.code == "skill_error"
    assert reason in error.message


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"0923+-*/%^(),. e", "**", "round(", "ln(", "min(", "\0"])))
def test_no_text_crashes_it(pieces):
    error = invoke(calculator, {"expression": "".join(pieces)}).error
    assert error is None or error.code == "skill_error"
