"""Arithmetic without `eval`: the expression's syntax tree is walked, with a bound on every step."""

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field

from skillway import SkillError, skill

# Fractions keep 0.1 + 0.2 exact. Floats appear only where no exact answer exists.
Number = Fraction | float

_MOST_DIGITS = 1000
_TOO_LARGE = f"A number in this calculation is too large (the limit is {_MOST_DIGITS} digits)."
_SYMBOLS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "（": "(", "）": ")", "，": ","})


@dataclass(frozen=True)
class Calculation:
    expression: str
    result: int | float


@skill(
    version="1.0.0",
    effect="read",
    timeout=5,
    keywords=["calculate", "math", "arithmetic", "计算", "算一下", "等于多少"],
    examples=[{"expression": "(12.5 + 7.5) * 3"}, {"expression": "sqrt(2) ^ 3"}],
)
async def calculator(expression: Annotated[str, Field(max_length=500)]) -> Calculation:
    """Work out an arithmetic expression. Not for equations, units or dates.

    Args:
        expression: Numbers with + - * / // % ^ and brackets; pi and e; abs, round, floor, ceil,
            min, max, sqrt, exp, ln, log10, log2, and sin, cos, tan in radians.
    """
    try:
        value = _evaluate(ast.parse(expression.translate(_SYMBOLS).strip(), mode="eval").body)
        exact = isinstance(value, Fraction) and value.denominator == 1
        return Calculation(expression, int(value) if exact else float(value))
    except (SyntaxError, RecursionError, TypeError):
        raise SkillError("That is not an expression. Send one like (2 + 3) * 4.") from None
    except ZeroDivisionError:
        raise SkillError("The expression divides by zero.") from None
    except OverflowError:
        raise SkillError("A number in this calculation is too large.") from None
    except ValueError:
        raise SkillError("The expression has no answer among the real numbers.") from None


def _evaluate(node: ast.expr) -> Number:
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            return _bounded(Fraction(repr(_bounded(value))) if isinstance(value, float) else value)
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _bounded(_OPERATORS[type(sign)](_evaluate(operand)))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _bounded(_OPERATORS[type(sign)](_evaluate(left), _evaluate(right)))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _bounded(_FUNCTIONS[name](*map(_evaluate, arguments)))
    raise SkillError(
        f"{ast.unparse(node)!r} is not supported. Use numbers without separators, "
        f"+ - * / // % ^, pi, e and {', '.join(_FUNCTIONS)}."
    )


def _bounded(value: Number | int) -> Number:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    if _digits(Fraction(value)) > _MOST_DIGITS:
        raise SkillError(_TOO_LARGE)
    return Fraction(value)


def _digits(value: Fraction) -> float:
    return math.log10(max(abs(value.numerator), value.denominator))


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        # Check the size first, since computing 9**9**9 would take minutes.
        if _digits(base) * abs(exponent) <= _MOST_DIGITS:
            return base**exponent.numerator
        if base.denominator == 1 and exponent > 0:
            raise SkillError(_TOO_LARGE)
    return math.pow(base, exponent)


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    """Halves go away from zero, as on a pocket calculator."""
    scale = _power(Fraction(10), Fraction(int(places)))
    size = math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale
    return size if value >= 0 else -size


_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "min": min,
    "max": max,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "ln": math.log,
    "log10": math.log10,
    "log2": math.log2,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
}
