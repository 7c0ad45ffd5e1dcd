"""Puts right what a model wrote as arguments, wherever only one reading exists. No I/O."""

from datetime import datetime
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.limits import Limits
from skillway.gateway.arguments.syntax import read_object
from skillway.gateway.arguments.values import MOST_VALUES, with_clean_values

__all__ = ["clean_arguments"]


def clean_arguments(
    text: str, contract: Contract, limits: Limits, now: datetime
) -> tuple[dict[str, Any], str]:
    """The arguments and their JSON text, still to be validated. `now` is in the user's zone."""
    arguments, text = read_object(text, limits)
    if json_text.has_more_values(arguments, MOST_VALUES) or not contract.input_problems(arguments):
        return arguments, text
    text = with_clean_values(text, contract, limits, now)
    return json_text.parse_arguments(text, limits), text
