"""What an operator can set about chat, each as SKILLWAY_CHAT_<NAME>."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from skillway.contracts.errors import SkillwayError

_PREFIX = "SKILLWAY_CHAT_"

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
Tokens = Annotated[int, msgspec.Meta(ge=100)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]


class ToolMode(StrEnum):
    """Whether a model is given tools natively, or as ReAct text."""

    # Native, until the model server says that the model has no tools.
    AUTO = "auto"
    NATIVE = "native"
    REACT = "react"


@dataclass(frozen=True, slots=True)
class ChatSettings:
    """The limits and sizes of chat."""

    tool_mode: ToolMode = ToolMode.AUTO
    # How many skills the model is offered as tools.
    shortlist: Positive = 5
    # If a caller has at most this many skills, the prompt has a line on each that is not offered.
    small_catalogue: Count = 40
    # Requests to the model for one answer.
    steps: Positive = 5
    # Tokens for one answer, summed over its steps.
    token_budget: Tokens = 100_000
    # Tokens of conversation that the model is sent, and of one result within it.
    context_tokens: Tokens = 16_000
    result_tokens: Tokens = 4_000
    # Images in results that the model is shown for one answer. Further ones are only named.
    result_images: Count = 4
    # How long the model server may stay silent.
    model_timeout: Seconds = 120
    model_retries: Count = 2
    heartbeat_seconds: Seconds = 3

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        values = {}
        for spec in fields(cls):
            variable = _PREFIX + spec.name.upper()
            if text := environment.get(variable, "").strip().lower():
                try:
                    values[spec.name] = msgspec.convert(text, spec.type, strict=False)
                except msgspec.ValidationError as error:
                    hint = f" Use {', '.join(ToolMode)}." if spec.type is ToolMode else ""
                    raise SkillwayError(f"{variable} is wrong: {error}.{hint}") from None
        return cls(**values)
