"""Corrects the arguments that a model wrote, wherever only one reading exists. No I/O."""

from datetime import datetime
from typing import Any

from skillway.contracts.contract import Contract
from skillway.contracts.limits import Limits
from skillway.contracts.subschemas import Schema
from skillway.gateway.arguments.portable import portable
from skillway.gateway.arguments.syntax import read_object
from skillway.gateway.arguments.values import with_clean_values

__all__ = ["clean_arguments", "shown_schema"]


def shown_schema(contract: Contract) -> Schema:
    """The contract's input schema in the form that every model is shown."""
    return portable(contract).schema


def clean_arguments(
    text: str, contract: Contract, limits: Limits, now: datetime
) -> tuple[dict[str, Any], str]:
    """The arguments and their JSON text, still to be validated. `now` is in the user's zone."""
    arguments, text = read_object(text, limits)
    return with_clean_values(arguments, text, contract, limits, now)
