"""Tells each listening client when the tools that it may see have changed."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterator
from dataclasses import dataclass, field

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.identity import Identity
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.lifecycle import Lifecycle
from skillway.gateway.fronts import requests
from skillway.gateway.fronts.gate import Gate
from skillway.gateway.routing.router import Router

_MOST_LISTENERS = 8192
_QUIET_SECONDS = 15
# A deploy changes many skills in a row, and each notice costs a whole listing.
_GAP_SECONDS = 1


@dataclass(eq=False)
class Listener:
    identity: Identity
    session_key: str | None
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Changes:
    """Watches the catalogue, and wakes the listeners that a change concerns."""

    def __init__(
        self, catalogue: Catalogue, router: Router, gate: Gate, lifecycle: Lifecycle
    ) -> None:
        self._catalogue = catalogue
        self._router = router
        self._gate = gate
        self._lifecycle = lifecycle
        self._listeners: set[Listener] = set()
        self._by_caller: Counter[str] = Counter()
        self._offers: dict[str, Hashable] = {}
        self._compare(set(catalogue.snapshot))
        catalogue.subscribe(self._compare)

    @contextlib.contextmanager
    def listening(self, requester: Requester) -> Iterator[Listener]:
        identity = requester.identity
        self._lifecycle.require_open()
        if max(len(self._listeners), 2 * self._by_caller[identity.caller]) >= _MOST_LISTENERS:
            message = f"A gateway keeps {_MOST_LISTENERS} MCP streams open, half for one caller."
            raise Refusal(Code.OVERLOADED, Stage.ROUTE, message, retryable=True)
        self._listeners.add(listener := Listener(identity, requester.session_key))
        self._by_caller[identity.caller] += 1
        try:
            yield listener
        finally:
            self._listeners.remove(listener)
            self._by_caller -= Counter([identity.caller])

    async def follow(self, listener: Listener, header: requests.Header) -> AsyncIterator[bool]:
        """Yields True for a change and False when idle, until shutdown or the credential fails."""
        closing = self._lifecycle.closing
        while True:
            await _first_of(listener.changed, closing, timeout=_QUIET_SECONDS)
            if closing.is_set():
                return
            allowed = listener.identity.grants.skills.expression
            try:
                listener.identity = await self._gate.authenticate(header)
            except Refusal:
                return
            regranted = listener.identity.grants.skills.expression != allowed
            changed = listener.changed.is_set() or regranted
            listener.changed.clear()
            yield changed
            await _first_of(closing, timeout=_GAP_SECONDS)

    def tell_session(self, session_key: str) -> None:
        for listener in self._listeners:
            if listener.session_key == session_key:
                listener.changed.set()

    def _compare(self, names: set[str]) -> None:
        changed = []
        for name in names:
            before = self._offers.pop(name, None)
            if now := self._offer(name):
                self._offers[name] = now
            if now != before:
                changed.append(name)
        for listener in self._listeners if changed else ():
            allowed = listener.identity.grants.skills
            if not listener.changed.is_set() and any(name in allowed for name in changed):
                listener.changed.set()

    def _offer(self, name: str) -> Hashable:
        """A value that changes with the contract that a client is shown, but not with scaling."""
        view = self._catalogue.snapshot.get(name)
        if view is None or view.route is None or not self._router.is_offered(view):
            return None
        served = (view.contracts[version] for version, found in view.instances.items() if found)
        return view.route.revision, *(contract.digest for contract in served)


async def _first_of(*events: asyncio.Event, timeout: float) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
