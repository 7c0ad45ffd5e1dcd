"""What an operator can set about chat."""

from dataclasses import dataclass
from enum import StrEnum


class ToolMode(StrEnum):
    # Native, until the model server says that the model has no tools.
    AUTO = "auto"
    NATIVE = "native"
    REACT = "react"


@dataclass(frozen=True, slots=True)
class ChatSettings:
    tool_mode: ToolMode = ToolMode.AUTO
    # Whole contracts that the model is offered.
    shortlist: int = 5
    # Up to this many skills, the others are named in one line each.
    small_catalogue: int = 40
    # Requests to the model for one answer.
    steps: int = 5
    # Tokens for one answer, summed over its steps.
    token_budget: int = 100_000
    # Tokens of conversation that the model is sent, and of one result within it.
    context_tokens: int = 16_000
    result_tokens: int = 4_000
    # Seconds that the model server may stay silent.
    model_timeout: float = 120
    model_retries: int = 2
    heartbeat_seconds: float = 3
