"""Runs each leg of a job as a DBOS workflow.

DBOS stores which gateway has a leg, and hands the leg of a dead gateway to exactly one other. A
workflow's only input is the leg's name, so no arguments or secrets lie in its tables.

DBOS is launched only with the first job, since importing it takes half a second. It gets its own
thread and event loop, because it blocks while the database is down and replaces a loop's executor.
"""

import asyncio
import logging
import threading
from collections.abc import Collection, Coroutine
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

# Imported early, because statements that other threads build can fail while DBOS is importing it.
import sqlalchemy.orm  # noqa: F401
from sqlalchemy import URL

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.jobs.engine import Assignment
from skillway.gateway.store.database import cause_of
from skillway.gateway.store.engine import engine_for_dbos
from skillway.gateway.store.jobs import Leg

log = logging.getLogger(__name__)

T = TypeVar("T")

_LAUNCH_SECONDS = 20
_STOP_SECONDS = 3
_KEPT = timedelta(minutes=10)
_AT_A_TIME = 1000
_THREADS = 16


class DbosEngine:
    """The `Engine` of a real gateway."""

    def __init__(self, store: URL, store_id: str, gateway: str) -> None:
        self.assignments: asyncio.Queue[Assignment] = asyncio.Queue()
        self._store = store
        self._name = f"skillway-{store_id[:12]}"
        self._gateway = gateway
        self._gateway_loop = asyncio.get_running_loop()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._launch: asyncio.Future[None] | None = None
        self._dbos: Any = None
        self._workflow: Any = None

    async def ready(self) -> None:
        if self._launch is None or (self._launch.done() and self._launch.exception()):
            self._launch = self._submit(self._launched())
        launch = self._launch
        await asyncio.wait([launch], timeout=_LAUNCH_SECONDS)
        if not launch.done() or launch.exception():
            message = "The gateway cannot set up its store for jobs. Its log says why."
            advice = "Nothing was done."
            raise Refusal(Code.UNAVAILABLE, Stage.EXECUTE, message, advice=advice, retryable=True)

    async def start(self, leg: Leg) -> None:
        await self.ready()
        await self._submit(self._start(leg))

    async def recover(self, legs: Collection[Leg], alive: Collection[str]) -> list[Leg]:
        await self.ready()
        return await self._submit(self._recover({_id(leg): leg for leg in legs}, alive))

    async def prune(self, alive: Collection[str]) -> None:
        if self._workflow:
            await self._submit(self._prune(alive))

    async def close(self) -> None:
        if self._loop:
            if self._dbos:
                stopping = self._submit(
                    asyncio.to_thread(self._dbos.destroy, destroy_registry=True)
                )
                await asyncio.wait([stopping], timeout=_STOP_SECONDS)
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _submit(self, work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, name="jobs", daemon=True).start()
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))

    async def _launched(self) -> None:
        from dbos import DBOS, DBOSPortableJSONSerializer

        async def run_leg(job_id: str, number: int) -> None:
            over: Future[None] = Future()
            over.set_running_or_notify_cancel()
            assignment = Leg(job_id, number), lambda: over.set_result(None)
            self._gateway_loop.call_soon_threadsafe(self.assignments.put_nowait, assignment)
            await asyncio.wrap_future(over)

        try:
            engine = engine_for_dbos(self._store)
            DBOS(
                config={
                    "name": self._name,
                    "system_database_url": engine.url.render_as_string(),
                    "system_database_engine": engine,
                    "executor_id": self._gateway,
                    # Only a gateway with the same value can take a leg over.
                    "application_version": "1",
                    "serializer": DBOSPortableJSONSerializer(),
                    # LISTEN needs a session, which PgBouncer does not give.
                    "use_listen_notify": False,
                    "max_executor_threads": _THREADS,
                    "enable_otlp": False,
                    "log_level": "ERROR",
                }
            )
            workflow = DBOS.workflow(name="job", max_recovery_attempts=None)(run_leg)
            DBOS.launch()
        except Exception as error:
            log.error(
                "Jobs cannot run: %s. In PostgreSQL, the store's user must own the schema `dbos`, "
                "or be allowed to create it.",
                cause_of(error),
            )
            DBOS.destroy(destroy_registry=True)
            raise
        self._dbos, self._workflow = DBOS, workflow

    async def _start(self, leg: Leg) -> None:
        from dbos import SetWorkflowID

        with SetWorkflowID(_id(leg)):
            await self._dbos.start_workflow_async(self._workflow, leg.job_id, leg.number)

    async def _recover(self, legs: dict[str, Leg], alive: Collection[str]) -> list[Leg]:
        found = await self._listed(workflow_ids=list(legs))
        await self._reassign_from_dead(found, alive)
        for unknown in legs.keys() - {workflow.workflow_id for workflow in found}:
            await self._start(legs[unknown])
        return [legs[w.workflow_id] for w in found if w.status not in ("PENDING", "ENQUEUED")]

    async def _prune(self, alive: Collection[str]) -> None:
        before = (datetime.now(UTC) - _KEPT).isoformat()
        await self._reassign_from_dead(await self._listed(status="PENDING", end_time=before), alive)
        while over := await self._listed(
            status=["SUCCESS", "ERROR"], end_time=before, limit=_AT_A_TIME
        ):
            await self._dbos.delete_workflows_async([workflow.workflow_id for workflow in over])

    async def _reassign_from_dead(self, workflows: list[Any], alive: Collection[str]) -> None:
        owners = {workflow.executor_id for workflow in workflows if workflow.status == "PENDING"}
        if dead := sorted(owners - set(alive)):
            await self._dbos.recover_workflows_async(dead)

    async def _listed(self, **which: Any) -> list[Any]:
        return list(
            await self._dbos.list_workflows_async(**which, load_input=False, load_output=False)
        )


def _id(leg: Leg) -> str:
    return f"{leg.job_id}/{leg.number}"
