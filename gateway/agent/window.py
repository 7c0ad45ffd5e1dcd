"""Fits a conversation into the model's context. A tool call and its result stay or go together."""

from collections.abc import Sequence
from dataclasses import replace
from string import digits, punctuation
from typing import Any, NamedTuple

import msgspec

from skillway.contracts.json_text import dumps
from skillway.gateway.agent.model.model import Prompt
from skillway.gateway.agent.model.reply import (
    IMAGES,
    OUTPUT_ITEMS,
    Message,
    Reply,
    text_of,
    without_own_fields,
)
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortening import BYTES_PER_TOKEN, clipped, shortened

_TOKENS_PER_ATTACHMENT = 1000
_SUMMARY_SHARE = 0.1
_SUMMARY_LINE_BYTES = 200
_SMALLEST_RESULT = 100
_REPLY_TOKENS = 512
_TOKENS_PER_MESSAGE = 8
_ONE_TOKEN_EACH = (digits + punctuation).encode()
_THOUGHTS = ("reasoning", "reasoning_content", OUTPUT_ITEMS)


class TokenCount(NamedTuple):
    """The tokens of one request to the model."""

    input: int
    output: int
    estimated: bool


def spent(prompt: Prompt, reply: Reply) -> TokenCount:
    """The server's counts. Where it gives none they are estimated, so that the budget holds."""
    read, written = reply.tokens("prompt"), reply.tokens("completion")
    return TokenCount(
        read or message_tokens(prompt.messages) + tokens(prompt.tools),
        written or message_tokens([reply.to_message()]),
        not (read and written),
    )


def tokens(value: Any) -> int:
    """An estimate, from the size of the value as JSON."""
    return len(msgspec.json.encode(value)) // BYTES_PER_TOKEN + 1


def message_tokens(messages: Sequence[Message]) -> int:
    total = 0
    for message in messages:
        total += tokens(text_of(message)) + tokens(message.get("tool_calls")) + 2
        total += _TOKENS_PER_ATTACHMENT * len(message.get(IMAGES, ()))
        if isinstance(parts := message.get("content"), list):
            total += _TOKENS_PER_ATTACHMENT * sum("text" not in part for part in parts)
    return total


def windowed(messages: Sequence[Message], settings: ChatSettings) -> list[Message]:
    """The latest turns that fit, after a summary of the others. The last turn is always kept."""
    *earlier, last = _turns(messages)
    room = int(settings.context_tokens * (1 - _SUMMARY_SHARE))
    results = sum(message["role"] == "tool" for message in last)
    spare = room - message_tokens([message for message in last if message["role"] != "tool"])
    each = max(min(settings.result_tokens, spare // max(results, 1)), _SMALLEST_RESULT)
    kept = [_with_short_results(last, each)]
    room -= message_tokens(kept[0])
    while earlier:
        turn = _with_short_results(earlier[-1], settings.result_tokens)
        room -= message_tokens(turn)
        if room < 0:
            break
        kept.append(turn)
        earlier.pop()
    summary = _summary(earlier, int(settings.context_tokens * _SUMMARY_SHARE)) if earlier else []
    return summary + [message for turn in reversed(kept) for message in turn]


def within(context: int, messages: Sequence[Message], settings: ChatSettings) -> list[Message]:
    """Like `windowed`, for a server that silently drops whatever exceeds `context` tokens.

    It counts tokens pessimistically, since an underestimate could lose the user's question.
    """
    room = context - _REPLY_TOKENS
    budget = max(min(settings.context_tokens, room), _SMALLEST_RESULT)
    kept = windowed(messages, replace(settings, context_tokens=budget))
    # Drop the model's earlier reasoning first, then shrink the budget until the rest fits.
    plain = [{k: v for k, v in message.items() if k not in _THOUGHTS} for message in messages]
    while sum(map(_most_tokens, kept)) > room:
        if budget < _SMALLEST_RESULT:
            return list(map(without_own_fields, kept))
        kept = windowed(plain, replace(settings, context_tokens=budget))
        budget = budget * 3 // 4
    return kept


def _most_tokens(message: Message) -> int:
    """A high estimate: many models spend a token on each digit and punctuation mark of JSON."""
    text = f"{text_of(message)}{dumps(message.get('tool_calls') or '')}".encode()
    signs = len(text) - len(text.translate(None, _ONE_TOKEN_EACH))
    thoughts = tokens([message.get(field) for field in _THOUGHTS])
    return message_tokens([message]) + signs * 2 // 3 + thoughts + _TOKENS_PER_MESSAGE


def _turns(messages: Sequence[Message]) -> list[list[Message]]:
    turns: list[list[Message]] = [[]]
    for message in messages:
        if message["role"] == "user" and turns[-1]:
            turns.append([])
        turns[-1].append(message)
    return turns


def _with_short_results(turn: list[Message], most_tokens: int) -> list[Message]:
    return [
        message | {"content": shortened(text_of(message), most_tokens)}
        if message["role"] == "tool"
        else message
        for message in turn
    ]


def _summary(turns: list[list[Message]], most_tokens: int) -> list[Message]:
    """Quotes the start of each message, as the user, so that no quote gains system authority."""
    lines: list[str] = []
    room = most_tokens - 40
    for message in (message for turn in reversed(turns) for message in reversed(turn)):
        calls = [call.get("function") for call in message.get("tool_calls") or ()]
        text = f"called {dumps(calls)}" if calls else text_of(message)
        line = f"{message['role']}: {' '.join(clipped(text, _SUMMARY_LINE_BYTES).split())}"
        room -= tokens(line)
        if room < 0:
            break
        lines.append(line)
    text = "\n".join(["Earlier in this conversation, shortened:", *reversed(lines)])
    return [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
