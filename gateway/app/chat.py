"""Builds the shortlist and the agent loop."""

import asyncio
import os
from dataclasses import dataclass
from functools import partial

from skillway.gateway.agent.chat import Chat
from skillway.gateway.agent.finder import Finder
from skillway.gateway.agent.loop import Agent
from skillway.gateway.agent.memory import Memory
from skillway.gateway.agent.meter import MeteredModel
from skillway.gateway.agent.model.model import Model
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.repeats import RENEW_SECONDS, Repeats
from skillway.gateway.agent.search.live import LiveIndex
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.app.core import Assembly
from skillway.gateway.fronts.core import ToolSearch
from skillway.gateway.fronts.grpc.chat import chat_rpc
from skillway.gateway.fronts.grpc.service import ChatRpc
from skillway.gateway.fronts.http.chat import chat_endpoints
from skillway.gateway.fronts.http.endpoint import Endpoint
from skillway.gateway.store.store import when_possible


@dataclass(frozen=True, slots=True)
class ChatParts:
    search: ToolSearch
    rpc: ChatRpc
    endpoints: list[Endpoint]


async def wire_chat(assembly: Assembly) -> ChatParts:
    core = assembly.core
    finder = Finder(core.router, core.session_context, await _index(assembly), core.tracing)
    repeats = Repeats(core.store.idempotency, core.store.chat_notes)
    chat = Chat(_agent(assembly, finder), repeats, core.tracing)
    await assembly.stack.enter_async_context(chat.answers)
    assembly.tasks.every(RENEW_SECONDS, when_possible(repeats.renew))
    return ChatParts(finder.search, partial(chat_rpc, chat), chat_endpoints(core, chat))


async def _index(assembly: Assembly) -> LiveIndex:
    catalogue, embedder = assembly.core.catalogue, None
    if assembly.settings.embeddings:
        from skillway.gateway.agent.search.embeddings import Embedder

        embedder = await asyncio.to_thread(Embedder, assembly.settings.embeddings)
    index = LiveIndex(lambda: [view.stable for view in catalogue.snapshot.values()], embedder)
    assembly.stack.push_async_callback(index.close)
    if embedder:
        assembly.stack.callback(assembly.tasks.spawn(index.follow()).cancel)
    return index


def _agent(assembly: Assembly, finder: Finder) -> Agent | None:
    core, url = assembly.core, assembly.settings.model_url
    if not url:
        return None
    settings = ChatSettings.from_environment(os.environ)
    server = ModelServer(url, os.getenv("SKILLWAY_MODEL_API_KEY"), settings)
    assembly.stack.push_async_callback(server.close)
    model = Model(server, assembly.settings.model, settings.tool_mode)
    return Agent(
        MeteredModel(model, core.tracing, assembly.metrics.registry),
        finder,
        Memory(core.store.chat_notes),
        core.dispatcher,
        core.approvals,
        core.catalogue,
        core.access,
        settings,
    )
