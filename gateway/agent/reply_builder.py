"""Makes one reply out of all that the model and the gateway say along the way."""

from collections.abc import Sequence
from dataclasses import replace

from skillway.gateway.agent import wording
from skillway.gateway.agent.events import Emit, Text
from skillway.gateway.agent.ledger import ToolCallRecord
from skillway.gateway.agent.memory import Note
from skillway.gateway.agent.model.reply import Reply, Usage, summed, without_own_fields
from skillway.gateway.agent.model.server import TextSink
from skillway.gateway.agent.window import TokenCount
from skillway.gateway.agent.wording import Words


class ReplyBuilder:
    """Builds the reply, and streams its text if the client asked for that.

    What a model says before its calls is part of a streamed reply, since it has been sent already.
    A plain reply leaves it out.
    """

    def __init__(self, stream: Emit | None, chinese: bool) -> None:
        self._stream = stream
        self._chinese = chinese
        self._streamed: list[str] = []
        self._gap = ""
        self._preface = ""
        self.usage: Usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

    def preface(self, words: Words) -> None:
        """Puts these words at the start of the reply."""
        self._preface = words.said(self._chinese)
        self._emit("content", self._preface)

    def listener(self) -> TextSink | None:
        """Where to stream the model's next reply, or None if the client wants no stream."""
        self._new_paragraph()
        return self._emit if self._stream else None

    def count(self, reply: Reply, tokens: TokenCount) -> None:
        """Adds one reply of the model to the usage that the client is told."""
        counts = {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "total_tokens": reply.tokens("total") or tokens.input + tokens.output,
        }
        self.usage = summed(self.usage, reply.usage | counts)

    def pass_on(self, reply: Reply) -> Reply:
        """The model's last reply as the client gets it, with the usage of all steps."""
        plain = "\n\n".join(filter(None, (self._preface, reply.text)))
        text = "".join(self._streamed) if self._stream else plain
        ending = "stop" if reply.finish_reason == "tool_calls" else reply.finish_reason
        ending = "tool_calls" if reply.calls else ending
        extras = without_own_fields(reply.extras)
        return replace(reply, text=text, finish_reason=ending, usage=self.usage, extras=extras)

    def say(self, words: Words, deeds: Sequence[ToolCallRecord] | None = None) -> Reply:
        """A reply in the gateway's own words, with a summary of these calls if any are given."""
        account = "" if deeds is None else f"\n{wording.account(deeds, self._chinese)}"
        return self._own(words.said(self._chinese) + account)

    def ask(self, note: Note) -> Reply:
        """Asks for confirmation. The note keeps the question, so that a yes can be matched."""
        held = [waiting.held_step or note.deeds[waiting.deed] for waiting in note.waiting]
        references = [waiting.approval_id for waiting in note.waiting]
        note.question = wording.question(held, references, self._chinese)
        done = [deed for deed in note.deeds if deed.changed_something]
        account = f"{wording.account(done, self._chinese)}\n" if done else ""
        return self._own(account + note.question)

    def _own(self, text: str) -> Reply:
        self._new_paragraph()
        self._emit("content", text)
        return self.pass_on(Reply(text))

    def _new_paragraph(self) -> None:
        self._gap = "\n\n" if self._streamed else ""

    def _emit(self, field: str, text: str) -> None:
        if field == "content":
            text, self._gap = self._gap + text, ""
            self._streamed.append(text)
        if self._stream:
            self._stream(Text(text, field))
