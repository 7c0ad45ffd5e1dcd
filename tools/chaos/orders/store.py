"""Reads the gateways' store, to aim kills and to time takeovers."""

import time
from typing import Any

import psycopg


class StoreView:
    """Queries on the gateways' PostgreSQL store. Threads may share one instance."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection

    def gateways(self) -> set[str]:
        return {gateway for (gateway,) in self._rows("SELECT gateway FROM heartbeats")}

    def gateway_of(self, job: str) -> str | None:
        return self._rows("SELECT gateway FROM jobs WHERE id = %s", job)[0][0]

    def jobs(self) -> list[tuple[str, str]]:
        return self._rows("SELECT id, state FROM jobs")

    def takeover_seconds(self, gateway: str, died_at: float, timeout: float) -> float:
        """Waits until the last of a dead gateway's jobs has ended or belongs to another."""
        left = "SELECT id FROM jobs WHERE gateway = %s"
        jobs = [job for (job,) in self._rows(left, gateway)]
        left += " OR (id = ANY(%s) AND gateway IS NULL AND ended_at IS NULL)"
        while self._rows(left, gateway, jobs) and time.monotonic() - died_at < timeout:
            time.sleep(0.1)
        return time.monotonic() - died_at

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._connection.execute(query, values).fetchall()
