"""What the call path needs from jobs, which are built on top of it."""

from typing import Protocol

from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.plan import AcceptedCall
from skillway.gateway.dispatch.leases import Lease
from skillway.gateway.store.job_documents import JobStatus


class JobPort(Protocol):
    async def submit(
        self, accepted: AcceptedCall, lease: Lease | None, earlier: Result | None = None
    ) -> None:
        """Stores a job under the call's id, and starts it. With `earlier`, that is its result.

        Raises `MaybeStored`, or another `Refusal` if there is no job.
        """

    async def under_key(self, scope: str, fingerprint: str) -> str | None:
        """The job that an earlier call with this key and these arguments started."""

    async def outcome(self, job_id: str, requester: Requester) -> JobStatus | None:
        """Waits until the job ends or has to wait. None if the requester cannot wait so long."""

    def nudge(self) -> None:
        """A job has been woken in the store."""
