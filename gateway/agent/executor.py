"""Checks a model's calls against chat's guards, runs them, and records their results."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.limits import Limits
from skillway.contracts.openai_forms import tool_message
from skillway.contracts.result import Result
from skillway.contracts.secrets import scrubbed
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.nesting import Impact
from skillway.gateway.agent import find_skills, ledger
from skillway.gateway.agent.events import Emit, Notice, progress_notices
from skillway.gateway.agent.ledger import SessionState, Status, ToolCallRecord
from skillway.gateway.agent.memory import Note, Waiting
from skillway.gateway.agent.model.reply import Message, Reply, ToolCall
from skillway.gateway.agent.results import ResultBudget
from skillway.gateway.agent.toolset import Toolset
from skillway.gateway.arguments import clean_arguments
from skillway.gateway.calls.call import Call, Origin, Requester
from skillway.gateway.dispatch.confirmation import asker_may_confirm
from skillway.gateway.dispatch.dispatcher import Dispatcher
from skillway.gateway.telemetry.auditing import shown_arguments

# Stores the calls so far, before a write starts. If it raises, no call of that step starts.
Journal = Callable[[Sequence[ToolCallRecord]], Awaitable[None]]

NOT_CONFIRMED = json_text.dumps({"error": "Not run: the user has not confirmed it."})
_SAID = ("role", "content", "tool_calls")


@dataclass(slots=True)
class Planned:
    """A call that the model has asked for, ready to be checked and run."""

    call: ToolCall
    deed: ToolCallRecord
    # The contract that the arguments were cleaned for, and their JSON after that. The call path
    # reuses it if it picks the same version. None if the skill is unknown or cleaning failed.
    cleaned: tuple[Contract, str] | None
    # Set if a guard refuses the call.
    refusal: Failure | None = None


@dataclass(slots=True)
class ToolExecutor:
    """Runs the model's calls during one answer."""

    dispatcher: Dispatcher
    catalogue: Catalogue
    limits: Limits
    results: ResultBudget
    requester: Requester
    now: datetime
    toolset: Toolset
    state: SessionState
    note: Note
    emit: Emit
    journal: Journal

    def plan(self, calls: Sequence[ToolCall]) -> list[Planned]:
        """Cleans the calls' arguments, and adds each call to the note as not yet run."""
        planned = list(map(self._planned, calls))
        self.note.deeds += [step.deed for step in planned]
        return planned

    def goes_in_circles(self, planned: Sequence[Planned]) -> bool:
        """Whether the model asks for nothing but what it has already asked for twice."""
        earlier = self.note.deeds[: -len(planned)]
        return all(ledger.repeats(step.deed, earlier) >= ledger.MOST_REPEATS for step in planned)

    async def run(self, reply: Reply, planned: Sequence[Planned]) -> None:
        """Runs the calls side by side, and adds the reply and their results to the note."""
        deeds, first = self.note.deeds, len(self.note.deeds) - len(planned)
        for place, step in enumerate(planned, first):
            step.refusal = self._guard(step.deed, deeds[:place])
            step.deed.fate = Status.NOT_RUN if step.refusal else Status.UNKNOWN
        if any(step.deed.changed_something for step in planned):
            try:
                await self.journal(deeds)
            except Refusal:
                for step in planned:
                    step.deed.fate = Status.NOT_RUN
                raise
        answers = await asyncio.gather(*map(self._answer, planned))
        readable = {step.call.id: step.call for step in planned}
        calls = tuple(readable.get(call.id, call) for call in reply.calls)
        self.note.steps.append(replace(reply, calls=calls).to_message())
        for place, (step, (error, told)) in enumerate(zip(planned, answers, strict=True), first):
            if approval_id := asker_may_confirm(error):
                told = {"content": NOT_CONFIRMED}
                waiting = Waiting(approval_id, len(self.note.steps), place, ledger.job_of(error))
                self.note.waiting.append(waiting)
            self.note.steps.append(tool_message(step.call.id, "") | told)

    def without_secrets(self, step: Message) -> Message:
        """The message to store: without secret arguments, or reasoning that quotes them."""
        calls = []
        for call in step.get("tool_calls", ()):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            secretive = self._is_secretive(name)
            if secretive:
                step = {
                    field: value
                    for field, value in step.items()
                    if field in _SAID or not self._reveals(value, name, arguments)
                }
            calls.append(
                call | {"function": {"name": name, "arguments": "{}"}} if secretive else call
            )
        return step | {"tool_calls": calls} if calls else step

    def _reveals(self, thoughts: Any, name: str, arguments: str) -> bool:
        if not (contract := self._contract(name)):
            return True
        try:
            values = self._cleaned(arguments, contract)[0]
        except Refusal:
            return True
        return bool(scrubbed(thoughts, values, contract.input_schema) != thoughts)

    def _cleaned(self, arguments: str, contract: Contract) -> tuple[dict[str, Any], str]:
        return clean_arguments(arguments, contract, self.limits, self.now)

    def _contract(self, name: str) -> Contract | None:
        if name == find_skills.NAME and self.toolset.can_find:
            return find_skills.CONTRACT
        view = self.catalogue.snapshot.get(name)
        allowed = name in self.requester.identity.grants.skills
        return self.toolset.shown.get(name) or (view.stable if view and allowed else None)

    def _planned(self, call: ToolCall) -> Planned:
        contract, view = self._contract(call.name), self.catalogue.snapshot.get(call.name)
        text, shown = call.arguments.encode(errors="replace"), "{}"
        cleaned = None
        if contract:
            try:
                cleaned = contract, self._cleaned(call.arguments, contract)[1]
                values = json_text.loads_exactly(cleaned[1])
                text = json_text.canonical(values)
                shown = shown if self._is_secretive(call.name) else json_text.dumps(values)
            except Refusal:
                pass
        fingerprint = hashlib.sha256(call.name.encode(errors="replace") + b" " + text).hexdigest()
        # Any version may take the call, so assume the riskiest effect among them.
        effects = {c.effect for c in view.contracts.values()} if view else {Effect.READ}
        effect = next(effect for effect in reversed(Effect) if effect in effects)
        return Planned(call, ToolCallRecord(call.name[:80], fingerprint, shown, effect), cleaned)

    def _is_secretive(self, name: str) -> bool:
        view = self.catalogue.snapshot.get(name)
        return view is not None and any(c.has_secrets for c in view.contracts.values())

    def _guard(self, deed: ToolCallRecord, earlier: Sequence[ToolCallRecord]) -> Failure | None:
        if self.state.rests(deed.skill, self.now.timestamp()):
            message = (
                f"{deed.skill} failed twice in a row, and rests for a minute. Tell the user so."
            )
            return Failure(Code.UNAVAILABLE, Stage.ROUTE, message)
        if ledger.is_second_write(deed, earlier):
            message = "This very call was already made, and is not run again. Use its result."
            return Failure(Code.CONFLICT, Stage.EXECUTE, message)
        if ledger.repeats(deed, earlier) >= ledger.MOST_REPEATS:
            message = "This very call was already made twice. Use its result."
            return Failure(Code.CONFLICT, Stage.EXECUTE, message)
        return None

    async def _answer(self, step: Planned) -> tuple[Failure | None, Message]:
        """Shortens the result at once, to free its memory while the step's other calls run."""
        result = await self._result(step)
        return result.error, self.results.told(result)

    async def _result(self, step: Planned) -> Result:
        call, deed = step.call, step.deed
        contract = self._contract(call.name)
        if not _is_object(call.arguments):
            # Model servers refuse a conversation in which an earlier call is not JSON.
            step.call = replace(call, arguments=deed.shown)
        if step.refusal:
            return Result(deed.skill, "", error=step.refusal)
        if contract:
            self.emit(Notice(f"calling {contract.name}"))
        if contract is find_skills.CONTRACT:
            result, impact = await self._find(call), Impact.NONE
        else:
            with self.requester.allowance.separate() as allowance:
                report = progress_notices(deed.skill, self.emit)
                requester = replace(self.requester, allowance=allowance, on_progress=report)
                record = await self.dispatcher.record_of(
                    Call(
                        requester,
                        call.name,
                        call.arguments,
                        Origin.CHAT,
                        tool_call_id=call.id,
                        cleaned=step.cleaned,
                    )
                )
                await allowance.turn(len(record.result.data_json))
            result, impact = record.result, record.impact
            if record.ran or (result.error and result.error.approval_id):
                # Show the arguments as the call path cleaned them, perhaps for another version.
                deed.shown = _compact(shown_arguments(self.catalogue, record, valid=True))
            if contract:
                self.toolset.include([call.name])
                self.state.count(record)
        deed.end(result, impact)
        return result

    async def _find(self, call: ToolCall) -> Result:
        try:
            query = find_skills.read_query(
                find_skills.CONTRACT, call.arguments, self.limits, self.now
            )
        except Refusal as refusal:
            return Result(find_skills.NAME, "", error=refusal.failure)
        return Result(find_skills.NAME, "", await self.toolset.find(query.text))


def _compact(text: str) -> str:
    return json_text.dumps(json_text.loads_exactly(text))


def _is_object(text: str) -> bool:
    try:
        return isinstance(json_text.loads(text), dict)
    except (ValueError, RecursionError):
        return False
