"""The tokens of jobs' users. Only the gateway that got one has it, in memory."""

from skillway.clock import Clock
from skillway.gateway.access.identity import Token
from skillway.gateway.dispatch.kept_tokens import kept_tokens
from skillway.gateway.store.jobs import lineage


class JobTokens:
    """A job that is a step of another shares that one's token."""

    def __init__(self, clock: Clock) -> None:
        self._tokens = kept_tokens(clock)
        self._clock = clock
        # The scheduler has yet to look at the jobs that began to wait for a token since then.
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
        """With `token`, only if that is still the one that is kept."""
        if token is None or self.get(job_id) is token:
            self._tokens.pop(lineage(job_id)[0], None)
