"""Requests to the model server, through the `openai` library, which is slow to import."""

import asyncio
import importlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from skillway.contracts.secrets import MASK
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model import chat_api, responses_api
from skillway.gateway.agent.model.adjustments import Adjustments
from skillway.gateway.agent.model.ollama import OllamaContext
from skillway.gateway.agent.model.options import ModelApi, ModelOptions
from skillway.gateway.agent.model.reply import Reply, ReplyAssembler, ReportedError
from skillway.gateway.agent.model.response import ResponseAssembler
from skillway.gateway.agent.settings import ChatSettings

if TYPE_CHECKING:
    from openai import APIStatusError, AsyncOpenAI

# Takes the name of a message's field, usually "content", and the next piece of its text.
TextSink = Callable[[str, str], None]

_FRAMING_CHUNKS = 3
_MOST_ADJUSTMENTS = 4
# A server's own error code is passed on only if it looks like one, since the audit log keeps it.
_CODE = re.compile(r"[A-Za-z0-9_.-]{1,64}")

log = logging.getLogger(__name__)


class _Refused(ChatError):
    """An error status from the server. Nothing was streamed, so the request may be sent again."""


class ModelServer:
    """Takes requests in the form of chat completions, and speaks either API."""

    def __init__(self, options: ModelOptions, api_key: str | None, settings: ChatSettings) -> None:
        self._options = options
        self._api_key = api_key
        self._settings = settings
        self._client: AsyncOpenAI | None = None
        self._ollama = OllamaContext(options.url)
        self._learned: LRUCache[str, Adjustments] = LRUCache(64)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def models(self) -> list[dict[str, Any]]:
        client = await self._connected()
        with self._translated():
            listing: Any = await client.get("/models", cast_to=object)
            return [dict(model, id=model["id"]) for model in listing["data"] or ()]

    async def context_tokens(self, model: str) -> int | None:
        """The size of the model's context, where its server would cut a longer prompt silently."""
        return await self._ollama.tokens(await self._connected(), model)

    async def complete(self, body: Mapping[str, Any], on_text: TextSink | None) -> Reply:
        """Sends the request, and adjusts it if it is refused. With `on_text`, it is streamed."""
        api, refusals = self._options.api, 0
        adjustments = self._learned.get(body["model"], Adjustments())
        while True:
            adjusted = adjustments.applied(body, api)
            try:
                reply = await self._send(adjusted, on_text)
            except _Refused as error:
                following = adjustments.after(error, adjusted, api)
                if following is None or (refusals := refusals + 1) > _MOST_ADJUSTMENTS:
                    raise
                adjustments = following
            else:
                self._learned[body["model"]] = adjustments.lasting
                return reply

    async def _send(self, body: Mapping[str, Any], on_text: TextSink | None) -> Reply:
        client, path = await self._connected(), self._options.api.path
        assembly: ReplyAssembler | ResponseAssembler
        if self._options.api is ModelApi.CHAT:
            body, assembly = chat_api.request(body, bool(on_text)), ReplyAssembler()
        else:
            body, assembly = responses_api.request(body, bool(on_text)), ResponseAssembler()
        with self._translated():
            if on_text:
                await _stream(client, path, body, assembly, on_text, self._settings.token_budget)
            else:
                whole: Any = await client.post(path, body=body, cast_to=object)
                assembly.add(whole)
            reply = assembly.reply()
        if reply.finish_reason is None:
            message = "The model server's reply ended early. If it always does, check --model-url."
            raise ChatError(502, "model_unavailable", message, retryable=True)
        return reply

    async def _connected(self) -> "AsyncOpenAI":
        if self._client is None:
            client = await asyncio.to_thread(self._new_client)
            self._client = self._client or client
        return self._client

    def _new_client(self) -> "AsyncOpenAI":
        openai = importlib.import_module("openai")
        timeout = self._settings.model_timeout
        key_for_azure = self._options.is_azure and self._api_key
        client: AsyncOpenAI = openai.AsyncOpenAI(
            base_url=self._options.url,
            default_query=self._options.query,
            default_headers={"api-key": key_for_azure} if key_for_azure else None,
            # Without a key, the library would send OPENAI_API_KEY to whichever server this is.
            api_key=self._api_key or "none",
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=self._settings.model_retries,
        )
        return client

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Turns any failure of the block into a `ChatError`."""
        import openai

        try:
            yield
        except ChatError:
            raise
        except ReportedError as error:
            raise self._reported(error.args[0]) from None
        except openai.APIStatusError as error:
            raise self._from_status(error) from None
        except Exception as error:
            if isinstance(error, openai.APIError) and error.body:
                raise self._reported(error.body) from None
            log.warning("The model server failed: %r", error.__cause__ or error)
            raise _from_transport(error, self._settings.model_timeout) from None

    def _from_status(self, error: "APIStatusError") -> ChatError:
        status = error.status_code
        message = f"The model server answered {status}: {self._said(error.body)}"
        summary = f"The model server answered {status}."
        if status in (401, 403):
            # Only log the server's message: it is about the gateway's account, not the caller's.
            log.warning("%s", message)
            advice = "Check SKILLWAY_MODEL_API_KEY; the gateway's log has the reason."
            return ChatError(502, "model_unavailable", f"The model server refused. {advice}")
        if status == 429:
            return ChatError(429, "rate_limited", message, retryable=True, summary=summary)
        if status in (400, 404, 413, 422):
            if self._options.api is ModelApi.CHAT and "/responses" in message:
                message += " (For that API, use --model-api responses.)"
            code = str(error.code or "")
            code = code if _CODE.fullmatch(code) else "model_refused"
            return _Refused(status, code, message, summary=summary)
        return _Refused(502, "model_unavailable", message, retryable=True, summary=summary)

    def _reported(self, error: object) -> ChatError:
        message = f"The model server failed: {self._said(error)}"
        summary = "The model server reported an error in its reply."
        return ChatError(502, "model_unavailable", message, retryable=True, summary=summary)

    def _said(self, error: object) -> str:
        text = str(error.get("message", error) if isinstance(error, dict) else error)
        return (text.replace(self._api_key, MASK) if self._api_key else text)[:1000]


async def _stream(
    client: "AsyncOpenAI",
    path: str,
    body: Mapping[str, Any],
    assembly: ReplyAssembler | ResponseAssembler,
    on_text: TextSink,
    budget: int,
) -> None:
    from openai import AsyncStream

    chunks: AsyncStream[Any] = await client.post(
        path, body=body, cast_to=object, stream=True, stream_cls=AsyncStream[object]
    )
    async with chunks:
        async for chunk in chunks:
            for field, text in assembly.add(chunk).items():
                on_text(field, text)
            # Stop a model that never ends. Apart from a few, each chunk is at least one token.
            if (budget := budget - 1) < -_FRAMING_CHUNKS:
                assembly.cut_off()
                break


def _from_transport(error: Exception, timeout: float) -> ChatError:
    # In mid-stream, the library lets its transport's own errors through.
    if "Timeout" in type(error).__name__:
        message = f"The model server was silent for {timeout:g} s (SKILLWAY_CHAT_MODEL_TIMEOUT)."
        return ChatError(504, "model_timeout", message)
    if isinstance(error, ValueError | TypeError | AttributeError | LookupError):
        message = "The model server's reply is not in OpenAI's form. Check --model-url."
        return ChatError(502, "model_unavailable", message)
    message = "The model server cannot be reached, or broke off. The gateway's log has more."
    return ChatError(502, "model_unavailable", message, retryable=True)
