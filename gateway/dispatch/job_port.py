"""What the call path needs from jobs, which are built on top of it."""

from typing import Protocol

from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.dispatch.leases import Lease
from skillway.gateway.store.job_documents import JobStatus


class JobPort(Protocol):
    """Lets the pipeline hand a call over to a job, without importing the jobs package."""

    async def submit(
        self, accepted: AcceptedCall, lease: Lease | None, earlier: Result | None = None
    ) -> None:
        """Stores a job under the call's id, and starts it.

        With `earlier`, the job is stored as already ended with that result. Raises `MaybeStored`
        if the job may exist, and another `Refusal` if it does not.
        """

    async def under_key(self, scope: str, fingerprint: str) -> str | None:
        """The job that an earlier call with this key and these arguments started."""

    async def outcome(self, job_id: str, requester: Requester) -> JobStatus | None:
        """Waits until the job ends or has to wait. None if the requester cannot wait so long."""

    def nudge(self) -> None:
        """Has the scheduler look for due jobs now, since one has been woken in the store."""
