"""What a skill knows about the call that it is serving."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from skillway.authoring.workflow import Workflow
from skillway.contracts.job import Progress, ProgressSink
from skillway.contracts.secrets import MASK

if TYPE_CHECKING:
    import typing_extensions

    # The default lets a bare `Context` pass strict checks. `typing` supports it from Python 3.13.
    State_co = typing_extensions.TypeVar("State_co", covariant=True, default=Any)
else:
    State_co = TypeVar("State_co", covariant=True)

_PROGRESS_CHARACTERS = 1000


@dataclass(frozen=True)
class Context(Generic[State_co]):
    """Who is calling, and until when. In `Context[Pool]`, `state` is a `Pool`."""

    caller: str = ""
    user: str | None = None
    session: str | None = None
    trace_id: str = ""
    idempotency_key: str | None = None
    # Unix time at which the caller stops waiting.
    deadline: float = field(default_factory=lambda: time.time() + 30)
    # What the module's `lifespan` yielded.
    state: State_co = cast("Any", None)  # noqa: RUF009
    workflow: Workflow = field(default_factory=Workflow, repr=False)
    roles: tuple[str, ...] = ()
    # Those claims of the user's token that the gateway's `pass_claims` names.
    claims: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # False for a user that the caller only named.
    user_verified: bool = False
    # A bearer token with which to act as the user, for a skill under the gateway's `upstreams`.
    access_token: str | None = field(default=None, repr=False)
    # Set if the call is a job or a step of one. It is the same in every run of a durable skill.
    job_id: str | None = None
    on_progress: ProgressSink | None = field(default=None, repr=False)

    def progress(self, message: str, done: float | None = None, total: float | None = None) -> None:
        """Reports how far the call has come. Do not await this method, which never blocks."""
        text = str(message)
        if self.access_token:
            text = text.replace(self.access_token, MASK)
        text = text[:_PROGRESS_CHARACTERS].encode(errors="replace").decode()
        progress = Progress(text, _amount(done), _amount(total))
        if self.on_progress:
            self.on_progress(progress)

    def invoke(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Call a skill named in `depends_on` and return its data, or raise `CallError`.

        Await it in an `async def` skill. In a plain `def` skill it blocks.
        """
        return self.workflow.invoke(name, arguments)

    def compensate(self, name: str, arguments: Mapping[str, Any]) -> None:
        """Registers a call to make if the skill later fails or times out. The latest runs first."""
        self.workflow.compensate(name, arguments)


def _amount(given: float | None) -> float | None:
    """None for anything but a finite number, so that a bad report cannot fail the call."""
    try:
        return float(given) if given is not None and math.isfinite(given) else None
    except (TypeError, OverflowError):
        return None
