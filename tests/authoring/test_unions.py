"""No test here measures time. pydantic alone would take hours over each deep tree."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from skillway import skill
from skillway.testing import invoke
from tests.support.filter_trees import Filter, tree


@dataclass
class Folder:
    children: list["Folder | Archive | Note"]
    kind: Literal["folder"] = "folder"


class Archive(BaseModel, strict=True):
    children: list["Folder | Archive | Note"]
    kind: Literal["archive"] = Field(alias="type")
    made: date


class Note(BaseModel):
    text: str

    @field_validator("text")
    @classmethod
    def not_blank(cls, text):
        assert text.strip(), "write something"
        return text


class Left(BaseModel):
    child: "Left | Right | None"


class Right(BaseModel):
    child: "Left | Right | None"


@skill(version="1.0.0")
def echo(where: Filter) -> Filter:
    """Returns the filter."""
    return where


@skill(version="1.0.0")
def kinds(entry: Folder | Archive | Note) -> list[str]:
    """Names the types on the way down."""
    below = [] if isinstance(entry, Note) else kinds(entry.children[0])
    return [type(entry).__name__, *below]


@skill(version="1.0.0")
def ambiguous(node: Left | Right) -> None:
    """Does nothing."""


def test_a_deep_filter_tree_is_read():
    assert invoke(echo, {"where": tree(30)}).unwrap() == tree(30)


def test_members_are_told_apart_by_defaults_aliases_and_required_fields():
    entry = {"type": "archive", "made": "2026-01-05", "children": [{"text": "a"}]}
    assert invoke(kinds, {"entry": {"children": [entry]}}).unwrap() == ["Folder", "Archive", "Note"]


def test_a_validators_error_deep_in_a_tree_names_its_path():
    entry = {"text": " "}
    for _ in range(30):
        entry = {"children": [entry]}
    assert f"entry{'.children.0' * 30}.text: " in invoke(kinds, {"entry": entry}).error.message


def test_members_that_cannot_be_told_apart_are_tried_up_to_a_limit():
    node = {"child": {"child": None}}
    assert invoke(ambiguous, {"node": node}).error is None
    for _ in range(60):
        node = {"child": node}
    error = invoke(ambiguous, {"node": node}).error
    assert error.code == "invalid_arguments"
    assert "limit" in error.message
