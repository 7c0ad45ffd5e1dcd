"""Callers: with keys, sessions and deadlines, impatient, careless, and quick to try again."""

import asyncio
import contextlib
from collections import Counter
from itertools import count
from typing import Any

from skillway.contracts.errors import Refusal
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.gate import TurnedAway
from skillway.gateway.store.briefly import BRIEF_SECONDS
from tools.simulation.gateway import INVOKE, RATE_LIMIT, Gateway, headers_of
from tools.simulation.gateways import Gateways
from tools.simulation.history import Request
from tools.simulation.processes import SLOW_SECONDS
from tools.simulation.versions import Conduct, Version
from tools.simulation.world import World

_PATIENT_SECONDS = 120
_CLOCK_SLACK = 0.001


class Callers:
    def __init__(self, world: World, gateways: Gateways) -> None:
        self._world = world
        self._gateways = gateways
        self._amounts = count(1)
        # By session, the version of `pay` that it is pinned to, and how often that has changed.
        self._shown: dict[str, Version | None] = {}
        self._listings: Counter[str] = Counter()

    async def call(self) -> None:
        """One operation, which is sent again if that is said to be safe, or if it has a key."""
        world, choice = self._world, self._world.random.choice
        skill = "order" if world.chance(0.25) else "pay"
        caller = "limited" if world.chance(0.2) else "app" if world.chance(0.97) else "stranger"
        arguments: dict[str, Any] = {"amount": next(self._amounts)}
        options: dict[str, Any] = {}
        if world.chance(0.1):
            arguments["note"] = "Thanks."
        if world.chance(0.35):
            options["key"] = f"k{choice((1, arguments['amount'], arguments['amount']))}"
        if world.chance(0.15):
            number = choice(world.history.versions[skill]).contract.version
            options["version"] = choice(
                (number, number.partition("+")[0], number.partition(".")[0])
            )
        if world.chance(0.2):
            options["timeout"] = choice((0.002, 0.02, 0.3, 1.5))
        if world.chance(0.2):
            # Naming a version that has several builds still draws among those builds.
            asked, known = options.get("version", ""), world.history.versions[skill]
            built = any(each.contract.version.startswith(f"{asked}+") for each in known)
            harmful = not world.history.calm or ("." in asked and not built)
            arguments["provokes"] = choice(
                (Conduct.SLOW, Conduct.CRASH) if harmful else [Conduct.SLOW]
            )
        if world.chance(0.04) and not world.history.calm:
            arguments["provokes"] = Conduct.DIE
        user = choice((None, "ann", "bob"))
        for _ in range(3):
            wait = choice((0.001, 0.01, 0.3)) if world.chance(0.12) else _PATIENT_SECONDS
            request = await self._ask(wait, caller, user, skill, arguments, **options)
            error = request.result and request.result.error
            if not ((error and error.retryable) or ("key" in options and world.chance(0.7))):
                break
            await asyncio.sleep(choice((0, 0.05, 1, 6)))
        if "key" in options and world.chance(0.3):
            # The caller uses the key again by mistake, for another operation.
            other = {"amount": next(self._amounts)}
            await self._ask(_PATIENT_SECONDS, caller, user, skill, other, **options)

    async def steady(self, calls: int, skill: str = "pay", **arguments: Any) -> None:
        """Plain calls, as most traffic is."""
        async with asyncio.TaskGroup() as group:
            for _ in range(calls):
                amount = {"amount": next(self._amounts), **arguments}
                group.create_task(self._ask(_PATIENT_SECONDS, "app", None, skill, amount))
                await asyncio.sleep(min(0.02, 0.5 / calls))

    async def impatient(self) -> None:
        """Slow calls that their caller gives up on, and then another caller's plain ones."""
        world = self._world
        named = world.random.choice(world.history.versions["pay"]).contract.version
        options = {"version": named} if world.chance(0.4) else {}
        hangs_up = world.chance(0.3)
        if not hangs_up:
            options["timeout"] = SLOW_SECONDS * world.random.uniform(0.1, 0.9)
        wait = SLOW_SECONDS / 2 if hangs_up else _PATIENT_SECONDS
        arguments = {"amount": next(self._amounts), "provokes": Conduct.SLOW}
        gateway = self._gateways.any()
        requests = [gateway.request("app", "eve", "pay", arguments, **options) for _ in range(7)]
        await asyncio.gather(*(gateway.ask(request, wait) for request in requests))
        await self.steady(3)

    async def spendthrift(self) -> None:
        """A caller uses up a rate limit, and then starts a workflow that has to be undone."""
        gateway, skill = self._gateways.any(), self._world.random.choice(("pay", "refund"))
        for left in range(RATE_LIMIT - (skill == "pay"), -1, -1):
            arguments = {"amount": next(self._amounts)}
            if not left and not self._world.history.calm:
                arguments["provokes"] = Conduct.SKILL_ERROR
            request = gateway.request("limited", None, skill if left else "order", arguments)
            await gateway.ask(request, _PATIENT_SECONDS)

    async def converse_and_call(self) -> None:
        crashing = {} if self._world.history.calm else {"provokes": Conduct.CRASH}
        await asyncio.gather(self.converse("s1"), self.converse("s2"), self.steady(2, **crashing))

    async def converse(self, session: str | None = None) -> None:
        """A model's session lists its tools, unless it did so earlier, and calls one."""
        session = session or self._world.random.choice(("s1", "s2", "s3"))
        if session not in self._shown or self._world.chance(0.3):
            gateway = self._gateways.any()
            await asyncio.wait([gateway.spawn(self._list(gateway, session))])
        for _ in range(self._world.random.randint(1, 2)):
            await asyncio.sleep(self._world.random.choice((0, 0.1, 1)))
            listings, shown = self._listings[session], self._shown.get(session)
            arguments = {"amount": next(self._amounts)}
            request = await self._ask(
                _PATIENT_SECONDS, "app", None, "pay", arguments, session=session
            )
            request.shown = shown if listings == self._listings[session] else None
            error = request.result and request.result.error
            if request.result is None or (error and "input_schema" in (error.details or {})):
                # The error may have shown the session another version.
                self._listings[session] += 1
                self._shown[session] = None

    async def _list(self, gateway: Gateway, session: str) -> None:
        self._listings[session] += 1
        listings, self._shown[session] = self._listings[session], None
        asking = Request(0, gateway.name, 0, "app", None, "", {}, session=session)
        history, now = self._world.history, self._world.loop.time
        view, since = gateway.catalogue.snapshot.get("pay"), now()
        stand_in = gateway.path.router.stand_in("pay")
        # After a leap in time, a gateway may not yet have seen that an outage has ended.
        storeless = gateway.store.database._down
        route = view and view.route
        weights = (stand_in or route).weights if route else ()
        split = sum(not route.is_disabled(number) for number in weights) > 1
        # While no version breaks another, a listing does not wait for a slow store to pin it.
        registered = gateway.catalogue.contracts_of("pay")
        brief = len({history.version("pay", c.version).unit for c in registered}) == 1
        with contextlib.suppress(TurnedAway):
            async with gateway.gate.admit(INVOKE, headers_of(asking)) as requester:
                for contract in await gateway.path.router.show(requester, filter(None, [view])):
                    self._world.note(f"{session} is shown {contract} at {gateway.name}")
                    slow = brief and now() - since >= BRIEF_SECONDS - _CLOCK_SLACK
                    pinned = (
                        (split or not (brief or stand_in))
                        and not slow
                        and not history.store_failed(since, now())
                    )
                    # Of two listings at once, nobody can say which the model has read last.
                    known = pinned and not storeless and listings == self._listings[session]
                    self._shown[session] = (
                        history.version("pay", contract.version) if known else None
                    )
        self._listings[session] += 1

    async def _ask(self, wait: float, *what: Any, **options: Any) -> Request:
        gateway = self._gateways.any()
        request = gateway.request(*what, **options)
        error = (await gateway.ask(request, wait)).error
        if error and error.approval_id and not gateway.killed:
            answers = [self._approve(gateway, request, error.approval_id) for _ in range(2)]
            request.result = None
            await asyncio.wait([gateway.spawn(answer, request) for answer in answers])
        return request

    async def _approve(self, gateway: Gateway, request: Request, approval_id: str) -> None:
        with contextlib.suppress(Refusal):
            identity = await gateway.gate.authenticate(headers_of(request))
            # Repeats under one key share an approval, which the first of them answers.
            held = await gateway.path.approvals.find(identity, approval_id)
            if request.trace_id not in held.traceparent:
                return
            try:
                record = await gateway.path.approvals.confirm(
                    Requester(identity), approval_id, True
                )
            except asyncio.CancelledError:
                # Its gateway was killed, perhaps between the call's record and storing its result.
                request.records_due += 1
                raise
            request.records_due += 1
            # A yes that found the skill busy reopens the approval. Its reply describes only that
            # try, and may arrive after the reply to a later yes that ran the call.
            busy = record.result.error and record.result.error.retryable and not record.ran
            if not (busy and request.result):
                gateway.answered(request, record.result)
