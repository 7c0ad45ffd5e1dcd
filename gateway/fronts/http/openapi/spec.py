"""What an endpoint says about itself in /openapi.json, and the types that many endpoints share.

A schema is named after its class, without a leading underscore or a trailing `Document`. A class's
docstring and each `Meta(description=...)` are published, so write them for the API's clients.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any

from msgspec import Meta, Raw

from skillway.contracts.contract import NAME
from skillway.contracts.limits import LABEL_CHARACTERS, LONGEST_TIMEOUT_SECONDS
from skillway.gateway.store.paging import CURSOR_PATTERN

JSON = "application/json"
# Marks a schema that schemas.py replaces with the schema of another type.
DOCUMENTED_TYPE = "x-documented-type"


class Tag(Enum):
    """A group of operations, with its description."""

    SKILLS = "What there is to call."
    CALLS = "Calls, the approval of held ones, and feedback."
    JOBS = "Calls that nobody has to wait for. Each is private to its caller and user."
    CHAT = "OpenAI's and MCP's protocols."
    ROUTES = "Which version gets calls. For admins of the skill."
    ROLLOUTS = "Canaries that drive themselves. For admins of the skill."
    GATEWAY = "The gateway itself."


@dataclass(frozen=True, slots=True)
class Reply:
    """One status that an endpoint answers with."""

    description: str
    # The type of its JSON body, if it can have one.
    json: Any = None
    other_media: Sequence[str] = ()
    # The description of each header, by name.
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Spec:
    """One OpenAPI operation. `query`, `body` and `error` are types, or None."""

    operation_id: str
    tag: Tag
    summary: str
    description: str
    replies: Mapping[int, Reply]
    query: Any = None
    body: Any = None
    example: Any = None
    # The type of each request header, by name.
    headers: Mapping[str, Any] = field(default_factory=dict)
    # Error statuses beyond those that follow from the endpoint's rule, path and body.
    refusals: Sequence[int] = ()
    # A form that errors may take instead of a result.
    error: Any = None


def documented_as(shape: Any) -> Meta:
    """Publishes the schema of `shape` for a value that is held as raw JSON or as a plain dict."""
    return Meta(extra={DOCUMENTED_TYPE: shape}, extra_json_schema={DOCUMENTED_TYPE: repr(shape)})


def checked_later(**keywords: Any) -> Meta:
    """Publishes constraints that the decoder leaves to code with a better error message."""
    return Meta(extra_json_schema=keywords)


SkillName = Annotated[
    str, checked_later(pattern=f"^{NAME.pattern}$"), Meta(examples=["get_weather"])
]
Version = Annotated[
    str,
    Meta(
        description="A semantic version, which may name a build.",
        examples=["1.0.0", "1.0.0+4f2a9c1"],
    ),
]
RawObject = Annotated[Raw, documented_as(dict[str, Any])]
Label = Annotated[str, checked_later(maxLength=LABEL_CHARACTERS)]
Cursor = Annotated[
    str, Meta(pattern=CURSOR_PATTERN, description="The `cursor` of the previous page.")
]
NextCursor = Annotated[str | None, Meta(description="For the next page. Null on the last.")]
JobId = Annotated[str, checked_later(pattern="^[0-9a-f.]{1,400}$")]
RolloutId = Annotated[str, Meta(pattern="^[0-9a-f]{12}$")]

USER_HEADER = {
    "X-User-Id": Annotated[Label, Meta(description="The end user that the caller acts for.")]
}
SESSION_HEADER = {
    "X-Session-Id": Annotated[
        Label, Meta(description="Keeps calls on one version. A `session` in the request wins.")
    ]
}
CALL_HEADERS: Mapping[str, Any] = {
    **SESSION_HEADER,
    "Idempotency-Key": Annotated[
        Label, Meta(description="A repeat with the same key gets the first result.")
    ],
    "X-Timeout": Annotated[
        float,
        Meta(gt=0, le=LONGEST_TIMEOUT_SECONDS, description="Seconds that the caller will wait."),
    ],
    "X-Time-Zone": Annotated[
        str,
        Meta(
            description="For the dates that a model writes. The default is UTC.",
            examples=["Asia/Shanghai", "+08:00"],
        ),
    ],
    "traceparent": Annotated[str, Meta(description="The caller's span, in W3C's form.")],
}
# The statuses that running a skill can end in.
CALL_REFUSALS = (404, 409, 422, 428, 429, 502, 504)
