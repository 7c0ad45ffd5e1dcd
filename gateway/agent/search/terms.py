"""The words by which a skill is found."""

import re
import unicodedata
from collections.abc import Iterator

import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS

from skillway.contracts.contract import Contract
from skillway.contracts.schemas import objects_in

_LONGEST_TEXT = 8000
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)
_NAME_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_")
# Chinese and Japanese have no spaces, and Korean joins particles to its words.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W\d_{_UNSPACED}]+")
_RUN = re.compile(f"[{_UNSPACED}]+")


def headline(contract: Contract) -> str:
    """The skill's name, description, keywords, tags and example requests, as one text."""
    examples = [example for example in contract.examples if isinstance(example, str)]
    name = _NAME_BREAK.sub(" ", contract.name)
    return " ".join(
        [f"{name}.", contract.description, *contract.keywords, *contract.tags, *examples]
    )


def whole_text(contract: Contract) -> str:
    return " ".join([headline(contract), *_parameter_words(contract)])[:_LONGEST_TEXT]


def terms(text: str) -> list[str]:
    """Stems of words, and pairs of characters where a script has no spaces."""
    text = _NAME_BREAK.sub(" ", unicodedata.normalize("NFKC", text)).lower()
    words = [word for word in _WORD.findall(text) if word not in _STOP_WORDS]
    pairs = [run[at : at + 2] for run in _RUN.findall(text) for at in range(len(run) - 1 or 1)]
    # A stemmer may not be shared between threads, and is cheap to make.
    return [*Stemmer.Stemmer("english", 0).stemWords(words), *pairs]


def _parameter_words(contract: Contract) -> Iterator[str]:
    for node in objects_in(contract.input_schema):
        if isinstance(fields := node.get("properties"), dict):
            for name, field in fields.items():
                yield _NAME_BREAK.sub(" ", name)
                if isinstance(field, dict) and isinstance(field.get("description"), str):
                    yield field["description"]
        if isinstance(options := node.get("enum"), list):
            yield from map(str, options)
