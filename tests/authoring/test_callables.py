"""Each kind of callable is served, or refused at load. All hints in this file are strings."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import pytest

from skillway import Context, ContractError, skill
from skillway.testing import invoke

if TYPE_CHECKING:
    from sqlite3 import Connection

make = skill(version="1.0.0")


def year(day: date) -> int:
    """The year."""
    return day.year


def keyed(database: Connection, day: date, key: str) -> int:
    """The year."""
    return day.year if (database, key) == ("database", "secret") else 0


def positional(context: Context[int], day: date, /) -> int:
    """The year."""
    return day.year if context.caller == "test" else 0


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Calendar:
    """The year."""

    def __init__(self):
        self.contract = self._function = "of its own"

    async def __call__(self, day: date) -> int:
        return day.year

    async def method(self, day: date) -> int:
        """The year."""
        return day.year

    @classmethod
    def of_class(cls, day: date) -> int:
        """The year."""
        return day.year


@pytest.mark.parametrize(
    ("function", "name", "is_async"),
    [
        (Calendar().method, "method", True),
        (Calendar.of_class, "of_class", False),
        (staticmethod(year), "year", False),
        (Calendar(), "Calendar", True),
        (functools.partial(keyed, "database", key="secret"), "keyed", False),
        (functools.partial(Calendar.method, Calendar()), "method", True),
        (functools.partial(Calendar()), "Calendar", True),
        (
            functools.wraps(keyed)(functools.partial(keyed, "database", key="secret")),
            "keyed",
            False,
        ),
        (logged(year), "year", False),
        (logged(Calendar().method.__func__).__get__(Calendar()), "method", False),
        (functools.cache(year), "year", False),
        (positional, "positional", False),
        (skill(version="0.1.0")(Calendar().method), "method", True),
    ],
)
def test_a_callable_is_served_like_a_plain_function(function, name, is_async):
    served = make(function)
    assert served.contract.to_dict() == make(year).contract.to_dict() | {"name": name}
    assert served.is_async == is_async
    assert invoke(served, {"day": "2026-01-05"}).unwrap() == 2026


def test_a_lambda_is_served_once_it_has_a_name():
    double = skill(version="1.0.0", name="double", description="Double.")(lambda n: 2 * n)
    assert invoke(double, {"n": 2}).data == 4


def test_a_generator_runs_in_a_thread_and_gives_a_list():
    @make
    def threads() -> Iterator[int]:
        """Where it runs."""
        yield threading.get_ident()

    assert threads.contract.output_schema == {"type": "array", "items": {"type": "integer"}}
    [thread] = invoke(threads, {}).data
    assert thread != threading.get_ident()


def test_a_hint_may_name_a_local_class():
    @dataclass
    class Place:
        street: str

    @skill(version="1.0.0")
    def street(place: Place, context: Context[Place] | None = None) -> str:
        """The street."""
        return place.street + context.state.street

    assert invoke(street, {"place": {"street": "A"}}, state=Place("B")).data == "AB"
    assert Context[Place](state=Place("B")).state.street == "B"


async def streaming():
    yield


@pytest.mark.parametrize(
    ("function", "way_out"),
    [
        (Calendar.method, r"method: a method needs its object.*instance\.method"),
        (logged(Calendar.method), "a method needs its object"),
        (vars(Calendar)["of_class"], "a method needs its object"),
        (Calendar.of_class.__func__, "a method needs its object"),
        (lambda: None, "pass name="),
        (lambda *values: None, r"'\*values' must be a named parameter"),
        (lambda **options: None, r"'\*\*options' must be a named parameter"),
        (functools.partial(streaming), "return a list"),
        (functools.partial(year, month=1), "parameters cannot be read"),
        (property(year), "takes a function, not a property"),
    ],
)
def test_any_other_is_refused_with_the_way_out(function, way_out):
    with pytest.raises(ContractError, match=way_out):
        make(function)
