"""Writes a value in one of OpenAPI's styles. No I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, Stage

Escape = Callable[[str], str]

# Swagger 2.0 has tabs too, and allows all three in a path or header.
DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


@dataclass(frozen=True)
class Style:
    """OpenAPI's `style`, `explode` and `allowReserved` for one parameter or field."""

    name: str
    explode: bool
    allows_reserved: bool = False

    def escaped(self, text: str) -> str:
        # The other reserved characters would end the value, or change it.
        return quote(text, safe=":/?@!$'()*," if self.allows_reserved else "")


class WrongValue(Exception):
    """Why a value cannot be written where it should go."""

    def refusal(self, argument: str) -> Refusal:
        return Refusal(Code.INVALID_ARGUMENTS, Stage.VALIDATE, f"Wrong {argument}: {self}.")


def pairs(style: Style, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
    """Names and escaped values, for a query, a form or cookies."""
    if style.name == "deepObject":
        return [(key, escape(text)) for key, text in bracketed(name, value)]
    if style.explode and isinstance(value, list):
        return [(name, escape(text_of(item))) for item in items_of(value)]
    if style.explode and isinstance(value, dict):
        found = (pair for key, child in value.items() for pair in repeated(key, child))
        return [(key, escape(text)) for key, text in found]
    return [] if value in ([], {}) else [(name, joined(style, value, escape))]


def expanded(style: Style, name: str, value: Any, escape: Escape) -> str:
    """One piece of text, for a path or a header."""
    if style.name == "label":
        return "." + joined(style, value, escape, "." if style.explode else ",")
    if style.name == "matrix":
        found = pairs(style, name, value, escape)
        return "".join(f";{escape(key)}={text}".removesuffix("=") for key, text in found)
    return joined(style, value, escape)


def joined(style: Style, value: Any, escape: Escape, separator: str = ",") -> str:
    if not isinstance(value, dict | list):
        return escape(text_of(value))
    texts = _texts(value)
    if isinstance(value, dict) and style.explode:
        fields = zip(texts[::2], texts[1::2], strict=True)
        return separator.join(f"{escape(key)}={escape(text)}" for key, text in fields)
    if delimiter := DELIMITERS.get(style.name):
        # The delimiter gets escaped too, so it could not be told from one inside an item.
        if any(delimiter in text for text in texts):
            raise WrongValue(f"its items are joined by {delimiter!r}, so they cannot hold one")
        return escape(delimiter).join(map(escape, texts))
    if style.allows_reserved and escape == style.escaped:
        # A comma inside an item must stay escaped, or it would read as the separator.
        return separator.join(escape(text).replace(",", "%2C") for text in texts)
    return separator.join(map(escape, texts))


def check_commas(style: Style, value: Any) -> None:
    """For a header or a multipart field, where a comma in an item cannot be escaped."""
    is_joined = isinstance(value, dict | list) and style.name in ("simple", "form")
    if is_joined and any("," in text for text in _texts(value)):
        raise WrongValue("its items are joined by ',', so they cannot hold one")


def items_of(value: list[Any]) -> list[Any]:
    if None in value:
        raise WrongValue("only JSON can write null, so its list cannot hold one")
    return value


def _texts(value: dict[str, Any] | list[Any]) -> list[str]:
    """A list's items, or an object's keys and values in turn. A null field is left out."""
    if isinstance(value, list):
        return [text_of(item) for item in items_of(value)]
    return [text_of(part) for pair in value.items() if pair[1] is not None for part in pair]


def repeated(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Pairs for a value with no declared style: a flat list repeats its name."""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ((name, text_of(item)) for item in items_of(value))
    return bracketed(name, value)


def bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(items_of(value)):
            if {"[", "]"} & set(str(key)):
                raise WrongValue("its keys are written in brackets, so they cannot hold one")
            yield from bracketed(f"{name}[{key}]", child)
    elif value is not None:
        yield name, text_of(value)


def text_of(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        # JSON Schema calls 2.0 an integer, but a server that parses text does not.
        value = int(value)
    return value if isinstance(value, str) else json_text.dumps(value)


def escaped(text: str) -> str:
    return quote(text, safe="")
