"""The agent loop: ask the model, run its calls, tell it their results, until it answers."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Refusal
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.access.access import Access
from skillway.gateway.agent import window, wording
from skillway.gateway.agent.answering import Answering
from skillway.gateway.agent.errors import ChatError, bad_request, is_unforeseen
from skillway.gateway.agent.events import Emit
from skillway.gateway.agent.executor import Journal, Planned, ToolExecutor
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.memory import Memory, Note, Recollection
from skillway.gateway.agent.meter import MeteredModel
from skillway.gateway.agent.model.model import Prompt
from skillway.gateway.agent.model.reply import Message, Reply, ToolCall, text_of
from skillway.gateway.agent.reply_builder import ReplyBuilder
from skillway.gateway.agent.request import MOST_TOOLS, ChatRequest
from skillway.gateway.agent.results import ResultBudget
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.tally import Tally
from skillway.gateway.agent.toolset import Toolset
from skillway.gateway.agent.wording import Words
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.approvals import Approvals
from skillway.gateway.dispatch.dispatcher import Dispatcher

log = logging.getLogger(__name__)

_CALL_ALONE = '{"error":"Not run: it needs the user\'s confirmation. Call it again, by itself."}'


@dataclass(frozen=True, slots=True)
class Agent:
    """The parts that all answers share. Each answer's own state is in a `_Turn`."""

    model: MeteredModel
    finder: Finder
    memory: Memory
    dispatcher: Dispatcher
    approvals: Approvals
    catalogue: Catalogue
    access: Access
    settings: ChatSettings

    async def answer(
        self, request: ChatRequest, requester: Requester, emit: Emit, tally: Tally, journal: Journal
    ) -> Reply:
        past = await self.memory.recall(requester, request.messages)
        return await _Turn(self, request, requester, past, emit, tally, journal).answer()


