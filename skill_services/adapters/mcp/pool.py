"""Gives each caller and user a session of their own, so that none sees another's state.

A session is looked up by its owner alone, and never passes to another owner. Only a session with no
call in flight is closed. A new session that displaces an old one starts after the old one has
ended, so the limit also holds for processes that take a while to stop.
"""

import asyncio
import contextvars
import hashlib
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import mcp_types as types

from skillway.authoring.context import Context
from skillway.clock import SYSTEM_CLOCK, Clock
from skillway.skill_services.adapters.mcp.requests import no_room, not_started
from skillway.skill_services.adapters.mcp.session import Matches, Reopen, Session
from skillway.skill_services.adapters.mcp.upstream import Upstream
from skillway.tasks import Tasks

HTTP_SESSIONS, PROCESSES = 256, 32
IDLE_SECONDS = 30 * 60
_SWEEP_SECONDS = 1
# The share of a call's time that it waits for its session to open. By giving up before its
# deadline, it can report for certain that it was not run.
_SHARE_FOR_OPENING = 0.8


@dataclass(frozen=True, slots=True)
class _Owner:
    caller: str
    user: str | None
    # A caller that merely names a user must not get the session of that user signed in.
    verified: bool
    # A session that has had a user's token never gets the operator's credential, nor the reverse.
    has_token: bool

    @classmethod
    def of(cls, context: Context) -> Self:
        user, token = context.user, context.access_token
        if token and not user:
            user = hashlib.sha256(token.encode()).hexdigest()
        return cls(context.caller, user, context.user_verified, bool(token))


@dataclass(slots=True, eq=False)
class _Slot:
    owner: _Owner
    session: Session
    task: asyncio.Task[None]
    used_at: float
    calls: int = 0


class SessionPool:
    """A bounded pool of sessions with one MCP server, one for each caller and user."""

    def __init__(
        self, upstream: Upstream, matches: Matches, size: int, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self._upstream = upstream
        self._matches = matches
        self._size = size
        self._clock = clock
        self._tasks = Tasks()
        # All sessions, including those that take no more calls but have not yet ended.
        self._slots: set[_Slot] = set()
        self._latest: dict[_Owner, _Slot] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with Tasks() as sweeper:
                sweeper.every(_SWEEP_SECONDS, self._sweep)
                yield
        finally:
            for slot in self._slots:
                slot.session.close()
            await self._tasks.wait()

    async def call(
        self, tool: str, arguments: dict[str, Any], context: Context
    ) -> types.CallToolResult:
        # Retry once if the server has forgotten the session, which means the call did not run.
        for _ in range(2):
            with suppress(Reopen):
                return await self._attempt(tool, arguments, context)
        raise not_started("Its MCP server does not keep this user's session.")

    async def _attempt(
        self, tool: str, arguments: dict[str, Any], context: Context
    ) -> types.CallToolResult:
        owner = _Owner.of(context)
        slot = self._latest.get(owner)
        if slot is None or not slot.session.usable:
            slot = self._open(owner, context.access_token)
        open_seconds = (context.deadline - self._clock.time()) * _SHARE_FOR_OPENING
        slot.calls += 1
        try:
            return await slot.session.call(tool, arguments, context, open_seconds)
        finally:
            slot.calls -= 1
            slot.used_at = self._clock.monotonic()

    def _open(self, owner: _Owner, token: str | None) -> _Slot:
        replaced = self._evict() if len(self._slots) >= self._size else None
        session = Session(self._upstream, self._matches, token)
        # The session outlives this call, so it must not inherit the call's token or span.
        task = contextvars.Context().run(self._tasks.spawn, _run_after(replaced, session))
        slot = self._latest[owner] = _Slot(owner, session, task, self._clock.monotonic())
        self._slots.add(slot)
        task.add_done_callback(lambda _: self._forget(slot))
        return slot

    def _evict(self) -> asyncio.Task[None]:
        """Closes an idle session of the caller with the most, so no caller crowds out others."""
        idle = [slot for slot in self._slots if not slot.calls]
        if not idle:
            raise no_room(
                f"All {self._size} sessions with its MCP server are busy (--max-sessions)."
            )
        held = Counter(slot.owner.caller for slot in self._slots)
        slot = min(idle, key=lambda s: (s.session.usable, -held[s.owner.caller], s.used_at))
        slot.session.close()
        self._forget(slot)
        return slot.task

    def _forget(self, slot: _Slot) -> None:
        self._slots.discard(slot)
        if self._latest.get(slot.owner) is slot:
            del self._latest[slot.owner]

    async def _sweep(self) -> None:
        oldest = self._clock.monotonic() - IDLE_SECONDS
        for slot in self._slots:
            if not slot.calls and (slot.used_at < oldest or not slot.session.usable):
                slot.session.close()


async def _run_after(replaced: asyncio.Task[None] | None, session: Session) -> None:
    if replaced:
        await asyncio.wait([replaced])
    await session.run()
