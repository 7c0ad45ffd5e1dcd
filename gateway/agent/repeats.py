"""A chat request with an idempotency key is answered once, whichever gateway gets its repeats."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import count

from skillway.contracts import documents
from skillway.gateway.agent import wording
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.events import Emit, Text
from skillway.gateway.agent.executor import Journal
from skillway.gateway.agent.ledger import ToolCallRecord
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.reply_builder import ReplyBuilder
from skillway.gateway.agent.request import ChatRequest
from skillway.gateway.calls.call import Requester
from skillway.gateway.store.chat_notes import ChatNotes
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.idempotency import KEPT_SECONDS, EarlierCall, IdempotencyRecords

RENEW_SECONDS = 1
_LOOK_SECONDS = 0.25

Answer = Callable[[Journal], Awaitable[Reply]]


class Repeats:
    def __init__(self, records: IdempotencyRecords, notes: ChatNotes) -> None:
        self._records = records
        self._notes = notes
        self._held: set[str] = set()

    async def once(
        self, request: ChatRequest, requester: Requester, key: str, emit: Emit, answer: Answer
    ) -> Reply:
        """A repeat waits for the first request. If that died, it takes over, unless it wrote."""
        owner = secrets.token_hex(12)
        attempts = count()
        while True:
            scope = requester.private_key("/chat", key, str(next(attempts)))
            earlier = await self._turn(scope, f"{request.fingerprint} {requester.session}", owner)
            if earlier is None:
                return await self._first(scope, owner, answer)
            if earlier.result:
                reply: Reply = documents.decode("chat_reply", earlier.result, Reply)
            elif deeds := await self._journal(scope):
                replies = ReplyBuilder(None, wording.is_chinese(request.messages))
                reply = replies.say(wording.Words.BROKE_OFF, deeds)
            else:
                continue
            if request.stream and reply.text:
                emit(Text(reply.text))
            return reply

    async def renew(self) -> None:
        """Call every `RENEW_SECONDS`."""
        if self._held:
            await self._records.renew(self._held)

    async def _turn(self, scope: str, fingerprint: str, owner: str) -> EarlierCall | None:
        while earlier := await self._records.claim(scope, fingerprint, owner):
            if earlier.fingerprint != fingerprint:
                message = "This Idempotency-Key was used for another request. Use a new key."
                raise ChatError(409, "idempotency_conflict", message)
            if earlier.result or not earlier.running:
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return earlier

    async def _first(self, scope: str, owner: str, answer: Answer) -> Reply:
        self._held.add(scope)
        try:
            reply = await answer(partial(self._write_journal, scope))
        except Exception:
            # The loop raises only while nothing has been written, so the key is free again.
            await self._settle(scope, owner, None)
            raise
        else:
            await self._settle(scope, owner, documents.encode("chat_reply", reply))
            return reply
        finally:
            self._held.discard(scope)

    async def _settle(self, scope: str, owner: str, result: bytes | None) -> None:
        # Left unsettled, the claim lapses, and a repeat goes by the journal.
        with contextlib.suppress(StoreDown):
            await self._records.settle(scope, owner, result)

    async def _write_journal(self, scope: str, deeds: Sequence[ToolCallRecord]) -> None:
        await self._notes.put({scope: documents.encode("chat_deeds", deeds)}, KEPT_SECONDS)

    async def _journal(self, scope: str) -> list[ToolCallRecord]:
        found = await self._notes.get([scope])
        return documents.decode("chat_deeds", found[scope], list[ToolCallRecord]) if found else []
