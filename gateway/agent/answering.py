"""Applies a user's yes or no to the calls that wait for confirmation."""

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
    """Answers a note's approvals. `confirm` and `decline` return whether any was still open."""

    approvals: Approvals
    requester: Requester
    results: ResultBudget

    async def confirm(
        self, note: Note, state: SessionState, emit: Emit, journal: Journal, following: Note
    ) -> bool:
        """Runs the waiting calls one after another, in the order in which the user saw them.

        If a durable skill then stops at another step that needs a yes, that step is added to
        `following`, the note of the reply that is being made.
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
                # A retryable error reopens the approval. Decline it: the model may now ask for
                # the same call again, and a yes to both would run it twice.
                with contextlib.suppress(Refusal):
                    await self.approvals.confirm(self.requester, waiting.approval_id, False)
        if following.waiting:
            # The next yes must write its result into these messages, so move them to its note.
            following.steps, note.steps = note.steps, []
        return taken

    async def name_held_steps(self, note: Note) -> None:
        """Where a durable skill waits at a step, makes the question show that step's arguments."""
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
                # A durable skill keeps running after a no, so its outcome is not known here.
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
