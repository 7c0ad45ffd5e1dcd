"""A caller that sends small reads steadily, by HTTP and by gRPC, in a process of its own."""

import http.client
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from multiprocessing import get_context
from multiprocessing.connection import Connection

import grpc

from skillway.protos import gateway_pb2, gateway_pb2_grpc

_PAUSE_SECONDS = 0.01


@dataclass
class BystanderStats:
    calls: int = 0
    longest_seconds: float = 0
    slowest_kind: str = ""
    lost: list[str] = field(default_factory=list)


class Bystander:
    """Measures how the load affects others. Without keys, the gateway cannot tell it apart."""

    def __init__(self, http_address: str, grpc_address: str) -> None:
        context = get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(
            target=_run, args=(http_address, grpc_address, far_end), daemon=True
        )
        self._process.start()

    def take_stats(self) -> BystanderStats:
        """What the bystander has seen since the last call of this method."""
        self._pipe.send(True)
        return self._pipe.recv()

    def stop(self) -> None:
        self._process.kill()


def _run(http_address: str, grpc_address: str, pipe: Connection) -> None:
    stub = gateway_pb2_grpc.GatewayServiceStub(grpc.insecure_channel(grpc_address))

    def by_http(skill: str, headers: dict[str, str]) -> None:
        # A new connection each time, as a new caller would make.
        connection = http.client.HTTPConnection(http_address, timeout=30)
        connection.request("POST", f"/v1/skills/{skill}/invoke", b"{}", headers)
        reply = connection.getresponse()
        text = reply.read()
        connection.close()
        if reply.status != 200:
            raise RuntimeError(text.decode())

    kinds: dict[str, Callable[[int], object]] = {
        "by HTTP": lambda _: by_http("wait", {}),
        "by gRPC": lambda _: stub.Invoke(gateway_pb2.InvokeRequest(skill="hello"), timeout=30),
        "in a session": lambda _: by_http("hello", {"X-Session-Id": "chat"}),
        "with a key": lambda n: by_http("wait", {"Idempotency-Key": str(n)}),
    }
    seen = BystanderStats()
    for number, kind in enumerate(cycle(kinds)):
        with _noted(seen, kind):
            kinds[kind](number)
        if pipe.poll(_PAUSE_SECONDS):
            pipe.recv()
            pipe.send(seen)
            seen = BystanderStats()


@contextmanager
def _noted(seen: BystanderStats, kind: str) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    except Exception as error:
        seen.lost.append(str(error)[:300])
    seen.calls += 1
    if (seconds := time.monotonic() - started) > seen.longest_seconds:
        seen.longest_seconds, seen.slowest_kind = seconds, kind
