"""Twelve applications on stock MCP clients, each set up as its library's docs show.

It runs in a virtual environment of its own. Its arguments are the MCP endpoint, and each
application's key. For each line of input, every application asks its agent once for the tool that
the line names, and a line of output has what the tool told each of them.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp
from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient


async def on_agents_sdk(stack, url, headers):
    server = MCPServerStreamableHttp(
        name="skillway",
        params={"url": url, "headers": headers, "timeout": 60},
        cache_tools_list=True,
        max_retry_attempts=3,
        client_session_timeout_seconds=60,
    )
    agent = Agent(
        name="Assistant", model="scripted", mcp_servers=[await stack.enter_async_context(server)]
    )

    async def ask(question):
        return (await Runner.run(agent, question)).final_output

    return ask


async def on_langchain(stack, url, headers):
    client = MultiServerMCPClient(
        {"skillway": {"transport": "http", "url": url, "headers": headers}}
    )
    agent = create_agent("openai:scripted", await client.get_tools())

    async def ask(question):
        return (await agent.ainvoke({"messages": question}))["messages"][-1].content

    return ask


async def main(url, *keys):
    set_tracing_disabled(True)
    set_default_openai_api("chat_completions")
    async with AsyncExitStack() as stack:
        applications = [
            await (on_agents_sdk, on_langchain)[number % 2](
                stack, url, {"Authorization": f"Bearer {key}"}
            )
            for number, key in enumerate(keys)
        ]
        while question := (await asyncio.to_thread(sys.stdin.readline)).strip():
            answers = await asyncio.gather(*(ask(question) for ask in applications))
            print(json.dumps(answers), flush=True)


asyncio.run(main(*sys.argv[1:]))
