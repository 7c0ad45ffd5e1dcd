"""FastMCP as a proxy, set up for speed. It runs in an environment of its own."""

import sys

import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def main(upstream: str, port: str) -> None:
    # Given a URL instead of a connected client, it would open a new session for every call.
    async with Client(upstream) as client:
        await create_proxy(client).run_http_async(
            host="127.0.0.1",
            port=int(port),
            stateless_http=True,
            json_response=True,
            show_banner=False,
            log_level="error",
            uvicorn_config={"access_log": False},
        )


uvloop.run(main(*sys.argv[1:]))
