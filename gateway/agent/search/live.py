"""Keeps an index in step with a changing catalogue, off the event loop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from skillway.contracts.contract import Contract
from skillway.gateway.agent.search.ranking import Ranking

if TYPE_CHECKING:
    from skillway.gateway.agent.search.embeddings import Embedder
    from skillway.gateway.agent.search.index import Index

# How long a search waits for a new index before it uses the old one.
_TIMEOUT_SECONDS = 3
_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


class LiveIndex:
    """An `Index` that is built at the first search, and rebuilt when the contracts change."""

    def __init__(
        self, contracts: Callable[[], Sequence[Contract]], embedder: "Embedder | None" = None
    ) -> None:
        self._contracts = contracts
        self._embedder = embedder
        self._index: Index | None = None
        self._indexed: frozenset[str] | None = None
        # The list object that is indexed. While it stays the same, no digests need comparing.
        self._current: Sequence[Contract] | None = None
        # An index without embeddings, used for the seconds that embedding many contracts takes.
        self._by_words: Index | None = None
        self._building: asyncio.Task[None] | None = None
        self._closed = threading.Event()
        # Threads of its own, so that searches never queue with the store's work.
        self._threads = ThreadPoolExecutor(2, "search")
        self.builds = 0

    async def search(self, query: str, among: Container[str], most: int | None = None) -> list[str]:
        return (await self.rank(query)).best(among, most)

    async def rank(self, query: str) -> Ranking:
        if self._refresh():
            with suppress(TimeoutError):
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await self.caught_up()
        while not (index := self._by_words or self._index):
            if building := self._refresh():
                await asyncio.wait([building], timeout=0.1)
                if building.done():
                    building.result()
        # Handing a quick search to a thread would cost more than the search.
        if index.is_quick(query):
            return index.rank(query)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, index.rank, query)

    async def caught_up(self) -> None:
        # Twice, since a build that was under way may have begun before the latest change.
        for _ in range(2):
            if building := self._refresh():
                await asyncio.shield(building)

    async def follow(self) -> None:
        """Rebuilds in the background, so that searches need not wait for slow embeddings."""
        while True:
            try:
                await self.caught_up()
            except Exception:
                log.exception("Cannot index the catalogue")
            await asyncio.sleep(_LOOK_SECONDS)

    async def close(self) -> None:
        self._closed.set()
        if self._building:
            await asyncio.gather(self._building, return_exceptions=True)
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _refresh(self) -> asyncio.Task[None] | None:
        """The build that is under way, started now if needed. None if the index is current."""
        if self._building and not self._building.done():
            return self._building
        contracts = self._contracts()
        if contracts is self._current:
            return None
        digests = frozenset(contract.digest for contract in contracts)
        if digests == self._indexed:
            self._current = contracts
            return None
        self._building = asyncio.create_task(self._build(contracts, digests))
        return self._building

    async def _build(self, contracts: Sequence[Contract], digests: frozenset[str]) -> None:
        run = asyncio.get_running_loop().run_in_executor
        if self._embedder and len(digests - (self._indexed or frozenset())) > len(digests) // 10:
            self._by_words = await run(self._threads, self._built, contracts, None)
        self._index = await run(self._threads, self._built, contracts, self._embedder)
        self._indexed, self._current, self._by_words = digests, contracts, None
        self.builds += 1

    def _built(self, contracts: Sequence[Contract], embedder: "Embedder | None") -> "Index":
        # numpy and bm25s are loaded only by a gateway that searches.
        from skillway.gateway.agent.search.index import Index

        return Index(contracts, embedder, self._index, self._closed.is_set)
