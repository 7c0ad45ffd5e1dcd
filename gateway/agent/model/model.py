"""Asks a model for its next step, with native tool calls or in ReAct text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache

from skillway.contracts import json_text
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model import react
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.reply import Message, Reply
from skillway.gateway.agent.model.server import ModelServer, TextSink
from skillway.gateway.agent.settings import ToolMode

_TOOL_PARAMETERS = ("tool_choice", "parallel_tool_calls")
# How Ollama, vLLM and llama-server say that a model has no tool calls.
_NO_TOOLS = re.compile(r"not support tools|enable-auto-tool-choice|tools param requires", re.I)


@dataclass(frozen=True, slots=True)
class Prompt:
    """One request to the model. `messages` begins with a system message."""

    model: str
    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]]
    parameters: Mapping[str, Any] = field(default_factory=dict)


class Model:
    """Asks a model, and falls back to ReAct text if its server says that it has no tools."""

    def __init__(self, server: ModelServer, options: ModelOptions, mode: ToolMode) -> None:
        self._server = server
        self._options = options
        self._name = options.name
        self._mode = mode
        self._without_tools: LRUCache[str, bool] = LRUCache(64)

    async def listing(self) -> list[dict[str, Any]]:
        if self._name:
            return [{"id": self._name, "object": "model", "created": 0, "owned_by": "skillway"}]
        return await self._server.models()

    async def name_for(self, asked: str) -> str:
        """The operator's choice, else the client's, else the server's first model."""
        if name := self._name or asked:
            return name
        if models := await self._server.models():
            return str(models[0]["id"])
        raise ChatError(404, "model_not_found", "The model server has no model. Name one.")

    async def context_tokens(self, model: str) -> int | None:
        return await self._server.context_tokens(model)

    async def ask(self, prompt: Prompt, on_text: TextSink | None = None) -> Reply:
        prompt = replace(prompt, parameters=self._options.parameters(prompt.parameters))
        if self._mode is not ToolMode.REACT and prompt.model not in self._without_tools:
            body = _body(prompt)
            try:
                return await self._server.complete(body, on_text)
            except ChatError as error:
                if self._mode is ToolMode.NATIVE or not _NO_TOOLS.search(str(error)):
                    raise
                # Do not remember the switch if the error may only be quoting the request.
                # Otherwise one caller could switch every other caller to ReAct.
                if not _NO_TOOLS.search(json_text.dumps(body)):
                    self._without_tools[prompt.model] = True
        return await self._ask_in_text(prompt, on_text)

    async def _ask_in_text(self, prompt: Prompt, on_text: TextSink | None) -> Reply:
        body = _body(
            replace(prompt, messages=react.as_text(prompt.messages, prompt.tools), tools=())
        )
        body["stop"] = body.get("stop") or react.STOP
        if not on_text:
            return react.parsed(await self._server.complete(body, None))
        answer = react.AnswerFilter()

        def pass_answer(name: str, piece: str) -> None:
            if piece := answer.add(piece) if name == "content" else piece:
                on_text(name, piece)

        reply = react.parsed(await self._server.complete(body, pass_answer))
        if reply.text and not answer.passed:
            on_text("content", reply.text)
        return reply


def _body(prompt: Prompt) -> dict[str, Any]:
    body = {**prompt.parameters, "model": prompt.model, "messages": list(prompt.messages)}
    if prompt.tools:
        return body | {"tools": list(prompt.tools)}
    return {name: value for name, value in body.items() if name not in _TOOL_PARAMETERS}
