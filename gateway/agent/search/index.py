"""An immutable index over a set of contracts."""

import logging
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from sys import intern

import bm25s
import numpy as np

from skillway.contracts.contract import Contract
from skillway.gateway.agent.search.embeddings import Embedder, Vector
from skillway.gateway.agent.search.ranking import Ranking
from skillway.gateway.agent.search.terms import headline, terms, whole_text

_LONGEST_QUERY = 2000
# The weight of BM25 against an embedding's 1. It is lower because a few shared rare words give
# BM25 extreme scores.
_WORDS_WEIGHT = 0.5
# Work is counted in characters scanned for a keyword. Ranking a skill costs about as much as one.
_QUICK_WORK = 20_000
_COST_OF_A_SCAN = 40

# bm25s sets its own logger to DEBUG.
logging.getLogger("bm25s").setLevel(logging.WARNING)


@dataclass(frozen=True, slots=True)
class _Entry:
    terms: list[str]
    keywords: list[re.Pattern[str]]
    vector: Vector | None


class Index:
    """Ranks skills for a text by keywords, by BM25 and, given an embedder, by meaning."""

    def __init__(
        self,
        contracts: Sequence[Contract],
        embedder: Embedder | None = None,
        previous: "Index | None" = None,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> None:
        """Reuses the terms and vectors in `previous`. Raises `InterruptedError` if `abandoned`."""
        self._embedder = embedder
        # Ranking is stable, so equal scores keep this order.
        contracts = sorted(contracts, key=lambda contract: contract.name)
        self._names = [contract.name for contract in contracts]
        known = previous._entries if previous and previous._embedder is embedder else {}
        self._entries: dict[str, _Entry] = {}
        for contract in contracts:
            if abandoned():
                raise InterruptedError
            self._entries[contract.digest] = known.get(contract.digest) or self._entry(contract)
        entries = list(self._entries.values())
        self._keywords = [(at, e.keywords) for at, e in enumerate(entries) if e.keywords]
        self._keyword_count = sum(len(entry.keywords) for entry in entries)
        self._vectors = np.array([entry.vector for entry in entries if entry.vector is not None])
        self._words = bm25s.BM25()
        if entries:
            self._words.index([entry.terms for entry in entries], show_progress=False)

    def is_quick(self, query: str) -> bool:
        """Whether the search takes well under a millisecond."""
        length = min(len(query), _LONGEST_QUERY)
        work = (length + _COST_OF_A_SCAN) * (self._keyword_count + 1) + len(self._names)
        return not self._embedder and work <= _QUICK_WORK

    def search(self, query: str, among: Container[str], most: int | None = None) -> list[str]:
        return self.rank(query).best(among, most)

    def rank(self, query: str) -> Ranking:
        """Skills with a keyword in the query come first. Then the score decides, then the name."""
        if len(query) > _LONGEST_QUERY:
            # A long message is mostly pasted text, with the request at its start or its end.
            query = f"{query[: _LONGEST_QUERY // 2]} {query[-_LONGEST_QUERY // 2 :]}"
        if not self._names or not query.strip():
            return Ranking()
        scores = self._words.get_scores(terms(query) or ["?"])
        fits = scores > 0
        if self._embedder:
            meaning = self._vectors @ self._embedder.query(query)
            scores = _standardised(meaning) + _WORDS_WEIGHT * _standardised(scores)
            fits[:] = True
        named = np.zeros_like(fits)
        for at, keywords in self._keywords:
            named[at] = any(keyword.search(query) for keyword in keywords)
        found = np.flatnonzero(fits | named)
        order = found[np.lexsort((-scores[found], ~named[found]))]
        return Ranking(self._names, order, scores[order], int(np.count_nonzero(named)))

    def _entry(self, contract: Contract) -> _Entry:
        text = whole_text(contract)
        # The headline counts twice. bm25s cannot index a text without terms.
        words = [intern(term) for term in terms(f"{headline(contract)} {text}")] or ["-"]
        keywords = [_whole_word(word.strip()) for word in contract.keywords if word.strip()]
        return _Entry(words, keywords, self._embedder.skill(text) if self._embedder else None)


def _whole_word(keyword: str) -> re.Pattern[str]:
    # Require a word boundary only beside Latin letters, since Chinese has no spaces.
    start = "(?<![a-z0-9])" if keyword[0].isascii() else ""
    end = "s?(?![a-z0-9])" if keyword[-1].isascii() else ""
    return re.compile(start + re.escape(keyword) + end, re.IGNORECASE)


def _standardised(scores: Vector) -> Vector:
    return np.asarray((scores - scores.mean()) / (scores.std() or 1), dtype=np.float32)
