"""A chat request with an idempotency key is answered once, whichever gateway gets its repeats."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from skillway.contracts import documents
from skillway.contracts.contract import Effect
from skillway.gateway.agent import wording
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.events import Emit, Text
from skillway.gateway.agent.executor import Journal
from skillway.gateway.agent.ledger import ToolCallRecord
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.reply_builder import ReplyBuilder
from skillway.gateway.agent.request import ChatRequest
from skillway.gateway.calls.call import Requester
from skillway.gateway.dispatch.leases import Lease, Leases
from skillway.gateway.store.chat_notes import ChatNotes
from skillway.gateway.store.idempotency import KEPT_SECONDS, EarlierCall

_LOOK_SECONDS = 0.25

Answer = Callable[[Journal], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Repeats:
    """Answers the first request with a key, and gives its repeats the stored reply."""

    _leases: Leases
    _notes: ChatNotes

    async def once(
        self, request: ChatRequest, requester: Requester, key: str, emit: Emit, answer: Answer
    ) -> tuple[Reply, bool]:
        """The reply, and whether it came from an earlier request with this key.

        A repeat waits for the first request. If that one's gateway died, the repeat starts anew,
        unless a write may have run. Then it only reports the calls that were made.
        """
        owner = secrets.token_hex(12)
        attempts = count()
        while True:
            scope = requester.private_key("/chat", key, str(next(attempts)))
            earlier = await self._turn(scope, f"{request.fingerprint} {requester.session}", owner)
            if isinstance(earlier, Lease):
                return await self._first(earlier, answer), False
            if earlier.result:
                reply: Reply = documents.decode("chat_reply", earlier.result, Reply)
            elif deeds := await self._journal(scope):
                replies = ReplyBuilder(None, wording.is_chinese(request.messages))
                reply = replies.say(wording.Words.BROKE_OFF, deeds)
            else:
                continue
            if request.stream and reply.text:
                emit(Text(reply.text))
            return reply, True

    async def _turn(self, scope: str, fingerprint: str, owner: str) -> Lease | EarlierCall:
        """Takes the key, or waits until the request that holds it has ended or died."""
        while isinstance(found := await self._leases.take(scope, fingerprint, owner), EarlierCall):
            if found.fingerprint != fingerprint:
                message = "This Idempotency-Key was used for another request. Use a new key."
                raise ChatError(409, "idempotency_conflict", message)
            if not found.running:
                break
            await asyncio.sleep(_LOOK_SECONDS)
        return found

    async def _first(self, lease: Lease, answer: Answer) -> Reply:
        try:
            reply = await answer(partial(self._write_journal, lease))
        except Exception:
            # The loop raises only while nothing has been written, so the key is free again.
            await self._leases.release(lease, Effect.READ)
            raise
        else:
            await self._leases.complete(lease, documents.encode("chat_reply", reply))
            return reply
        finally:
            self._leases.drop(lease)

    async def _write_journal(self, lease: Lease, deeds: Sequence[ToolCallRecord]) -> None:
        await self._leases.begin(lease, Effect.WRITE)
        await self._notes.put({lease.scope: documents.encode("chat_deeds", deeds)}, KEPT_SECONDS)

    async def _journal(self, scope: str) -> list[ToolCallRecord]:
        found = await self._notes.get([scope])
        return documents.decode("chat_deeds", found[scope], list[ToolCallRecord]) if found else []
