"""Splits a docstring into a skill's description and the descriptions of its parameters.

docstring_parser reads the parameters, but drops or misplaces the prose that follows them. That
prose often says when not to use the skill, so this module puts it back. Python examples and the
sections on return values and exceptions are left out.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from docstring_parser import Docstring, DocstringStyle, ParseError, google, parse

_KEYWORD_SECTIONS = ("Keyword Args", "Keyword Arguments", "Kwargs", "Other Parameters")
_GOOGLE = google.GoogleParser(
    google.DEFAULT_SECTIONS
    + [google.Section(title, "param", google.SectionType.MULTIPLE) for title in _KEYWORD_SECTIONS]
)
_LEFT_OUT = re.compile(
    r"(returns?|yields?|raises?|examples?\b.*|usage|todo):|\.\. version(added|changed)::", re.I
)
# A fenced block or a doctest that starts at the margin.
_CODE = re.compile(r"^```(?s:.*?)(^```.*|\Z)\n*|^>>>.*(\n.+)*\n*", re.M)
_HEADING = re.compile(r"[A-Z]\w*( \w+)?:")
_FIELD_MARKS = {DocstringStyle.REST: ":", DocstringStyle.EPYDOC: "@"}
_REMARKS = {"note", "notes", "warning", "warnings", "important", "attention", "deprecation"}


@dataclass(frozen=True, slots=True)
class Descriptions:
    skill: str
    parameters: dict[str, str]


def read_docstring(text: str) -> Descriptions:
    parsed = parse(text)
    if not parsed.params:
        return Descriptions(text, {})
    opening = parsed.description or ""
    prose = ""
    if parsed.style is DocstringStyle.GOOGLE:
        parsed = _with_keyword_sections(text) or parsed
        opening, prose = parsed.description or "", _google_prose(text)
    elif parsed.style in _FIELD_MARKS:
        fields, prose = _fields_and_prose(text, _FIELD_MARKS[parsed.style])
        parsed = parse(fields, parsed.style)
    parts = (part.strip() for part in (opening, *_remarks(parsed), prose))
    parameters = {
        name.strip(): parameter.description
        for parameter in parsed.params
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    return Descriptions("\n\n".join(filter(None, parts)), parameters)


def _with_keyword_sections(text: str) -> Docstring | None:
    try:
        return _GOOGLE.parse(text)
    except ParseError:
        return None


def _google_prose(text: str) -> str:
    first = _GOOGLE.titles_re.search(text)
    rest = _CODE.sub("", text[first.start() :] if first else "")
    # A block is an unindented line, with the indented or blank lines under it.
    prose, runs_on = "", False
    for block in re.split(r"(?m)^(?=\S)", rest):
        is_section = _GOOGLE.titles_re.match(block) or _LEFT_OUT.match(block)
        left_out = bool(is_section) or (runs_on and not _HEADING.match(block))
        prose += "" if left_out else block
        # A section whose body is not indented continues up to the next blank line.
        runs_on = left_out and block.count("\n") == 1
    return prose


def _fields_and_prose(text: str, mark: str) -> tuple[str, str]:
    """Separates the fields from the prose. A directive or an unindented paragraph ends a field."""
    fields = text[text.find(f"\n{mark}") + 1 :] if not text.startswith(mark) else text
    blocks = re.split(rf"(?m)^(?={mark}|\.\. )|(?<=\n\n)(?=\S)", fields)
    prose = "".join(b for b in blocks if not (b.startswith(mark) or _LEFT_OUT.match(b)))
    return "".join(b for b in blocks if b.startswith(mark)), _CODE.sub("", prose)


def _remarks(parsed: Docstring) -> Iterator[str]:
    for section in (each for each in parsed.meta if each.args):
        # In Google's style, a `Note:` at the indent of the parameters is parsed as a parameter.
        indented = parsed.style is DocstringStyle.GOOGLE and section.args[-1].istitle()
        title = section.args[-1 if indented else 0]
        if title.lower() in _REMARKS and section.description:
            yield f"{title.capitalize()}: {section.description}"
