"""Carries a user's yes or no to the calls that wait for it."""

import contextlib
from dataclasses import dataclass, replace

from skillway.contracts import json_text
from skillway.contracts.contract import Effect
from skillway.contracts.errors import Code, Refusal
from skillway.gateway.agent.events import Emit, Notice
from skillway.gateway.agent.executor import Journal
from skillway.gateway.agent.ledger import SessionState, Status, ToolCallRecord, job_of
from skillway.gateway.agent.memory import Note, Waiting
from skillway.gateway.agent.results import ResultBudget
from skillway.gateway.calls.call import Requester
from skillway.gateway.calls.record import CallRecord
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.confirmation import asker_may_confirm

_ELSEWHERE = json_text.dumps({"error": "Unknown: it expired, or was answered outside this chat."})


@dataclass(frozen=True, slots=True)
class Answering:
    """`confirm` and `decline` say whether any of the note's calls was still waiting."""

    approvals: Approvals
    requester: Requester
    results: ResultBudget

    async def confirm(
        self, note: Note, state: SessionState, emit: Emit, journal: Journal, following: Note
    ) -> bool:
        """One after another, in the order in which the user saw them.

        A durable skill that comes to another held step waits in the `following` note.
        """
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
            if (job_id := job_of(result.error)) and (again := asker_may_confirm(result.error)):
                following.waiting.append(Waiting(again, waiting.step, waiting.deed, job_id))
            if result.error and result.error.retryable:
                # It is held again, but the model may now ask anew: two yeses would run it twice.
                with contextlib.suppress(Refusal):
                    await self.approvals.confirm(self.requester, waiting.approval_id, False)
        if following.waiting:
            # The next yes puts its result among these steps, so they move to its note.
            following.steps, note.steps = note.steps, []
        return taken

    async def name_held_steps(self, note: Note) -> None:
        """A yes for a durable skill's step must be asked for with that step's own arguments."""
        for place, waiting in enumerate(note.waiting):
            if not waiting.job_id:
                continue
            held = await self.approvals.find(self.requester.identity, waiting.approval_id)
            if held.nested:
                shown = json_text.dumps(json_text.loads_exactly(held.shown_json))
                step = ToolCallRecord(held.skill, held.id, shown, Effect.WRITE, Status.WAITING)
                note.waiting[place] = replace(waiting, held_step=step)
                message = (
                    f"Its step {held.skill} was not run: the user has not confirmed it. Other "
                    f"steps may have run. The job {waiting.job_id} has the outcome."
                )
                note.steps[waiting.step]["content"] = json_text.dumps({"error": message})

    async def decline(self, note: Note) -> bool:
        taken = False
        for waiting in note.waiting:
            deed = note.deeds[waiting.deed]
            if await self._answer(note, waiting, False):
                # A durable skill goes on after a no, to undo its steps or to make others.
                taken, deed.fate = True, Status.UNKNOWN if waiting.held_step else Status.NOT_RUN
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
