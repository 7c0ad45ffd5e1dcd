"""A rule's `when`, in the Common Expression Language (CEL)."""

import math
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

# The fields of a variable that a condition reads, or None if it may read any.
Fields = frozenset[str] | None

# The values of the variables.
Facts = Mapping[str, Any]

_TEXT = r"""['"]([^'"\\]*)['"]"""
_PATTERN = re.compile(r"""\bmatches\(\s*(r?'(?:[^'\\]|\\.)*'|r?"(?:[^"\\]|\\.)*")\s*\)""")
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_ORDER = {"<": "less", "<=": "less_equals", ">": "greater", ">=": "greater_equals"}
_COMPILER_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")


class Unevaluable(Exception):
    """A condition gave neither true nor false. The text may quote the call's arguments."""


@dataclass(frozen=True, slots=True)
class Condition:
    """A compiled condition, with the parts of a call that it reads."""

    _expression: cel.Expression
    arguments: Fields
    claims: Fields
    reads_roles: bool

    def holds(self, facts: Facts) -> bool:
        """Evaluates the condition. Raises `Unevaluable` if it gives neither true nor false."""
        try:
            # Most errors are not raised, but returned as a value that holds their text.
            answer = self._expression.eval(data=facts)
        except RuntimeError as error:
            raise Unevaluable(str(error)) from None
        if isinstance(value := answer.value(), bool):
            return value
        if answer.type() == cel.Type.ERROR:
            raise Unevaluable(str(value)[:300])
        raise Unevaluable("it gave a value, and not true or false")


@lru_cache(4096)
def compiled(text: str) -> Condition:
    """Compiles a condition. Raises `ValueError` with the position and cause of a mistake."""
    try:
        checked = _environment(to_compile=True).compile(text)
    except RuntimeError as error:
        raise ValueError(_explained(text, str(error))) from None
    if checked.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("this is not a condition; write one that is true or false")
    # The compiler does not check regular expressions, and a bad one would deny every call.
    for pattern in _PATTERN.findall(text):
        tried = _environment().compile(f"''.matches({pattern})").eval().value()
        if not isinstance(tried, bool):
            raise ValueError(str(tried).removeprefix("INVALID_ARGUMENT: "))
    roles = bool(re.search(r"\broles\b", text))
    expression = _environment().deserialize(checked.serialize())
    return Condition(expression, _fields("arguments", text), _fields("claims", text), roles)


def any_of(texts: Sequence[str]) -> Condition | None:
    """The conditions joined by `||`, or None if that exceeds CEL's limits on size."""
    try:
        return compiled(" || ".join(f"(\n{text}\n)" for text in texts))
    except ValueError:
        return None


def union_of_fields(*fields: Fields) -> Fields:
    known = [each for each in fields if each is not None]
    return frozenset().union(*known) if len(known) == len(fields) else None


def _fields(variable: str, text: str) -> Fields:
    """The fields that the text reads. Any other use of the variable counts as reading all."""
    by_dot = rf"\b{variable}\.\??(\w+)\b(?!\s*\()"
    by_index = rf"\b{variable}\[\??{_TEXT}\]"
    asked_for = rf"(?:^|&&|\|\||\()\s*{_TEXT} in {variable}\b(?![.\[])"
    uses = re.findall(f"{by_dot}|{by_index}|{asked_for}", text)
    if len(uses) != len(re.findall(rf"\b{variable}\b", text)):
        return None
    return frozenset("".join(groups) for groups in uses)


def _explained(text: str, error: str) -> str:
    if not (found := _COMPILER_ERROR.search(error)):
        return f"this is not CEL ({error.splitlines()[0]})"
    line, column, cause = found.groups()
    place = f"character {column}" if line == "1" else f"its line {line}, character {column}"
    cause = cause.removesuffix(" (in container '')")
    if name := re.fullmatch(r"undeclared reference to '(.*)'", cause):
        is_function = re.search(rf"{re.escape(name[1])}\s*\(", text)
        cause += (
            "; there is no such function"
            if is_function
            else f"; the variables are {', '.join(_variables())}"
        )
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


def _mixed_numbers(sign: str, name: str, gives: cel.Type, function: Any) -> cel.FunctionDecl:
    """JSON has one kind of number, so `price * count > 100` must work for 2.5 as it does for 2."""
    whole, fraction = cel.Type.INT, cel.Type.DOUBLE
    pairs = {"int64_double": [whole, fraction], "double_int64": [fraction, whole]}
    overloads = [
        cel.Overload(f"{name}_{n}", gives, pair, impl=function) for n, pair in pairs.items()
    ]
    return cel.FunctionDecl(f"_{sign}_", overloads)


@cache
def _environment(*, to_compile: bool = False) -> cel.Env:
    numbers = [cel.Type.List(cel.Type.DYN)]
    total = cel.Overload("list_sum", cel.Type.DOUBLE, numbers, is_member=True, impl=math.fsum)
    own = [cel.FunctionDecl("sum", [total])]
    own += (_mixed_numbers(s, f.__name__, cel.Type.DOUBLE, f) for s, f in _ARITHMETIC.items())
    if to_compile:
        # The runtime has these comparisons built in, and refuses duplicates. The compiler lacks
        # them.
        own += (_mixed_numbers(s, name, cel.Type.BOOL, None) for s, name in _ORDER.items())
    extensions = [
        ext_strings.ExtStrings(),
        ext_optional.ExtOptional(),
        cel.CelExtension("own", own),
    ]
    return cel.NewEnv(variables=_variables(), extensions=extensions)
