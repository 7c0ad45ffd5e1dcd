"""Builds the search index, the model's client and the explainer."""

import asyncio
import os
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from prometheus_client import CollectorRegistry

from skillway.contracts.contract import Contract
from skillway.discovery.catalogue import Catalogue
from skillway.gateway.agent.explain.dry_run import dry_pinning
from skillway.gateway.agent.explain.explainer import Explainer
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.memory import Memory
from skillway.gateway.agent.meter import MeteredModel
from skillway.gateway.agent.model.model import Model
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.capacity.memo import Memo
from skillway.gateway.store.store import Store
from skillway.gateway.upstream.balancer import Balancer
from skillway.tasks import Tasks
from skillway.transport.tracing import Tracing


async def open_index(
    catalogue: Catalogue, balancer: Balancer, embeddings: str | None, stack: AsyncExitStack
) -> LiveIndex:
    embedder = None
    if embeddings:
        from skillway.gateway.agent.search.embeddings import Embedder

        embedder = await asyncio.to_thread(Embedder, embeddings)
    stable: Memo[list[Contract]] = Memo(balancer)
    contracts = partial(stable.get, None, lambda: [v.stable for v in catalogue.snapshot.values()])
    index = LiveIndex(contracts, embedder)
    stack.push_async_callback(index.close)
    if embedder:
        (await stack.enter_async_context(Tasks())).spawn(index.follow())
    return index


def open_model(
    options: ModelOptions,
    settings: ChatSettings,
    tracing: Tracing,
    registry: CollectorRegistry,
    stack: AsyncExitStack,
) -> MeteredModel:
    server = ModelServer(options, os.getenv("SKILLWAY_MODEL_API_KEY"), settings)
    stack.push_async_callback(server.close)
    return MeteredModel(Model(server, options, settings.tool_mode), tracing, registry)


async def open_explainer(
    finder: Finder,
    model: MeteredModel | None,
    settings: ChatSettings,
    catalogue: Catalogue,
    store: Store,
    stack: AsyncExitStack,
) -> Explainer:
    """It gets chat's finder, without the parts that store pins and export spans."""
    tasks = await stack.enter_async_context(Tasks())
    pinning = dry_pinning(store.database, store.sent_back, tasks)
    return Explainer(
        replace(finder, tracing=Tracing(), pinning=pinning),
        Memory(store.chat_notes),
        catalogue,
        settings,
        lambda: model.last_context_tokens if model else None,
    )
