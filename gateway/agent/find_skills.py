"""The tool with which a model searches for more tools, in chat, in eval and on MCP."""

from dataclasses import dataclass, replace
from datetime import datetime

from skillway.contracts.contract import Contract
from skillway.contracts.limits import Limits
from skillway.gateway.arguments import clean_arguments

_DEFAULT_LIMIT = 5
_QUERY = {
    "type": "string",
    "description": "What the tool should do",
    "pattern": r"\S",
    "maxLength": 2000,
}
_LIMIT = {"type": "integer", "minimum": 1, "maximum": 50, "default": _DEFAULT_LIMIT}

NAME = "find_skills"
CONTRACT = Contract(
    NAME,
    "1.0.0",
    "Finds more tools. Use it when none of the others fits the request.",
    {"type": "object", "properties": {"query": _QUERY}, "required": ["query"]},
    effect="read",
)


@dataclass(frozen=True, slots=True)
class Query:
    """The arguments of one call of `find_skills`."""

    text: str
    limit: int


def with_limit(description: str) -> Contract:
    """The contract with a `limit` argument, for clients that have no shortlist of a set size."""
    properties = {"query": _QUERY, "limit": _LIMIT}
    schema = {**CONTRACT.input_schema, "properties": properties}
    return replace(CONTRACT, description=description, input_schema=schema)


def read_query(contract: Contract, arguments_json: str, limits: Limits, now: datetime) -> Query:
    """Raises `Refusal` for arguments that do not fit."""
    arguments, _ = clean_arguments(arguments_json, contract, limits, now)
    contract.check_input(arguments)
    return Query(arguments["query"], int(arguments.get("limit", _DEFAULT_LIMIT)))
