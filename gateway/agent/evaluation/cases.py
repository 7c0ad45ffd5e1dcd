"""The files that `skillway eval` reads: one JSON object a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillwayError


@dataclass(frozen=True, slots=True)
class Case:
    text: Annotated[str, msgspec.Meta(pattern=r"\S")]
    skill: str
    # Without them, only the choice of skill is judged.
    arguments: dict[str, Any] | None = None


def read_cases(path: Path) -> list[Case]:
    return [case for _, case in _rows(path, Case, '{"text": "...", "skill": "..."}')]


def read_contracts(path: Path) -> list[Contract]:
    example = '{"name": "...", "description": "...", "input_schema": {}}'
    contracts = []
    for number, row in _rows(path, dict[str, Any], example):
        try:
            contracts.append(Contract.from_dict({"version": "1.0.0"} | row))
        except ContractError as error:
            raise SkillwayError(f"{path}, line {number}: {error}") from None
    return contracts


def _rows(path: Path, kind: Any, example: str) -> Iterator[tuple[int, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SkillwayError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise SkillwayError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    form = f"Write one JSON object a line, such as {example}."
    if not text.strip():
        raise SkillwayError(f"{path} is empty. {form}")
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield number, msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise SkillwayError(f"{path}, line {number}: {error}. {form}") from None
