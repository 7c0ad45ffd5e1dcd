"""Spans and metrics of requests to the model."""

from opentelemetry.trace import SpanKind
from prometheus_client import CollectorRegistry, Counter

from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model.model import Model, Prompt
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.model.server import TextSink
from skillway.transport.tracing import Tracing


class MeteredModel:
    """A `Model` whose requests are traced and counted."""

    def __init__(self, model: Model, tracing: Tracing, registry: CollectorRegistry) -> None:
        self.listing = model.listing
        self.name_for = model.name_for
        # The context size that the latest chat found. `explain` must not ask the server for it.
        self.last_context_tokens: int | None = None
        self._model = model
        self._tracing = tracing
        self._tokens = Counter(
            "skillway_model_tokens",
            "As the model server counts them.",
            ("kind",),
            registry=registry,
        )
        self._requests = Counter(
            "skillway_model_requests", "Steps of chat.", ("outcome",), registry=registry
        )

    async def context_tokens(self, model: str) -> int | None:
        self.last_context_tokens = tokens = await self._model.context_tokens(model)
        return tokens

    async def ask(self, prompt: Prompt, on_text: TextSink | None, traceparent: str | None) -> Reply:
        with self._tracing.span(f"chat {prompt.model[:80]}", traceparent, SpanKind.CLIENT) as span:
            span.set({"gen_ai.operation.name": "chat", "gen_ai.request.model": prompt.model[:80]})
            try:
                reply = await self._model.ask(prompt, on_text)
            except ChatError as error:
                span.fail(error.code)
                self._requests.labels("error").inc()
                raise
            self._requests.labels("success").inc()
            read, written = reply.tokens("prompt"), reply.tokens("completion")
            span.set(
                {
                    "gen_ai.usage.input_tokens": read or None,
                    "gen_ai.usage.output_tokens": written or None,
                }
            )
            self._tokens.labels("prompt").inc(read)
            self._tokens.labels("completion").inc(written)
            return reply
