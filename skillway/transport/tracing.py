"""OpenTelemetry traces. With no collector set, ids are still passed on but no span is built."""

import os
import random
import re
from collections.abc import Mapping
from contextvars import Token
from typing import Any, Self

from opentelemetry import context, propagate, trace
from opentelemetry.trace import SpanKind, StatusCode

Attributes = Mapping[str, Any]

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-([0-9a-f]{2})")


class Span:
    """A span that only carries ids. Use it in a `with` block."""

    __slots__ = ("trace_id", "traceparent")

    def __init__(self, trace_id: str, traceparent: str) -> None:
        self.trace_id = trace_id
        # Hand this to `Tracing.span`, or to another process, to start a child.
        self.traceparent = traceparent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def set(self, attributes: Attributes) -> None:
        """Sets attributes on the span, skipping those that are None."""

    def fail(self, error_type: str) -> None:
        """Marks the span as failed. The error's text is left out, as it may quote a caller."""


class _RecordedSpan(Span):
    __slots__ = ("_attached", "_span")
    _attached: Token[context.Context]

    def __init__(self, span: trace.Span) -> None:
        ids = span.get_span_context()
        trace_id = f"{ids.trace_id:032x}"
        super().__init__(trace_id, f"00-{trace_id}-{ids.span_id:016x}-{ids.trace_flags:02x}")
        self._span = span

    def __enter__(self) -> Self:
        # Make the span current, so that a skill's own instrumentation nests under it.
        self._attached = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(self, *_: object) -> None:
        context.detach(self._attached)
        self._span.end()

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes({k: v for k, v in attributes.items() if v is not None})

    def fail(self, error_type: str) -> None:
        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR)


class Tracing:
    """Starts spans, which are recorded only if there is a tracer."""

    def __init__(self, tracer: trace.Tracer | None = None) -> None:
        self._tracer = tracer

    @classmethod
    def from_environment(cls, service: str) -> Self:
        """Exports if `OTEL_*` names a collector, or if the program set up a provider itself."""
        if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return cls(trace.get_tracer("skillway"))
        if not _otlp_setting("ENDPOINT") or os.getenv("OTEL_TRACES_EXPORTER") == "none":
            return cls()
        trace.set_tracer_provider(_exporting_provider(service))
        return cls(trace.get_tracer("skillway"))

    def span(self, name: str, traceparent: str | None, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        if self._tracer:
            carrier = {"traceparent": traceparent} if traceparent else {}
            parent = propagate.extract(carrier, context.Context())
            started = self._tracer.start_span(name, parent, kind)
            if started.get_span_context().is_valid:
                return _RecordedSpan(started)
        if traceparent and (found := _TRACEPARENT.fullmatch(traceparent)):
            return Span(found[1], traceparent)
        trace_id = f"{random.getrandbits(128):032x}"
        return Span(trace_id, f"00-{trace_id}-{trace_id[16:]}-01")

    def child(self, name: str, parent: Span, kind: SpanKind) -> Span:
        return self.span(name, parent.traceparent, kind) if self._tracer else parent


def current_traceparent() -> str | None:
    """The `traceparent` of the calling program's current span, if any."""
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return carrier.get("traceparent")


def _otlp_setting(name: str) -> str | None:
    return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}")


def _exporting_provider(service: str) -> trace.TracerProvider:
    from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as by_grpc
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as by_http
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME") or service})
    provider = TracerProvider(resource=resource)
    over_http = (_otlp_setting("PROTOCOL") or "grpc").startswith("http")
    exporter = by_http.OTLPSpanExporter() if over_http else by_grpc.OTLPSpanExporter()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
