"""Steady reads and writes through every gateway."""

import http.client
import threading
from collections.abc import Sequence
from itertools import count
from typing import Self

from tools.chaos.checker import Observation
from tools.harness.gateway import Gateway
from tools.harness.processes import eventually

_PAUSE_SECONDS = 0.02


class Load:
    def __init__(self, gateways: Sequence[Gateway], callers_each: int = 3) -> None:
        self.told: list[Observation] = []
        self.fault = "calm"
        self._numbers = count()
        self._stop = threading.Event()
        self._threads = [
            threading.Thread(target=self._call_for_ever, args=(gateway, skill))
            for gateway in gateways
            for skill in ("look", "record")
            for _ in range(callers_each)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def let_pass(self, calls: int) -> None:
        """Waits for calls rather than time, so a slow machine tests as much as a fast one."""
        goal = len(self.told) + calls
        eventually(lambda: len(self.told) >= goal, 120, f"{calls} more calls")

    def _call_for_ever(self, gateway: Gateway, skill: str) -> None:
        while not self._stop.wait(_PAUSE_SECONDS):
            call = f"{skill}-{next(self._numbers)}"
            try:
                reply = gateway.invoke(skill, {"call": call})
                outcome, instance = reply.code, reply.json["instance"]
                if outcome == "success" and reply.data != call:
                    outcome = "another call's answer"
            except (OSError, http.client.HTTPException) as error:
                outcome, instance = type(error).__name__, None
            self.told.append(Observation(call, skill == "record", outcome, instance, self.fault))
