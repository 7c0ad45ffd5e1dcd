import asyncio
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, SecretStr, field_validator
from typing_extensions import TypedDict

from skillway import Context, Contract, ContractError, Skill, SkillError, skill
from skillway.testing import invoke


class Forecast(BaseModel):
    day: date
    high: int


@skill(version="1.0.0", effect="read")
async def forecast(city: str, day: date, context: Context, schema: int = 3) -> Forecast:
    """Forecast for one city.

    Args:
        city: Its English name.
    """
    if city == "Atlantis":
        raise SkillError("No such city", {"user": context.user})
    return Forecast(day=day, high=schema)


def test_the_contract_comes_from_the_function():
    contract = forecast.contract
    assert (contract.name, contract.description) == ("forecast", "Forecast for one city.")
    assert contract.input_schema["required"] == ["city", "day"]
    assert contract.input_schema["properties"] == {
        "city": {"type": "string", "description": "Its English name."},
        "day": {"type": "string", "format": "date"},
        "schema": {"type": "integer", "default": 3},
    }
    assert contract.output_schema["required"] == ["day", "high"]


async def test_the_function_stays_callable():
    assert (await forecast("Oslo", date(2026, 1, 5), Context())).high == 3


def test_a_call_through_the_contract_is_validated_and_converted():
    assert invoke(forecast, {"city": "Oslo", "day": "2026-01-05"}).data["day"] == "2026-01-05"
    assert invoke(forecast, {"city": "Oslo", "day": "soon"}).error.code == "invalid_arguments"
    error = invoke(forecast, {"city": "Atlantis", "day": "2026-01-05"}, user="ada").error
    assert (error.code, error.message, error.details) == (
        "skill_error",
        "No such city",
        {"user": "ada"},
    )


def test_a_plain_function_runs_in_a_thread():
    contract = Contract("where", "1.0.0", "Where.", {})
    assert (
        invoke(Skill(contract, lambda *_: threading.get_ident()), {}).data != threading.get_ident()
    )


def test_a_result_that_breaks_the_contract_names_the_field():
    @skill(version="1.0.0")
    def wrong() -> Forecast:
        """Wrong."""
        return {"day": "2026-01-05"}

    error = invoke(wrong, {}).error
    assert error.code == "invalid_output"
    assert '"high" is a required property' in error.message


@pytest.mark.parametrize("error", [RuntimeError, SystemExit, TimeoutError, asyncio.CancelledError])
def test_any_exception_is_a_crash_whose_text_stays_in_the_log_without_secrets(error, caplog):
    @skill(version="1.0.0")
    async def login(password: SecretStr) -> None:
        """Log in."""
        raise error(f"refused {password.get_secret_value()}")

    result = invoke(login, {"password": "hunter" + "2"})
    assert result.error.code == "skill_crashed"
    assert "refused" not in result.error.message
    assert "refused ***" in caplog.text
    assert "hunter2" not in caplog.text


def test_an_authors_own_validator_gives_invalid_arguments():
    class Even(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def _even(cls, n):
            assert n % 2 == 0, "must be even"
            return n

    @skill(version="1.0.0")
    def halve(number: Even) -> int:
        """Halve."""
        return number.n // 2

    assert (
        "number.n: Assertion failed, must be even"
        in invoke(halve, {"number": {"n": 3}}).error.message
    )


@dataclass
class Place:
    street: str


class Named(TypedDict):
    street: str


class Pair(NamedTuple):
    street: str


@pytest.mark.parametrize(
    ("kind", "sent"), [(Place, {"street": "A"}), (Named, {"street": "A"}), (Pair, ["A"])]
)
def test_a_parameter_may_be_any_kind_of_record(kind, sent):
    @skill(version="1.0.0", description="Echo.")
    def echo(places: list[kind]) -> list[kind]:
        assert places == [kind(street="A")]
        return places

    assert invoke(echo, {"places": [sent]}).data == [sent]


def test_a_returned_dict_loses_the_fields_that_its_model_leaves_out():
    @skill(version="1.0.0", description="Rows.")
    def rows() -> list[Forecast]:
        return [{"day": "2026-01-05", "high": 1, "password_hash": "x"}]

    assert invoke(rows, {}).data == [{"day": "2026-01-05", "high": 1}]


def test_a_decimal_keeps_every_digit():
    @skill(version="1.0.0", description="Pay.")
    def pay(amount: Decimal | None, note: Any):
        return amount, note

    work = pay.bind('{"amount": 12345678901234567.89, "note": 0.1}', Context())
    assert work() == (Decimal("12345678901234567.89"), 0.1)


async def streaming():
    """Has a docstring."""
    yield


def documented(*values: int):
    """Has a docstring."""


def unmappable(lock: threading.Event):
    """Has a docstring."""


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: skill(documented), "needs a version"),
        (lambda: skill(version="1.0.0", name="a")(lambda: None), "needs a description"),
        (lambda: skill(version="1.0.0")(documented), "named parameter"),
        (lambda: skill(version="1.0.0")(streaming), "cannot yield"),
        (lambda: skill(version="1.0.0")(unmappable), "cannot become JSON Schema"),
        (lambda: skill(version="1.0.0", name="a", efect="read")(lambda: None), "no field 'efect'"),
    ],
)
def test_a_mistake_in_a_definition_is_named(make, cause):
    with pytest.raises(ContractError, match=cause):
        make()
