"""`requires` and `provides`: a model may call a skill only after those that it builds on."""

import contextlib
from collections.abc import Collection

from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.calls.call import Requester
from skillway.gateway.routing.router import Router
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.sessions import Sessions


class SessionContext:
    """Stores what a session's calls have provided, and refuses calls that lack something."""

    def __init__(self, sessions: Sessions, router: Router) -> None:
        self._sessions = sessions
        self._router = router

    async def held(self, requester: Requester) -> set[str]:
        """The names that the session holds. Raises `StoreDown`."""
        key = requester.session_key
        return await self._sessions.context(key) if key else set()

    async def require(self, requester: Requester, contract: Contract) -> None:
        try:
            held = self.held(requester)
            reads = contract.effect == Effect.READ
            missing = set(contract.requires) - await (
                self._sessions.briefly(held) if reads else held
            )
        except StoreDown:
            # `requires` stops a model from guessing and is no access control, so a read may go on.
            if contract.effect == Effect.READ:
                return
            raise
        if missing:
            raise self._missing(requester, contract, missing)

    async def provide(self, requester: Requester, contract: Contract, result: Result) -> None:
        if (key := requester.session_key) and (names := contract.provided_by(result.data_json)):
            with contextlib.suppress(StoreDown):
                await self._sessions.briefly(self._sessions.provide(key, names))

    def _missing(self, requester: Requester, contract: Contract, names: Collection[str]) -> Refusal:
        providers = [
            view.name
            for view in self._router.offered(requester.identity).views.values()
            if set(view.stable.provides) & set(names) and view.name != contract.name
        ]
        message = f"{contract.name} needs {', '.join(sorted(names))} in this session."
        if providers:
            message += f" Call {' or '.join(providers)} first."
        if requester.session is None:
            message += " Both calls must name the same `session`."
        details = {"missing": sorted(names), "provided_by": providers}
        return Refusal(Code.MISSING_CONTEXT, Stage.VALIDATE, message, details=details)
