"""Callers that each start an order under an idempotency key, and follow it to its end."""

import contextlib
import http.client
import json
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from typing import Any, Self

from tools.chaos.orders.checker import Order
from tools.harness.gateway import Gateway

_START = "/v1/skills/order/jobs"
_AT_A_TIME = 100
_TIMEOUT_SECONDS, _PAUSE_SECONDS = 120, 0.2
_LOST = (OSError, http.client.HTTPException)


class Callers:
    """`gateways` and `killed_steps` change as processes are killed and replaced."""

    def __init__(self, gateways: Sequence[Gateway], killed_steps: Sequence[int]) -> None:
        self._gateways = gateways
        self._killed_steps = killed_steps
        self._pool = ThreadPoolExecutor(_AT_A_TIME)
        self._stop = threading.Event()
        self._orders: list[Future[Order]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def place(self, numbers: Iterable[int]) -> None:
        self._orders += [self._pool.submit(self._order, number) for number in numbers]

    def all_ended(self) -> bool:
        return all(order.done() for order in self._orders)

    def results(self) -> list[Order]:
        return [order.result() for order in self._orders]

    def _order(self, number: int) -> Order:
        killed_before = len(self._killed_steps)
        order = self._start(Order(number, number % 3 == 0, frozenset(), None))
        if order.jobs:
            order = self._follow(order)
        return replace(order, killed=frozenset(self._killed_steps[killed_before:]))

    def _start(self, order: Order) -> Order:
        """Starts the order's job, and repeats the request until a gateway has accepted it.

        For one order in ten the first reply is ignored, and for another the caller hangs up.
        """
        body = json.dumps({"arguments": {"number": order.number, "fails": order.meant_to_fail}})
        headers = {"Idempotency-Key": f"order-{order.number}", "Content-Type": "application/json"}
        for turn, gateway in enumerate(self._in_turn(order.number)):
            order = replace(order, repeated_start=turn > 0)
            with contextlib.suppress(*_LOST):
                if turn == 0 and order.number % 10 == 5:
                    with contextlib.closing(http.client.HTTPConnection(gateway.http)) as connection:
                        connection.request("POST", _START, body, headers)
                    continue
                reply = gateway.request("POST", _START, body, headers)
                order = replace(order, last_reply=reply.text)
                if reply.status == 202:
                    order = replace(order, jobs=order.jobs | {reply.json["id"]})
                    if turn or order.number % 10:
                        break
        return order

    def _follow(self, order: Order) -> Order:
        for gateway in self._in_turn(order.number):
            with contextlib.suppress(*_LOST):
                reply = gateway.get(f"/v1/jobs/{min(order.jobs)}?wait=20")
                order = replace(order, last_reply=reply.text)
                if reply.status == 200 and reply.json["state"] == "done":
                    return _ended(order, reply.json["result"]["error"])
        return order

    def _in_turn(self, first: int) -> Iterator[Gateway]:
        give_up = time.monotonic() + _TIMEOUT_SECONDS
        for turn in count(first):
            yield self._gateways[turn % len(self._gateways)]
            if self._stop.wait(_PAUSE_SECONDS) or time.monotonic() > give_up:
                return


def _ended(order: Order, error: dict[str, Any] | None) -> Order:
    if error is None:
        return replace(order, outcome="success")
    details = error.get("details") or {}
    said = {step["skill"]: step["outcome"] for step in details.get("steps", ())}
    said |= {undo["skill"]: "success" for undo in details.get("undone", ())}
    said |= {undo["skill"]: undo["error"]["code"] for undo in details.get("not_undone", ())}
    return replace(
        order,
        outcome=error["code"],
        confirmed=frozenset(skill for skill in said if said[skill] == "success"),
        doubted=frozenset(skill for skill in said if said[skill] == "outcome_unknown"),
    )
