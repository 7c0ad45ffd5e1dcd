"""The files that `skillway eval` reads: one JSON object a line."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillwayError
from skillway.contracts.json_text import dumps, legible

_EXAMPLE = '{"text": "...", "skill": "...", "arguments": {}}'
_OTHER_NAMES = {
    **dict.fromkeys(("query", "question", "prompt", "request", "message"), "text"),
    **dict.fromkeys(("tool", "function", "name"), "skill"),
    **dict.fromkeys(("kwargs", "params", "parameters", "input", "inputs"), "arguments"),
}


@dataclass(frozen=True, slots=True)
class Case:
    """One labelled request: what a user says, and the call that should follow."""

    text: str
    skill: str
    # Without them, only the choice of skill is judged.
    arguments: dict[str, Any] | None = None


def read_cases(path: Path) -> list[Case]:
    keys, cases = [spec.name for spec in fields(Case)], []
    for number, row in _rows(path, _EXAMPLE):
        try:
            _check_keys(row, keys)
            if isinstance(text := row.get("text"), str) and not text.strip():
                raise ValueError('"text" is empty')
            cases.append(msgspec.convert(row, Case))
        except ValueError as error:
            raise SkillwayError(f"{path}, line {number}: {error}. {_form(_EXAMPLE)}") from None
    return cases


def read_contracts(path: Path) -> list[Contract]:
    example = '{"name": "...", "description": "...", "input_schema": {}}'
    contracts = []
    for number, row in _rows(path, example):
        try:
            contracts.append(Contract.from_dict({"version": "1.0.0"} | row))
        except ContractError as error:
            raise SkillwayError(f"{path}, line {number}: {error}") from None
    return contracts


def _check_keys(row: dict[str, Any], keys: Collection[str]) -> None:
    """Allows extra keys such as an id, but not one that looks like a misnamed key of a `Case`."""
    lacking = [key for key in keys if key not in row]
    for key in row:
        plain = key.strip().lower()
        meant = _OTHER_NAMES.get(plain) or next(iter(get_close_matches(plain, keys, 1, 0.7)), None)
        if meant is None and "arg" in re.findall("arg|[a-z]+", plain):
            meant = "arguments"
        if key not in keys and meant in lacking:
            raise ValueError(f'the key {legible(dumps(key))} is not read. Name it "{meant}"')


def _form(example: str) -> str:
    return f"Write one JSON object a line, such as {example}."


def _rows(path: Path, example: str) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SkillwayError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SkillwayError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    form = _form(example)
    if not text.strip():
        raise SkillwayError(f"{path} is empty. {form}")
    for number, line in enumerate(text.split("\n"), 1):
        if (start := line.lstrip()[:12]) and not start.startswith("{"):
            cause = f"it begins with {legible(dumps(start.rstrip()))}, and is not a JSON object"
            raise SkillwayError(f"{path}, line {number}: {cause}. {form}")
        try:
            if start:
                yield number, msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            raise SkillwayError(f"{path}, line {number}: {error}. {form}") from None
