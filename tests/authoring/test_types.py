"""Each type that pydantic supports works as a parameter and a result, or is refused at load."""

import base64
import math
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from ipaddress import IPv4Address, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import (
    AliasPath,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    NaiveDatetime,
    SecretBytes,
)
from typing_extensions import TypedDict

from skillway import Contract, ContractError, Skill, skill
from skillway.testing import invoke

T = TypeVar("T")
PNG = b"\x89PNG\r\n\x1a\n\xff\xfe\xfd"
PNG_TEXT = base64.b64encode(PNG).decode()


class Size(Enum):
    SMALL = 1
    LARGE = 2


class Level(IntEnum):
    LOW = 1


class Corner(Enum):
    TOP = (0, 1)


class Small(BaseModel):
    size: Literal[Size.SMALL]


class Large(BaseModel):
    size: Literal[Size.LARGE]


class Box(BaseModel, Generic[T]):
    held: T


class Tree(BaseModel):
    children: list["Tree"]


class Aliased(BaseModel):
    first_name: str = Field(alias="firstName")


class AtPath(BaseModel):
    first: str = Field(validation_alias=AliasPath("names", 0))


class Point(NamedTuple):
    x: int
    y: int


class Row(TypedDict):
    at: time


@dataclass
class File:
    content: bytes


class InHex(BaseModel):
    model_config = ConfigDict(ser_json_bytes="hex")
    content: bytes


def taking(hint, seen):
    @skill(version="1.0.0", description="Echo.")
    def echo(value: hint) -> hint:
        seen.append(value)
        return value

    return echo


def returning(hint, value):
    @skill(version="1.0.0", description="Give.")
    def give() -> hint:
        return value

    return give


@pytest.mark.parametrize(
    ("hint", "sent", "value"),
    [
        (time, "07:30:00", time(7, 30)),
        (time, "07:30:00+02:00", time.fromisoformat("07:30:00+02:00")),
        (NaiveDatetime, "2026-01-05T07:30:00", datetime(2026, 1, 5, 7, 30)),
        (timedelta, "PT1H5S", timedelta(seconds=3605)),
        (timedelta, "PT0.5S", timedelta(seconds=0.5)),
        (timedelta, "-P1D", timedelta(days=-1)),
        (timedelta, "P1Y35D", timedelta(days=400)),
        (Base64Bytes, PNG_TEXT, PNG),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (Path, "a/b", Path("a/b")),
        (HttpUrl, "https://example.com/", HttpUrl("https://example.com/")),
        (IPv4Address, "192.0.2.1", IPv4Address("192.0.2.1")),
        (IPv6Network, "2001:db8::/32", IPv6Network("2001:db8::/32")),
        (ZoneInfo, "Europe/Oslo", ZoneInfo("Europe/Oslo")),
        (Decimal, "1E-7", Decimal("1E-7")),
        (Fraction, "1/3", Fraction(1, 3)),
        (complex, "1+2j", 1 + 2j),
        (re.Pattern, "a+", re.compile("a+")),
        (set[int], [1], {1}),
        (frozenset[str], ["a"], frozenset("a")),
        (deque[int], [1], deque([1])),
        (tuple[int, str], [1, "a"], (1, "a")),
        (Point, [1, 2], Point(1, 2)),
        (Row, {"at": "07:30:00"}, {"at": time(7, 30)}),
        (Size, 2, Size.LARGE),
        (Corner, [0, 1], Corner.TOP),
        (tuple[Corner, Corner], [[0, 1], [0, 1]], (Corner.TOP, Corner.TOP)),
        (Literal["a", 1, None], 1, 1),
        (Literal[Size.SMALL], 1, Size.SMALL),
        (
            Annotated[Small | Large, Field(discriminator="size")],
            {"size": 2},
            Large(size=Size.LARGE),
        ),
        (Box[date], {"held": "2026-01-05"}, Box[date](held=date(2026, 1, 5))),
        (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])])),
        (Aliased, {"firstName": "Ann"}, Aliased(firstName="Ann")),
        (Counter[str], {"a": 1}, Counter("a")),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (dict[Size, str], {"1": "a"}, {Size.SMALL: "a"}),
        (dict[Level, Level], {"1": 1}, {Level.LOW: Level.LOW}),
        (dict[Literal[1, 2], str], {"1": "a"}, {1: "a"}),
        (dict[time, str], {"07:30:00": "a"}, {time(7, 30): "a"}),
    ],
    ids=str,
)
def test_a_value_arrives_as_its_type_and_returns_as_it_was_sent(hint, sent, value):
    seen = []
    assert invoke(taking(hint, seen), {"value": sent}).unwrap() == sent
    assert seen == [value]


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (time, "25:00:00"),
        (time, "07:30:00ZZ"),
        (timedelta, "P"),
        (timedelta, "P1DT"),
        (timedelta, "an hour"),
        (NaiveDatetime, "2026-01-05T07:30:00Z"),
        (dict[Size, str], {"3": "a"}),
    ],
)
def test_the_contract_still_refuses_a_wrong_value(hint, sent):
    assert taking(hint, []).contract.input_problems({"value": sent})


