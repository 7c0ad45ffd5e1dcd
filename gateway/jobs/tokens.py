"""The tokens of jobs' users. A token is kept only in the memory of the gateway that received it."""

from dataclasses import dataclass

from skillway.clock import Clock
from skillway.contracts.errors import Code, Failure, Stage
from skillway.gateway.access.identity import Token
from skillway.gateway.calls.call import Call
from skillway.gateway.dispatch.kept_tokens import kept_tokens
from skillway.gateway.dispatch.policy import Policy
from skillway.gateway.jobs import reports
from skillway.gateway.jobs.reports import Waiting
from skillway.gateway.store.job_documents import JobRequest
from skillway.gateway.store.jobs import lineage

# Takes the place of a verified user's token that this gateway does not have.
EXPIRED = Token("", 0)
_WAIT_SECONDS = 30 * 24 * 3600


class JobTokens:
    """Keeps a token for each outermost job, which its child jobs share."""

    def __init__(self, clock: Clock) -> None:
        self._tokens = kept_tokens(clock)
        # The scheduler has not yet checked the jobs that began to wait for a token after this time.
        self.unseen_since = clock.time()

    def __bool__(self) -> bool:
        return bool(self._tokens)

    def get(self, job_id: str) -> Token | None:
        return self._tokens.get(lineage(job_id)[0])

    def keep(self, job_id: str, token: Token, *, renewed: bool = False) -> None:
        self._tokens[lineage(job_id)[0]] = token
        if renewed:
            self.unseen_since = 0

    def drop(self, job_id: str, token: Token | None = None) -> None:
        """With `token`, drops nothing if another token has replaced it."""
        if token is None or self.get(job_id) is token:
            self._tokens.pop(lineage(job_id)[0], None)


@dataclass(frozen=True, slots=True)
class TokenWaits:
    """Decides whether a call of one job must wait for its user to bring a live token."""

    _request: JobRequest
    _tokens: JobTokens
    _policy: Policy
    _clock: Clock

    def before(self, call: Call) -> Waiting | Failure | None:
        """A durable job waits at the step that needs a token. Any other call waits to start."""
        identity = call.requester.identity
        waits_by_step = self._request.durable and not identity.parent
        if identity.token is EXPIRED and not waits_by_step and self._policy.needs_token(call.skill):
            return self._wait(call)
        return None

    def after(self, call: Call, refusal: Failure) -> Waiting | Failure | None:
        """None unless the call was refused because its user's token is no longer good."""
        if refusal.code is not Code.UNAUTHENTICATED or not call.requester.identity.verified:
            return None
        self._tokens.drop(self._request.id, call.requester.identity.token)
        return self._wait(call)

    def _wait(self, call: Call) -> Waiting | Failure:
        request = self._request
        until = request.created_at + _WAIT_SECONDS
        # Nobody can resume the step of a plain workflow.
        if self._clock.time() < until and (request.parent_is_job or not request.parent):
            return reports.token_wait(call.skill, lineage(request.id)[0], until)
        message = f"{call.skill} was not run, since its user's token did not come in time."
        return Failure(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message)
