"""Runs a long-lived command: its log, its limit of open files, its event loop and its signals."""

import asyncio
import contextlib
import json
import logging
import os
import resource
import signal
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import uvloop

from skillway.terminal import LogFormat, printable

# Tried in turn. macOS may refuse more than its OPEN_MAX, whatever the hard limit says.
_OPEN_FILES = (65_536, 10_240)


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
    """Runs `work(stop)`. The first signal sets `stop`, and a second Ctrl-C exits at once."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if logs is LogFormat.JSON else _Text())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("skillway").setLevel(logging.INFO)
    # gRPC's core would print every failed connection, which our own log already reports once.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    _raise_open_files_limit()

    async def run() -> None:
        stop = asyncio.Event()

        def on_signal(number: int) -> None:
            if stop.is_set() and number == signal.SIGINT:
                os._exit(130)
            stop.set()

        for number in stopping_signals():
            asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
        await work(stop)

    uvloop.run(run())


def stopping_signals() -> list[signal.Signals]:
    """The signals that stop a process. SIGHUP is left out if it is ignored, as under `nohup`."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


def _raise_open_files_limit() -> None:
    """Each connection is a file, and the usual soft limit is 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for cap in _OPEN_FILES:
        wanted = cap if hard == resource.RLIM_INFINITY else min(cap, hard)
        if soft == resource.RLIM_INFINITY or soft >= wanted:
            return
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return


def _current_trace_id() -> str | None:
    from skillway.transport.tracing import current_traceparent

    traceparent = current_traceparent()
    return traceparent and traceparent.split("-")[1]
