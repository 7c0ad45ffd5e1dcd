"""Puts right what a model wrote as arguments, wherever only one reading exists. No I/O."""

from datetime import datetime
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.limits import Limits
from skillway.gateway.dispatch.cleaning.syntax import read_object
from skillway.gateway.dispatch.cleaning.values import with_clean_values

__all__ = ["clean_arguments"]

# Cleaning costs time for each value, on the event loop. Larger arguments are only validated.
_MOST_VALUES = 2_000


def clean_arguments(
    text: str, contract: Contract, limits: Limits, now: datetime
) -> tuple[dict[str, Any], str]:
    """The arguments and their JSON text, still to be validated. `now` is in the user's zone."""
    arguments, text = read_object(text, limits)
    if _too_many_values(arguments) or not contract.input_problems(arguments):
        return arguments, text
    text = with_clean_values(text, contract, limits, now)
    return json_text.parse_arguments(text, limits), text


def _too_many_values(arguments: dict[str, Any]) -> bool:
    count = 0
    waiting: list[Any] = [arguments]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list):
            count += len(node)
            if count > _MOST_VALUES:
                return True
            waiting.extend(node.values() if isinstance(node, dict) else node)
    return False
