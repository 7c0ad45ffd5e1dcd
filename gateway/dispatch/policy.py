"""Applies the operator's rules and upstreams to a call, for each version that might run it.

Versions differ in their defaults, so a call that passes the rules for the version assigned to it is
judged again before it goes to any other.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.access.identity import Identity, Token
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rule_set import Denied, NeedsApproval, Verdict
from skillway.gateway.access.upstreams import live_token
from skillway.gateway.calls.call import Call
from skillway.tasks import Tasks

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Policy:
    """The call path's view of the rules and upstreams of the config in force."""

    _access: Access
    _catalogue: Catalogue
    _tasks: Tasks
    _warned: TTLCache[tuple[int, str], bool] = field(default_factory=lambda: TTLCache(1000, 60))

    def check(
        self, call: Call, contract: Contract, arguments: Mapping[str, Any]
    ) -> NeedsApproval | None:
        """Raises `Refusal` if the call may not run, even after a yes."""
        verdict = self._verdict(call, contract, arguments)
        if isinstance(verdict, Denied):
            if verdict.failure:
                self._warn(verdict.rule, call.skill)
            details = {"rule": verdict.rule}
            raise Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, verdict.message, details=details)
        if self._access.upstreams.covers(call.skill):
            live_token(call.requester.identity, call.skill)
        if verdict is None or call.approved is None:
            return verdict
        if call.approved.unmet(verdict.by):
            message = (
                f"The rules for {call.skill} have changed, so this approval is void. Ask again."
            )
            raise Refusal(Code.CONFLICT, Stage.CONFIRM, message)
        return None

    def may_run_on(
        self, call: Call, other: Contract, arguments_json: str, needs: NeedsApproval | None = None
    ) -> bool:
        """Whether another version accepts the arguments, and needs no approval but `needs`."""
        arguments = json_text.loads(arguments_json)
        if not other.input_validator.is_valid(arguments):
            return False
        return self._verdict(call, other, arguments) in (None, needs)

    async def access_token(self, identity: Identity, skill: str) -> Token | None:
        """None for a skill under no upstream. Raises `Refusal`."""
        return await self._access.upstreams.token_for(identity, skill, self._tasks)

    def needs_token(self, skill: str) -> bool:
        """Whether the skill acts as its user, or is a workflow with a step that does."""
        seen, waiting = {skill}, [skill]
        while waiting:
            if self._access.upstreams.covers(name := waiting.pop()):
                return True
            view = self._catalogue.snapshot.get(name)
            steps = {
                step for c in (view.contracts.values() if view else ()) for step in c.depends_on
            }
            waiting += steps - seen
            seen |= steps
        return False

    def _verdict(self, call: Call, contract: Contract, arguments: Mapping[str, Any]) -> Verdict:
        undoes = call.purpose is Purpose.COMPENSATION
        return self._access.rules.verdict(call.requester.identity, contract, arguments, undoes)

    def _warn(self, rule: int, skill: str) -> None:
        """The cause is left out, since it may quote a secret."""
        if (rule, skill) not in self._warned:
            self._warned[rule, skill] = True
            log.warning(
                "rules.%d could not be evaluated for a call of %s, which was denied. "
                "`skillway rules test FILE` shows why.",
                rule,
                skill,
            )
