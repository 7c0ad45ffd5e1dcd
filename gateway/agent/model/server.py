"""Requests to the model server, and what its failures mean to a caller."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any

from cachetools import LRUCache

from skillway.contracts.secrets import MASK
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model import chat_api, responses_api
from skillway.gateway.agent.model.adjustments import Adjustments
from skillway.gateway.agent.model.client import TRANSPORT_ERRORS, ModelClient, StatusError, cause_of
from skillway.gateway.agent.model.ollama import OllamaContext
from skillway.gateway.agent.model.options import ModelApi, ModelOptions
from skillway.gateway.agent.model.reply import Reply, ReplyAssembler, ReportedError
from skillway.gateway.agent.model.response import ResponseAssembler
from skillway.gateway.agent.settings import ChatSettings

# Takes the name of a message's field, usually "content", and the next piece of its text.
TextSink = Callable[[str, str], None]

_FRAMING_CHUNKS = 3
_MOST_ADJUSTMENTS = 4

log = logging.getLogger(__name__)


class _Refused(ChatError):
    """The server answered with an error's status, so nothing has been streamed."""


class ModelServer:
    """Takes requests in the form of chat completions, and speaks either API."""

    def __init__(self, options: ModelOptions, api_key: str | None, settings: ChatSettings) -> None:
        self._options = options
        self._api_key = api_key
        self._settings = settings
        self._client = ModelClient(options, api_key, settings)
        self._ollama = OllamaContext(options.url, self._client)
        self._learned: LRUCache[str, Adjustments] = LRUCache(64)

    async def close(self) -> None:
        await self._client.close()

    async def models(self) -> list[dict[str, Any]]:
        with self._translated():
            listing = await self._client.ask(f"{self._options.url}/models")
            return [dict(model, id=model["id"]) for model in listing["data"] or ()]

    async def context_tokens(self, model: str) -> int | None:
        """The size of the model's context, where its server would cut a longer prompt silently."""
        return await self._ollama.tokens(model)

    async def complete(self, body: Mapping[str, Any], on_text: TextSink | None) -> Reply:
        """With `on_text`, the reply is streamed."""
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
        url = self._options.url + self._options.api.path
        assembly: ReplyAssembler | ResponseAssembler
        if self._options.api is ModelApi.CHAT:
            body, assembly = chat_api.request(body, bool(on_text)), ReplyAssembler()
        else:
            body, assembly = responses_api.request(body, bool(on_text)), ResponseAssembler()
        with self._translated():
            if on_text:
                await self._stream(url, body, assembly, on_text)
            else:
                assembly.add(await self._client.ask(url, body))
            reply = assembly.reply()
        if reply.finish_reason is None:
            message = "The model server's reply ended early. If it always does, check --model-url."
            raise ChatError(502, "model_unavailable", message, retryable=True)
        return reply

    async def _stream(
        self,
        url: str,
        body: Mapping[str, Any],
        assembly: ReplyAssembler | ResponseAssembler,
        on_text: TextSink,
    ) -> None:
        budget = self._settings.token_budget
        async with aclosing(self._client.events(url, body)) as chunks:
            async for chunk in chunks:
                for field, text in assembly.add(chunk).items():
                    on_text(field, text)
                # A model can loop for ever. A chunk is at least a token, bar the first and last.
                if (budget := budget - 1) < -_FRAMING_CHUNKS:
                    assembly.cut_off()
                    break

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except ChatError:
            raise
        except ReportedError as error:
            raise self._reported(error.args[0]) from None
        except StatusError as error:
            raise self._from_status(error) from None
        except Exception as error:
            log.warning("The model server failed: %s", cause_of(error))
            raise _from_transport(error, self._settings.model_timeout) from None

    def _from_status(self, error: StatusError) -> ChatError:
        status = error.status
        message = f"The model server answered {status}: {self._said(error.reason)}"
        if status in (401, 403):
            # The account is the gateway's, and the server's words about it are not for callers.
            log.warning("%s", message)
            advice = "Check SKILLWAY_MODEL_API_KEY; the gateway's log has the reason."
            return ChatError(502, "model_unavailable", f"The model server refused. {advice}")
        if status == 429:
            return ChatError(429, "rate_limited", message, retryable=True)
        if status in (400, 404, 413, 422):
            if self._options.api is ModelApi.CHAT and "/responses" in message:
                message += " (For that API, use --model-api responses.)"
            code = error.reason.get("code") if isinstance(error.reason, dict) else None
            return _Refused(status, str(code or "model_refused"), message)
        return _Refused(502, "model_unavailable", message, retryable=True)

    def _reported(self, error: object) -> ChatError:
        message = f"The model server failed: {self._said(error)}"
        return ChatError(502, "model_unavailable", message, retryable=True)

    def _said(self, error: object) -> str:
        text = str(error.get("message", error) if isinstance(error, dict) else error)
        return (text.replace(self._api_key, MASK) if self._api_key else text)[:1000]


def _from_transport(error: Exception, timeout: float) -> ChatError:
    if isinstance(error, TimeoutError):
        message = f"The model server was silent for {timeout:g} s (SKILLWAY_CHAT_MODEL_TIMEOUT)."
        return ChatError(504, "model_timeout", message)
    # A certificate's error is a `ValueError` too.
    malformed = isinstance(error, ValueError | TypeError | AttributeError | LookupError)
    if malformed and not isinstance(error, TRANSPORT_ERRORS):
        message = "The model server's reply is not in OpenAI's form. Check --model-url."
        return ChatError(502, "model_unavailable", message)
    message = "The model server cannot be reached, or broke off. The gateway's log has more."
    return ChatError(502, "model_unavailable", message, retryable=True)