def test_a_format_that_an_older_draft_lacks_stays_unchecked():
    fields = {"wait": {"format": "duration"}, "at": {"format": "time"}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": fields}
    contract = Contract("wait", "1.0.0", "Wait.", schema)
    assert not contract.input_problems({"wait": "5s", "at": "07:30:00"})
    assert contract.input_problems({"at": "noon"})


@pytest.mark.parametrize(
    ("hint", "way_out"),
    [
        (threading.Event, "use plain types"),
        (Callable[[], int], "use plain types"),
        (type[int], "take a Literal or an Enum"),
        (dict[tuple[int, int], str], "take a list"),
        (list[AtPath], "use a nested model"),
        (AtPath, "use a nested model"),
        (Self, "name the class"),
        ("Missing", "Missing is not defined"),
        (Annotated[str, Field(pattern="(?=a)a")], "look-around"),
    ],
)
def test_a_type_that_no_call_could_fill_is_refused_in_one_sentence(hint, way_out):
    with pytest.raises(ContractError, match=f"^echo: the type of 'value' .*{way_out}[^.\n]*.$"):
        taking(hint, [])


@pytest.mark.filterwarnings("ignore:Default value")
def test_such_a_type_is_harmless_where_it_has_a_default():
    class Job(BaseModel):
        kind: type[int] = int
        first: str = Field("", validation_alias=AliasPath("names", 0))

    @skill(version="1.0.0", description="Run.")
    def run(job: Job) -> int:
        return job.kind()

    assert invoke(run, {"job": {}}).data == 0


def test_a_return_type_without_a_schema_is_refused():
    with pytest.raises(ContractError, match="give: its return type cannot"):
        returning(threading.Event, None)


@pytest.mark.parametrize(
    ("hint", "value", "data"),
    [
        (bytes, PNG, PNG_TEXT),
        (bytes, b"text", "dGV4dA=="),
        (Annotated[bytes, Field(max_length=len(PNG))], PNG, PNG_TEXT),
        (list[bytes | str | None], [PNG, "a", None], [PNG_TEXT, "a", None]),
        (Sequence[bytes], [PNG], [PNG_TEXT]),
        (File, File(PNG), {"content": PNG_TEXT}),
        (Box[bytes], Box[bytes](held=PNG), {"held": PNG_TEXT}),
        (Box[bytes], Box[bytes](held=b"text"), {"held": "dGV4dA=="}),
        (Box[bytes] | Tree, Box[bytes](held=b"text"), {"held": "dGV4dA=="}),
        (list[Box[bytes]], [Box[bytes](held=b"text")], [{"held": "dGV4dA=="}]),
        (Box[bytes], {"held": PNG, "secret": 1}, {"held": PNG_TEXT}),
        (InHex, InHex(content=PNG), {"content": PNG.hex()}),
        (SecretBytes, SecretBytes(PNG), "**********"),
        (Any, PNG, PNG_TEXT),
        (dict, {"image": File(PNG), "log": b"ok"}, {"image": {"content": PNG_TEXT}, "log": "ok"}),
    ],
)
def test_bytes_in_a_result_are_base64(hint, value, data):
    assert invoke(returning(hint, value), {}).unwrap() == data


def test_the_contract_says_that_bytes_are_base64_and_the_authors_model_is_unchanged():
    schema = returning(Box[bytes], None).contract.output_schema
    assert schema["properties"]["held"] == {"type": "string", "format": "base64"}
    assert Box[bytes](held=b"text").model_dump_json() == '{"held":"text"}'


@pytest.mark.parametrize(
    ("hint", "value", "cause"),
    [
        (float, math.nan, "the value is NaN"),
        (float | None, math.inf, "the value is Infinity"),
        (dict, {"none": None, "mean": [1, -math.inf]}, "mean[1]: the value is -Infinity"),
        (Box[float | None], Box[float | None](held=math.nan), "held: the value is NaN"),
        (Any, {"box": Box[float](held=math.nan)}, "box.held: the value is NaN"),
        (Iterator[float], iter([1, math.nan]), "[1]: the value is NaN"),
        (set[float], {math.nan}, "[0]: the value is NaN"),
    ],
)
def test_a_number_that_json_lacks_is_an_error_that_names_it(hint, value, cause):
    error = invoke(returning(hint, value), {}).error
    assert error.code == "invalid_output"
    assert cause in error.message


def test_the_explicit_form_writes_results_the_same_way():
    def result_of(value):
        return invoke(Skill(Contract("give", "1.0.0", "Give.", {}), lambda *_: value), {})

    assert "mean: the value is NaN" in result_of({"mean": math.nan}).error.message
    assert result_of([PNG, "NaN", None]).data == [PNG_TEXT, "NaN", None]


def test_a_field_may_be_the_default():
    @skill(version="1.0.0", description="Find.")
    def find(
        text: str = Field(alias="q"),
        most: int = Field(3, le=5),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ):
        return text, most, tags

    assert invoke(find, {"q": "a"}).data == ["a", 3, []]
    assert invoke(find, {"q": "a", "most": 6}).error.code == "invalid_arguments"
