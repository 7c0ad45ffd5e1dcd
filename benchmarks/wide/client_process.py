"""Calls through a Python client, in a process of its own so that its CPU can be read.

The first line of input has the settings. Each further line orders one burst, and is answered by a
line with the number of requests.
"""

import asyncio
import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.wide.closed_loop import WrongReply, in_tasks, in_threads
from skillway import AsyncClient, Client


def main(settings: dict[str, Any]) -> None:
    def options() -> dict[str, Any]:
        key = {"idempotency_key": uuid.uuid4().hex} if settings["keyed"] else {}
        return settings["options"] | key

    def check(answer: Any) -> None:
        # A caller reads a result's data, so decoding it is part of the client's cost.
        size = len(answer) if isinstance(answer, list) else len(answer.unwrap())
        if size != settings["size"]:
            raise WrongReply(f"Expected {settings['size']} items, and got {size}")

    async def connect() -> AsyncClient:
        return AsyncClient(settings["address"], api_key=settings["key"])

    async def send_async() -> None:
        check(await method(**options()))

    def send() -> None:
        check(method(**options()))

    # The standard loop, which is what an application has unless it chooses another.
    with asyncio.Runner() as runner, ThreadPoolExecutor(settings["in_flight"]) as pool:
        if settings["asynchronous"]:
            client = runner.run(connect())
        else:
            client = Client(settings["address"], api_key=settings["key"])
        method = getattr(client, settings["method"])
        for line in sys.stdin:
            in_flight, seconds = json.loads(line)
            if settings["asynchronous"]:
                print(runner.run(in_tasks(send_async, in_flight, seconds)), flush=True)
            else:
                print(in_threads(send, in_flight, seconds, pool), flush=True)


if __name__ == "__main__":
    main(json.loads(input()))
