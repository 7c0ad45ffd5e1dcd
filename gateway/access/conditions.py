"""A rule's `when`, in the Common Expression Language (CEL)."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

# The fields that a condition reads of a variable. None if it may read any.
Fields = frozenset[str] | None

_TEXT = r"""['"]([^'"\\]*)['"]"""
_PATTERN = re.compile(r"""\bmatches\(\s*(r?'(?:[^'\\]|\\.)*'|r?"(?:[^"\\]|\\.)*")\s*\)""")
_COMPILER_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")


class Unevaluable(Exception):
    """A condition gave neither true nor false. The text may quote the call's arguments."""


class Facts:
    """The values of the variables. Each is converted once, when a condition first reads it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.activation = _environment().Activation(values)


@dataclass(frozen=True, slots=True)
class Condition:
    _expression: cel.Expression
    arguments: Fields
    claims: Fields
    # Every text in it, if it reads `roles`. Any of them may be a role's name.
    roles: frozenset[str]

    def holds(self, facts: Facts) -> bool:
        """Raises `Unevaluable`."""
        try:
            # An error comes back as a value too, which is its text.
            value = self._expression.eval(facts.activation).value()
        except RuntimeError as error:
            raise Unevaluable(str(error)) from None
        if not isinstance(value, bool):
            raise Unevaluable(str(value)[:300])
        return value


@lru_cache(4096)
def compiled(text: str) -> Condition:
    """Raises `ValueError`, with the place and the cause."""
    try:
        expression = _environment().compile(text)
    except RuntimeError as error:
        raise ValueError(_explained(str(error))) from None
    if expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("this is not a condition; write one that is true or false")
    # The compiler leaves these for the first call, which would then be denied.
    for pattern in _PATTERN.findall(text):
        tried = _environment().compile(f"''.matches({pattern})").eval().value()
        if not isinstance(tried, bool):
            raise ValueError(str(tried).removeprefix("INVALID_ARGUMENT: "))
    roles = frozenset(re.findall(_TEXT, text) if re.search(r"\broles\b", text) else ())
    return Condition(expression, _fields("arguments", text), _fields("claims", text), roles)


def together(*fields: Fields) -> Fields:
    known = [each for each in fields if each is not None]
    return frozenset().union(*known) if len(known) == len(fields) else None


def _fields(variable: str, text: str) -> Fields:
    """Any use of the variable that is not plainly one field's counts as a use of all."""
    by_dot = rf"\b{variable}\.\??(\w+)\b(?!\s*\()"
    by_index = rf"\b{variable}\[\??{_TEXT}\]"
    asked_for = rf"(?:^|&&|\|\||\()\s*{_TEXT} in {variable}\b(?![.\[])"
    uses = re.findall(f"{by_dot}|{by_index}|{asked_for}", text)
    if len(uses) != len(re.findall(rf"\b{variable}\b", text)):
        return None
    return frozenset("".join(groups) for groups in uses)


def _explained(error: str) -> str:
    if not (found := _COMPILER_ERROR.search(error)):
        return f"this is not CEL ({error.splitlines()[0]})"
    line, column, cause = found.groups()
    place = f"character {column}" if line == "1" else f"its line {line}, character {column}"
    cause = cause.removesuffix(" (in container '')")
    if cause.startswith("undeclared reference"):
        cause += f"; the variables are {', '.join(_variables())}"
    return f"at {place}, {cause}"


def _variables() -> dict[str, cel.Type]:
    kinds = cel.Type
    return {
        "skill": kinds.STRING,
        "arguments": kinds.Map(kinds.STRING, kinds.DYN),
        "caller": kinds.STRING,
        "user": kinds.DYN,
        "user_verified": kinds.BOOL,
        "roles": kinds.List(kinds.STRING),
        "claims": kinds.Map(kinds.STRING, kinds.DYN),
        "compensation": kinds.BOOL,
    }


@cache
def _environment() -> cel.Env:
    # JSON has one kind of number, so `price * quantity` must work for 2.5 as it does for 2.
    mixed = [cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT]
    signs = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    arithmetic = [
        cel.FunctionDecl(
            f"_{sign}_",
            [
                cel.Overload(
                    f"{function.__name__}_mixed_{n}", cel.Type.DOUBLE, kinds, impl=function
                )
                for n, kinds in enumerate(mixed)
            ],
        )
        for sign, function in signs.items()
    ]
    extensions = [
        ext_strings.ExtStrings(),
        ext_optional.ExtOptional(),
        cel.CelExtension("mixed_arithmetic", arithmetic),
    ]
    return cel.NewEnv(variables=_variables(), extensions=extensions)
