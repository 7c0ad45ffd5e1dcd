"""Asks skills whether they can serve."""

import asyncio
import logging
from collections.abc import Mapping

from skillway.discovery.instances import Instance
from skillway.skill_services.runner import ReadyCheck, Runner
from skillway.tasks import Tasks

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5


class Readiness:
    """Runs the skills' `ready` checks, and keeps the latest verdict of each instance."""

    def __init__(self, runners: Mapping[Instance, Runner], tasks: Tasks) -> None:
        self._checks = {i: r.ready_checks for i, r in runners.items() if r.ready_checks}
        self._tasks = tasks
        self._asked: dict[ReadyCheck, asyncio.Task[str | None]] = {}
        self.ready = dict.fromkeys(runners, True)

    async def update(self) -> None:
        # A check that still hangs is not started again.
        for check in {check for checks in self._checks.values() for check in checks}:
            if check not in self._asked or self._asked[check].done():
                self._asked[check] = self._tasks.spawn(_why_not_ready(check))
        if self._asked:
            await asyncio.wait(self._asked.values(), timeout=_TIMEOUT_SECONDS)
        for instance, checks in self._checks.items():
            answers = (self._asked[check] for check in checks)
            problems = (a.result() if a.done() else "ready() hangs" for a in answers)
            problem = next(filter(None, problems), None)
            if problem and self.ready[instance]:
                log.warning("%s %s is not ready: %s", instance.skill, instance.version, problem)
            elif not problem and not self.ready[instance]:
                log.info("%s %s is ready", instance.skill, instance.version)
            self.ready[instance] = not problem


async def _why_not_ready(check: ReadyCheck) -> str | None:
    try:
        return None if await check() else "its check says so"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
