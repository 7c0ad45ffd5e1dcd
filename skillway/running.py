"""Runs a long-lived command: its log, its event loop and its signals."""

import asyncio
import json
import logging
import os
import signal
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import uvloop

from skillway.terminal import LogFormat, printable

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname} "
        trace = f"[trace {trace_id}] " if (trace_id := vars(record).get("trace_id")) else ""
        return printable(
            f"{self.formatTime(record, '%H:%M:%S')} {level}{trace}{super().format(record)}"
        )


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
            "trace_id": vars(record).get("trace_id") or _current_trace_id(),
        }
        return json.dumps({name: value for name, value in line.items() if value})


def run_until_stopped(work: Callable[[asyncio.Event], Awaitable[None]], logs: LogFormat) -> None:
    """The first signal sets the event. A second Ctrl-C ends the process at once."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if logs is LogFormat.JSON else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("skillway").setLevel(logging.INFO)
    # gRPC's core would print each failed connection, which the log already tells of once.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    async def run() -> None:
        stop = asyncio.Event()

        def on_signal(number: int) -> None:
            if stop.is_set() and number == signal.SIGINT:
                os._exit(130)
            stop.set()

        for number in _STOPPING:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await work(stop)

    uvloop.run(run())


def _current_trace_id() -> str | None:
    from skillway.transport.tracing import current_traceparent

    traceparent = current_traceparent()
    return traceparent and traceparent.split("-")[1]
