"""The two tools of /mcp?search=1, which stand in for a catalogue too large to show a model."""

from collections.abc import Sequence
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.agent import find_skills
from skillway.gateway.arguments import shown_schema

FIND = find_skills.with_limit(
    "Search the skills (tools) that you may use, by what you want done. It gives the best "
    "matches with their input schemas. Then run one with call_skill."
)
CALL = Contract(
    "call_skill",
    "1.0.0",
    "Run a skill that find_skills gave you.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The skill's name."},
            "arguments": {
                "type": "object",
                "description": "Its arguments, which must fit its input schema.",
                "additionalProperties": True,
            },
        },
        "required": ["name"],
    },
)


def inner_call(tool: str, arguments: dict[str, Any]) -> tuple[str, str]:
    """The skill that call_skill names, and its arguments as JSON."""
    if tool != CALL.name:
        message = f"There is no tool {tool[:80]!r}. Use {FIND.name}, and then {CALL.name}."
        raise Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, message)
    CALL.check_input(arguments | {"arguments": {}})
    inner = arguments.get("arguments")
    # Models often send the arguments as a JSON string, which the call path then cleans and parses.
    text = inner if isinstance(inner, str) else json_text.dumps({} if inner is None else inner)
    return arguments["name"], text


def found(contracts: Sequence[Contract]) -> dict[str, Any]:
    skills = [
        {
            "name": c.name,
            "description": c.description,
            "input_schema": shown_schema(c),
            "effect": c.effect,
        }
        for c in contracts
    ]
    return {"skills": skills}
