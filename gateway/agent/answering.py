"""Carries a user's yes or no to the calls that wait for it."""

import contextlib
from dataclasses import dataclass

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal
from skillway.gateway.agent.events import Emit, Notice
from skillway.gateway.agent.executor import Journal
from skillway.gateway.agent.ledger import SessionState, Status
from skillway.gateway.agent.memory import Note, Waiting
from skillway.gateway.agent.results import ResultBudget
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.approvals import Approvals

_ELSEWHERE = json_text.dumps({"error": "Unknown: it expired, or was answered outside this chat."})


@dataclass(frozen=True, slots=True)
class Answering:
    """Each method says whether any of the note's calls was still waiting."""

    approvals: Approvals
    requester: Requester
    results: ResultBudget

    async def confirm(self, note: Note, state: SessionState, emit: Emit, journal: Journal) -> bool:
        """One after another, in the order in which the user saw them."""
        taken = False
        for waiting in note.waiting:
            deed = note.deeds[waiting.deed]
            before, deed.fate = deed.fate, Status.UNKNOWN
            try:
                await journal(note.deeds)
                emit(Notice(f"calling {deed.skill}"))
                record = await self._answer(note, waiting, True)
            except Refusal:
                deed.fate = before
                raise
            if record is None:
                deed.fate = Status.UNKNOWN if before is Status.WAITING else before
                continue
            taken = note.confirmed = True
            result = record.result
            deed.end(result, record.impact)
            state.count(record)
            note.steps[waiting.step] |= self.results.told(result)
            if result.error and result.error.retryable:
                # It is held again, but the model may now ask anew: two yeses would run it twice.
                with contextlib.suppress(Refusal):
                    await self.approvals.confirm(self.requester, waiting.approval_id, False)
        return taken

    async def decline(self, note: Note) -> bool:
        taken = False
        for waiting in note.waiting:
            deed = note.deeds[waiting.deed]
            if await self._answer(note, waiting, False):
                taken, deed.fate = True, Status.NOT_RUN
            elif deed.fate is Status.WAITING:
                deed.fate = Status.UNKNOWN
        return taken

    async def _answer(self, note: Note, waiting: Waiting, approve: bool) -> CallRecord | None:
        try:
            return await self.approvals.confirm(self.requester, waiting.approval_id, approve)
        except Refusal as refusal:
            if refusal.failure.code is not Code.NOT_FOUND:
                raise
        if not note.answered:
            note.steps[waiting.step]["content"] = _ELSEWHERE
        return None
