"""Stores the tool calls behind each reply, and puts them back into a later request's history.

A client sends back only the text of the conversation. Without the calls and their results, the
model would lose what it had looked up, and a user's yes could not be matched to a waiting call.
"""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from skillway.contracts import documents
from skillway.gateway.agent import wording
from skillway.gateway.agent.ledger import SessionState, ToolCallRecord
from skillway.gateway.agent.model.reply import IMAGES, Message, Reply, text_of
from skillway.gateway.calls.call import Requester
from skillway.gateway.store.chat_notes import ChatNotes
from skillway.gateway.store.database import StoreDown
from skillway.gateway.store.sessions import IDLE_SECONDS

_MOST_RECALLED = 20


@dataclass(frozen=True, slots=True)
class Waiting:
    """A call that waits for the user's yes."""

    approval_id: str
    # The index of its result in the note's `steps`, and of its record in the note's `deeds`.
    step: int
    deed: int
    # Set if the call has become a job, which waits for the answer.
    job_id: str | None = None
    # What the user is asked about, if that is a step of the call and not the call itself.
    held_step: ToolCallRecord | None = None


@dataclass(slots=True)
class Note:
    """The calls behind one reply, and the confirmation that it asked for, if any."""

    session: str
    # The model's calls and their results.
    steps: list[Message] = field(default_factory=list)
    # Every call since the user's request, including those before earlier confirmations.
    deeds: list[ToolCallRecord] = field(default_factory=list)
    question: str = ""
    waiting: list[Waiting] = field(default_factory=list)
    answered: bool = False
    confirmed: bool = False


class _ReplyKeys:
    """Works out the key under which each reply's note is stored.

    A key depends only on the reply and the user's message before it, because clients trim their
    history.
    """

    def __init__(self, requester: Requester) -> None:
        self._requester = requester
        self._seen: Counter[str] = Counter()
        self._request: Message | None = None
        # The request's hash, which is worked out only if a reply to it has a key.
        self._asked = ""

    def add(self, message: Message) -> str | None:
        """Takes the conversation's next message, and returns the key of its note, if any."""
        requester = self._requester
        if message["role"] == "user":
            self._request, self._asked = message, ""
        if message["role"] != "assistant":
            return None
        text = text_of(message)
        calls = [f"{c['id']} {c['function']['name']}" for c in message.get("tool_calls") or ()]
        if not calls and (reference := wording.reference_in(text)):
            return _question_key(requester, reference)
        if not (calls or requester.session):
            return None
        if self._request and not self._asked:
            self._asked = requester.private_key(requester.session or "", text_of(self._request))
        key = requester.private_key("reply", self._asked, *(calls or [text.strip()]))
        self._seen[key] += 1
        return f"{key}-{self._seen[key]}"


@dataclass(frozen=True, slots=True)
class Recollection:
    """A request's messages, with what the store holds about them and about the session."""

    messages: Sequence[Message]
    # By the index of their reply in `messages`.
    notes: dict[int, Note]
    state: SessionState
    # The index of the last reply, or -1.
    last: int
    # Every one of `messages` has been added to it, so adding the new reply gives that reply's key.
    keys: _ReplyKeys

    @property
    def verdict(self) -> bool | None:
        """The user's yes or no, if that is all that has followed a question."""
        if self.last != len(self.messages) - 2 or self.last < 0:
            return None
        asked = wording.reference_in(text_of(self.messages[self.last]))
        return wording.verdict(self.messages[-1]) if asked else None

    @property
    def interrupted(self) -> Note | None:
        """The last note, if this request continues its work with a yes, a no or a tool's result."""
        goes_on = self.verdict is not None or self.messages[-1]["role"] == "tool"
        return self.notes.get(self.last) if goes_on else None

    def for_model(self) -> list[Message]:
        """The history with the stored calls put back, and without approvals' references.

        A question and its yes are left out, so that a confirmed call reads as if it had simply run.
        """
        told: list[Message] = []
        for place, message in enumerate(self.messages):
            note, before = self.notes.get(place), self.notes.get(place - 1)
            told += note.steps if note else ()
            if note and (note.confirmed or message.get("tool_calls")):
                continue
            if before and before.confirmed and wording.verdict(message):
                continue
            if wording.reference_in(text := text_of(message)):
                message = message | {"content": wording.without_references(text)}
            told.append(message)
        return told


class Memory:
    """Reads and writes notes. While the store is down, a chat uses only what the client sent."""

    def __init__(self, notes: ChatNotes) -> None:
        self._notes = notes

    async def recall(self, requester: Requester, messages: Sequence[Message]) -> Recollection:
        reply_keys = _ReplyKeys(requester)
        keyed = [(at, key) for at, key in enumerate(map(reply_keys.add, messages)) if key]
        keys = dict(keyed[-_MOST_RECALLED:])
        last = max((at for at, m in enumerate(messages) if m["role"] == "assistant"), default=-1)
        recollection = Recollection(messages, {}, SessionState(), last, reply_keys)
        state_key = requester.session_key
        if not (keys or state_key):
            return recollection
        try:
            found = await self._notes.get([*keys.values(), *filter(None, [state_key])])
        except StoreDown:
            if recollection.verdict is not None:
                raise
            return recollection
        for place, key in keys.items():
            if key in found:
                note: Note = documents.decode("chat_note", found[key], Note)
                # Ignore the note if the reply no longer shows the question that the gateway asked.
                if _squeezed(note.question) in _squeezed(text_of(messages[place])):
                    recollection.notes[place] = note
        if state_key not in found:
            return recollection
        state = documents.decode("chat_session", found[state_key or ""], SessionState)
        return replace(recollection, state=state)

    async def keep(
        self, requester: Requester, past: Recollection, reply: Reply, note: Note
    ) -> None:
        """Stores the note. Without a session, only a question or a client's tool call needs one."""
        key = past.keys.add(reply.to_message())
        # A model that repeats a reference must not replace the note of the real question.
        forged = wording.reference_in(reply.text) and not note.question and not reply.calls
        kept = {key: _encoded(note)} if key and not forged else {}
        if requester.session_key:
            kept[requester.session_key] = documents.encode("chat_session", past.state)
        await self._put(kept)

    async def keep_answer(self, requester: Requester, note: Note) -> None:
        """Stores a question's note again, after the user has answered it."""
        key = _question_key(requester, note.waiting[0].approval_id)
        await self._put({key: _encoded(note)})

    async def _put(self, kept: dict[str, bytes]) -> None:
        if kept:
            with contextlib.suppress(StoreDown):
                await self._notes.put(kept, IDLE_SECONDS)


def _encoded(note: Note) -> bytes:
    """Images are too large to keep. Their placeholders stay in the text."""
    steps = [{k: v for k, v in step.items() if k != IMAGES} for step in note.steps]
    return documents.encode("chat_note", replace(note, steps=steps))


def _question_key(requester: Requester, reference: str) -> str:
    return requester.private_key("question", requester.session or "", reference)


def _squeezed(text: str) -> str:
    return "".join(text.split())
