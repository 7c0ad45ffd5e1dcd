"""Turns a skill's data into text for a model, without repetition or base64 files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from skillway.contracts import json_text

# The base64 prefix of each image type that model providers accept, in both base64 alphabets.
_IMAGE_TYPES = {
    "iVBORw0KGg": "image/png",
    "/9j/": "image/jpeg",
    "_9j_": "image/jpeg",
    "R0lGOD": "image/gif",
    "UklGR": "image/webp",
}
_STARTS = "|".join(_IMAGE_TYPES)
_FILE_IN_STRING = re.compile(
    rf'"(?:data:(?P<type>[\w.+-]++/[\w.+-]++);base64,|(?={_STARTS}))'
    r'(?P<data>[A-Za-z0-9+/_-]{40,}+=*+)(?=\\?")'
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{40,}+=*+")
_STANDARD_ALPHABET = str.maketrans("-_", "+/")
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")
_MCP_ONLY = ("annotations", "_meta", "icons")
# Each block and file takes time on the event loop, and no model could use more than these.
_MOST_BLOCKS, _MOST_FILES = 10_000, 1_000


@dataclass(frozen=True, slots=True)
class ToolContent:
    """A result as a model should see it."""

    # Each file is replaced by a short placeholder.
    text: str
    # As data: URLs, for a model that can be shown them.
    images: tuple[str, ...] = ()


class _McpResult(msgspec.Struct, forbid_unknown_fields=True):
    content: list[dict[str, Any]]
    structured: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"null"), name="structuredContent")
    is_error: bool = msgspec.field(default=False, name="isError")
    meta: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"null"), name="_meta")


class _Blocks(msgspec.Struct):
    content: list[msgspec.Raw]


_decode_mcp = msgspec.json.Decoder(_McpResult).decode
_decode_blocks = msgspec.json.Decoder(_Blocks).decode


def of_data(data_json: str) -> ToolContent:
    files = _Files()
    result = _mcp_result(data_json)
    return files.content(_mcp_text(result, files) if result else data_json)


def of_error(error: Mapping[str, Any]) -> ToolContent:
    """An error as a model should see it.

    A wrapped MCP tool's error has the tool's text as its message and its whole result as details,
    so that text is dropped from the details.
    """
    files, shown = _Files(), dict(error)
    if "details" in error and (result := _mcp_result(json_text.dumps(error["details"]))):
        del shown["details"]
        if rest := _mcp_text(result, files, said=error["message"]):
            shown["details"] = {"content": rest}
    return files.content(json_text.dumps({"error": shown}))


class _Files:
    """Collects the files of one result, and gives each its placeholder."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}
        self._images: list[str] = []

    def add(self, data: str, media_type: object, name: object = None) -> str:
        if data not in self._placeholders:
            if len(self._placeholders) >= _MOST_FILES:
                return "[file]"
            if seen := _image_type(data):
                padded = data.translate(_STANDARD_ALPHABET) + "=" * (-len(data) % 4)
                self._images.append(f"data:{seen};base64,{padded}")
            size = f"{len(data.rstrip('=')) * 3 // 4:,} bytes"
            about = filter(None, (name, seen or media_type or "file", size))
            self._placeholders[data] = f"[{', '.join(str(part)[:200] for part in about)}]"
        return self._placeholders[data]

    def content(self, text: str) -> ToolContent:
        if self._placeholders:
            text = _BASE64.sub(lambda run: self._placeholders.get(run[0], run[0]), text)
        # Most results hold no file, and a substring search is far quicker than the pattern.
        if any(start in text for start in (*_IMAGE_TYPES, ";base64,")):
            text = _FILE_IN_STRING.sub(lambda m: '"' + self.add(m["data"], m["type"]), text)
        return ToolContent(text, tuple(self._images))


def _image_type(data: str) -> str | None:
    kind = next((kind for start, kind in _IMAGE_TYPES.items() if data.startswith(start)), None)
    # WAV and AVI files start with "RIFF" too. "XRUJQ" is the base64 of the "WEBP" that follows.
    return None if kind == "image/webp" and data[11:16] != "XRUJQ" else kind


def _mcp_result(text: str) -> _McpResult | None:
    try:
        if len(_decode_blocks(text).content) > _MOST_BLOCKS:
            return None
        result = _decode_mcp(text)
    except (ValueError, RecursionError):
        return None
    has_blocks = any(block.get("type") in _BLOCK_TYPES for block in result.content)
    return result if has_blocks or bytes(result.structured) != b"null" else None


def _mcp_text(result: _McpResult, files: _Files, said: str | None = None) -> str:
    """The result as text. Text blocks are left out if the model already has them in `said`."""
    blocks = [block for block in result.content if said is None or block.get("type") != "text"]
    parts = ["The tool failed."] if result.is_error else []
    parts += [_block_text(block, files) for block in blocks]
    structured = bytes(result.structured).decode()
    if structured != "null" and not _repeats(_parsed(structured), result.content):
        parts.append(structured)
    return "\n".join(parts)


def _block_text(block: Mapping[str, Any], files: _Files) -> str:
    plain = {name: value for name, value in block.items() if name not in _MCP_ONLY}
    match plain:
        case {"type": "text", "text": str(text), **rest} if not rest:
            return text
        case {"type": "image" | "audio", "data": str(data)}:
            return files.add(data, plain.get("mimeType"))
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return files.add(data, resource.get("mimeType"), resource.get("uri"))
        case {"type": "resource", "resource": {"text": str(text), "uri": uri}}:
            return f"[{uri}]\n{text}"
    return json_text.dumps(plain)


def _repeats(structured: Any, blocks: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the blocks repeat the structured content, which MCP servers do in several ways."""
    texts = [block["text"] for block in blocks if isinstance(block.get("text"), str)]
    if not blocks:
        return False
    values = list(map(_parsed, texts))
    forms = [blocks, texts, values, *texts, *values]
    wrapped = list(structured.values()) if isinstance(structured, dict) else []
    return structured in forms or (len(wrapped) == 1 and wrapped[0] in forms)


def _parsed(text: str) -> Any:
    try:
        return json_text.loads(text)
    except (ValueError, RecursionError):
        return text
