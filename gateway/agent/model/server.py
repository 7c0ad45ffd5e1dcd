"""Requests to the model server, through the `openai` library, which is slow to import."""

import asyncio
import importlib
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from skillway.contracts.errors import SkillwayError
from skillway.contracts.secrets import MASK
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model.reply import Reply, ReplyAssembler
from skillway.gateway.agent.settings import ChatSettings

if TYPE_CHECKING:
    from openai import APIStatusError, AsyncOpenAI

# Takes the name of a message's field, usually "content", and the next piece of its text.
TextSink = Callable[[str, str], None]

_FRAMING_CHUNKS = 3

log = logging.getLogger(__name__)


class ModelServer:
    def __init__(self, url: str, api_key: str | None, settings: ChatSettings) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise SkillwayError("--model-url must be a URL, such as http://127.0.0.1:11434/v1.")
        self._url = url
        self._api_key = api_key
        self._settings = settings
        self._client: AsyncOpenAI | None = None

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def models(self) -> list[dict[str, Any]]:
        client = await self._connected()
        with self._translated():
            listing: Any = await client.get("/models", cast_to=object)
            return [dict(model, id=model["id"]) for model in listing["data"] or ()]

    async def complete(self, body: Mapping[str, Any], on_text: TextSink | None) -> Reply:
        """With `on_text`, the reply is streamed."""
        client = await self._connected()
        assembly = ReplyAssembler()
        with self._translated():
            if on_text:
                await _stream(client, body, assembly, on_text, self._settings.token_budget)
            else:
                whole: Any = await client.post("/chat/completions", body=body, cast_to=object)
                if whole.get("error"):
                    raise self._reported(whole["error"])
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
        client: AsyncOpenAI = openai.AsyncOpenAI(
            base_url=self._url,
            # Without a key, the library would send OPENAI_API_KEY to whichever server this is.
            api_key=self._api_key or "none",
            timeout=openai.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=self._settings.model_retries,
        )
        return client

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import openai

        try:
            yield
        except ChatError:
            raise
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
        if status in (401, 403):
            # The account is the gateway's, and the server's words about it are not for callers.
            log.warning("%s", message)
            advice = "Check SKILLWAY_MODEL_API_KEY; the gateway's log has the reason."
            return ChatError(502, "model_unavailable", f"The model server refused. {advice}")
        if status == 429:
            return ChatError(429, "rate_limited", message, retryable=True)
        if status in (400, 404, 413, 422):
            return ChatError(status, str(error.code or "model_refused"), message)
        return ChatError(502, "model_unavailable", message, retryable=True)

    def _reported(self, error: object) -> ChatError:
        """Some servers put an error in a reply whose status is 200."""
        message = f"The model server failed: {self._said(error)}"
        return ChatError(502, "model_unavailable", message, retryable=True)

    def _said(self, error: object) -> str:
        text = str(error.get("message", error) if isinstance(error, dict) else error)
        return (text.replace(self._api_key, MASK) if self._api_key else text)[:1000]


async def _stream(
    client: "AsyncOpenAI",
    body: Mapping[str, Any],
    assembly: ReplyAssembler,
    on_text: TextSink,
    budget: int,
) -> None:
    from openai import AsyncStream

    body = {**body, "stream": True, "stream_options": {"include_usage": True}}
    chunks: AsyncStream[Any] = await client.post(
        "/chat/completions", body=body, cast_to=object, stream=True, stream_cls=AsyncStream[object]
    )
    async with chunks:
        async for chunk in chunks:
            for field, text in assembly.add(chunk).items():
                on_text(field, text)
            # A model can loop for ever. A chunk is at least a token, bar the first and the last.
            if (budget := budget - 1) < -_FRAMING_CHUNKS:
                assembly.add({"choices": [{"delta": {}, "finish_reason": "length"}]})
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