class _Turn:
    """One answer: from the client's request to the reply."""

    def __init__(
        self,
        agent: Agent,
        request: ChatRequest,
        client: Requester,
        past: Recollection,
        emit: Emit,
        tally: Tally,
        journal: Journal,
    ) -> None:
        self._agent, self._request, self._client, self._past = agent, request, client, past
        self._tally = tally
        settings, interrupted = agent.settings, past.interrupted
        # If the client names no session, continue the one behind the last reply. A follow-up such
        # as "yes, but at 4" needs the context that its calls provided.
        earlier = past.notes.get(past.last)
        session = client.session or (earlier.session if earlier else secrets.token_hex(16))
        requester = replace(client, session=session)
        self._note = Note(session, deeds=list(interrupted.deeds) if interrupted else [])
        self._replies = ReplyBuilder(
            emit if request.stream else None, wording.is_chinese(request.messages)
        )
        results = ResultBudget(settings, requester.allowance)
        self._answering = Answering(agent.approvals, requester, results)
        self._toolset = Toolset(agent.finder, requester, past.state, request.tools, settings)
        self._executor = ToolExecutor(
            agent.dispatcher,
            agent.catalogue,
            agent.access.limits,
            results,
            requester,
            datetime.now(client.time_zone),
            self._toolset,
            past.state,
            self._note,
            emit,
            journal,
        )

    async def answer(self) -> Reply:
        try:
            reply = await self._settle_question() or await self._loop()
        except Exception as error:
            # After a write, reply normally: a client retries an error, which repeats the write.
            if not any(deed.changed_something for deed in self._note.deeds):
                raise
            log.warning("Chat failed after a write: %s", error, exc_info=is_unforeseen(error))
            self._tally.failed(ChatError.from_exception(error, self._tally.trace_id))
            reply = self._stop(Words.FAILED)
        note = replace(
            self._note, steps=list(map(self._executor.without_secrets, self._note.steps))
        )
        await self._agent.memory.keep(self._client, self._past, reply, note)
        return reply

    async def _settle_question(self) -> Reply | None:
        """Handles the user's answer to a confirmation. Anything but a yes drops the waiting calls.

        Returns the reply if that ends the turn, or None if the model is to be asked next.
        """
        past, executor = self._past, self._executor
        asked = past.notes.get(past.last)
        if not (asked and asked.waiting):
            return None if past.verdict is None else self._replies.say(Words.GONE)
        if past.verdict:
            taken = await self._answering.confirm(
                asked, past.state, executor.emit, executor.journal, self._note
            )
        else:
            taken = await self._answering.decline(asked)
        if taken:
            asked.answered = True
            await self._agent.memory.keep_answer(self._client, asked)
        if self._note.waiting:
            return await self._question()
        if past.verdict is None and taken:
            self._replies.preface(Words.DROPPED)
        if past.verdict is None or (past.verdict and taken):
            return None
        return self._stop(Words.CANCELLED if taken else Words.GONE)

    async def _loop(self) -> Reply:
        executor = self._executor
        history = self._past.for_model()
        await self._toolset.search(history)
        self._toolset.include([deed.skill for deed in self._note.deeds])
        self._toolset.include([self._request.chosen_tool or ""])
        steps = 0
        while True:
            reply = await self._ask(history)
            steps += 1
            theirs = tuple(call for call in reply.calls if call.name in self._request.tools)
            ours = [call for call in reply.calls if call not in theirs]
            if not reply.calls:
                said = reply.text.strip() or reply.extras.get("refusal")
                empty = not said and reply.finish_reason in ("stop", "tool_calls")
                return self._stop(Words.EMPTY) if empty else self._replies.pass_on(reply)
            if len(ours) > executor.limits.tool_calls:
                return self._stop(Words.MANY)
            planned = executor.plan(ours)
            if not theirs and (reason := self._reason_to_stop(reply, steps, planned)):
                return self._stop(reason)
            await executor.run(reply, planned)
            if theirs:
                return await self._hand_over(reply, theirs)
            if self._note.waiting:
                return await self._question()

    async def _question(self) -> Reply:
        await self._answering.name_held_steps(self._note)
        return self._replies.ask(self._note)

    def _reason_to_stop(self, reply: Reply, steps: int, planned: list[Planned]) -> Words | None:
        if steps >= self._agent.settings.steps:
            return Words.STEPS
        if self._replies.usage["total_tokens"] >= self._agent.settings.token_budget:
            return Words.TOKENS
        if reply.finish_reason == "length" and steps > 1:
            return Words.CUT
        return Words.LOOP if self._executor.goes_in_circles(planned) else None

    async def _ask(self, history: list[Message]) -> Reply:
        deadline = self._client.deadline
        try:
            async with asyncio.timeout(deadline and deadline - time.time()):
                prompt, offered = await self._prompt(history)
                self._tally.model_asked(offered)
                reply = await self._agent.model.ask(
                    prompt, self._replies.listener(), self._client.traceparent
                )
        except TimeoutError:
            raise ChatError(504, "timeout", "The request's deadline passed.") from None
        tokens = window.spent(prompt, reply)
        self._tally.model_answered(tokens)
        self._replies.count(reply, tokens)
        # Some model servers ignore `tool_choice`.
        return replace(reply, calls=()) if prompt.parameters.get("tool_choice") == "none" else reply

    async def _prompt(self, history: list[Message]) -> tuple[Prompt, Iterable[Contract]]:
        """The next request to the model, and the skills that it offers."""
        request, note = self._request, self._note
        context = await self._agent.model.context_tokens(request.model)
        instructions, theirs = list(map(text_of, request.instructions)), [*request.tools.values()]
        selection = await self._toolset.select(self._executor.now, context, [instructions, theirs])
        parameters, tools = dict(request.parameters), theirs + selection.tools
        if parameters.get("tool_choice") == "none":
            tools = []
        elif note.steps or self._past.verdict:
            # `tool_choice` holds only for the first step, or the model could never answer.
            parameters.pop("tool_choice", None)
        elif len(theirs) == MOST_TOOLS and request.chosen_tool not in (None, *request.tools):
            raise bad_request("`tools` leaves no place for the skill in `tool_choice`. Send fewer.")
        system = {
            "role": "system",
            "content": "\n\n".join([*instructions, selection.system_prompt]),
        }
        messages, settings = [*history, *note.steps], self._agent.settings
        if context:
            messages = window.within(context - window.tokens([system, tools]), messages, settings)
        else:
            messages = window.windowed(messages, settings)
        offered = selection.offered.values() if tools else ()
        return Prompt(request.model, [system, *messages], tools, parameters), offered

    async def _hand_over(self, reply: Reply, theirs: tuple[ToolCall, ...]) -> Reply:
        """Returns the calls of the client's own tools, and declines those that need a yes.

        The client's next message must be its tools' results, so the user cannot be asked now.
        """
        with contextlib.suppress(Refusal):
            await self._answering.name_held_steps(self._note)
        with contextlib.suppress(Refusal):
            await self._answering.decline(self._note)
        while self._note.waiting:
            if not (waiting := self._note.waiting.pop()).held_step:
                self._note.steps[waiting.step]["content"] = _CALL_ALONE
        return self._replies.pass_on(replace(reply, calls=theirs))

    def _stop(self, reason: Words) -> Reply:
        return self._replies.say(reason, self._note.deeds)
