"""What the gateway itself says to a user, and how it reads a yes or a no."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import Enum

from skillway.contracts.json_text import legible
from skillway.gateway.agent.ledger import Status, ToolCallRecord
from skillway.gateway.agent.model.reply import Message, text_of

_REFERENCE = re.compile(r"\(ref ([0-9a-f]{24})[0-9a-f, ]*\)")
_LONGEST_ANSWER = 40
_LONGEST_SHOWN = 300
_POLITE = "please|thanks|thank you|谢谢|请"
_YES = (
    "yes|yeah|yep|y|okay|ok|sure|confirmed|confirm|approved|approve|go ahead|do it|proceed|"
    "确认|確認|确定|確定|[是好对]的?|[好行]吧|可以的?|同意|行|没问题|执行吧?"
)
_NO = "nope|no|n|cancel|stop|don't|do not|never mind|取消吧?|不[要用]了?|不行|不了?|否|算了吧?"


class Words(Enum):
    """The gateway's own sentences, each in English and in Chinese."""

    CONFIRM = "Please confirm. This has not run yet:", "请确认。以下操作尚未执行："
    HOW = 'Reply "yes" to go ahead, or "no" to cancel.', "回复“确认”即执行，回复“取消”则不执行。"
    CANCELLED = "Cancelled.", "已取消。"
    DROPPED = (
        "That was not a plain yes, so the call was not run.",
        "未收到明确的确认，该操作未执行。",
    )
    CUT = (
        "I stopped, since the model's call was cut off at max_tokens.",
        "模型的调用被 max_tokens 截断，我已停止。",
    )
    GONE = (
        "That question is no longer open: it was answered, or has expired. Nothing was run now.",
        "该确认已被答复或已过期。本次没有执行任何操作。",
    )
    STEPS = "I stopped, since this took too many steps.", "步骤过多，我已停止。"
    TOKENS = "I stopped, since this used up its token budget.", "token 预算已用完，我已停止。"
    LOOP = "I stopped, since the same call was being repeated.", "同一调用反复出现，我已停止。"
    MANY = "I stopped, since the model asked for too many calls.", "调用数量过多，我已停止。"
    EMPTY = "The model gave no answer.", "模型没有给出回答。"
    FAILED = "I stopped, since the model failed before it answered.", "模型在回答前出错，我已停止。"
    BROKE_OFF = "The first attempt at this request broke off.", "该请求的首次处理已中断。"
    DONE = "Done:", "已完成："
    UNKNOWN = "May have taken effect; check before trying again:", "可能已生效，重试前请先核实："
    NOT_DONE = "Not done:", "未完成："
    NOTHING = "Nothing was done.", "没有执行任何操作。"

    def said(self, chinese: bool) -> str:
        return str(self.value[chinese])


def is_chinese(messages: Sequence[Message]) -> bool:
    """Judges by the user's last message that is more than a yes or a no."""
    asked = (m for m in reversed(messages) if m["role"] == "user" and verdict(m) is None)
    text = text_of(next(asked, {}))[:2000]
    han, latin = len(re.findall("[\u4e00-\u9fff]", text)), len(re.findall("[A-Za-z]+", text))
    return han > latin and not re.search("[\u3040-\u30ff]", text)


def verdict(message: Message) -> bool | None:
    """True or False only if the user's whole message is a yes or a no. "Yes, but..." is neither."""
    text = text_of(message)
    if message["role"] != "user" or len(text) > _LONGEST_ANSWER:
        return None
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    polite = rf"(?:{_POLITE}|[\s,.!。、\"“”])*"
    if re.fullmatch(rf"{polite}(?:(?:{_YES})(?![a-z]){polite})+", text):
        return True
    # A no must be a single phrase: "don't cancel" has two of them, and means the opposite.
    return False if re.fullmatch(rf"{polite}(?:(?:no|不)[ ,]+)?(?:{_NO}){polite}", text) else None


def question(waiting: Sequence[ToolCallRecord], references: Sequence[str], chinese: bool) -> str:
    """Asks for confirmation. The arguments are never cut, since the user agrees to them."""
    calls = _block([_line(deed) for deed in waiting])
    how = f"{Words.HOW.said(chinese)} (ref {', '.join(references)})"
    return f"{Words.CONFIRM.said(chinese)}\n{calls}\n{how}"


def reference_in(text: str) -> str | None:
    """The approval's id in a question, if the text has one."""
    # Take the last match, since the arguments before it may hold a forged one.
    return next(reversed(_REFERENCE.findall(text)), None)


def without_references(text: str) -> str:
    return _REFERENCE.sub("", text).rstrip()


def account(deeds: Sequence[ToolCallRecord], chinese: bool) -> str:
    """Lists for the user what was done, what may have been, and what was not."""
    headings = {Status.DONE: Words.DONE, Status.UNKNOWN: Words.UNKNOWN}
    settled = {deed.fingerprint for deed in deeds if deed.fate in headings}
    groups: dict[Words, list[str]] = {Words.DONE: [], Words.UNKNOWN: [], Words.NOT_DONE: []}
    for deed in deeds:
        if deed.fate in headings or deed.fingerprint not in settled:
            line = _line(deed)
            line = line if len(line) <= _LONGEST_SHOWN else f"{line[:_LONGEST_SHOWN]}..."
            groups[headings.get(deed.fate, Words.NOT_DONE)].append(line)
    parts = [] if settled else [Words.NOTHING.said(chinese)]
    for heading, lines in groups.items():
        if lines:
            parts.append(f"{heading.said(chinese)}\n{_block(dict.fromkeys(lines))}")
    return "\n".join(parts)


def _line(deed: ToolCallRecord) -> str:
    return legible(f"{deed.skill} {deed.shown}".replace("```", "``\\u0060"))


def _block(lines: Iterable[str]) -> str:
    # In a code block, a chat window shows a model's arguments as text and not as markup.
    return "\n".join(["```", *lines, "```"])
