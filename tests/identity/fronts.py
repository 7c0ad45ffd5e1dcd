"""Every way to make a call. Each gives the call's error as a document, or None."""

import asyncio
import json
from functools import partial

import mcp_types

from skillway import Client
from tests.support.mcp_clients import PROTOCOLS, connect
from tests.support.probes import tool_call
from tests.support.scripted_model import call, calls


def _error_in(content):
    told = json.loads(content)
    return told.get("error") if isinstance(told, dict) else None


def http_invoke(gateway, model, key, skill, arguments):
    return gateway.invoke(skill, arguments, key=key).json.get("error")


def http_tool_calls(gateway, model, key, skill, arguments):
    body = {"tool_calls": [tool_call(skill, arguments)]}
    (message,) = gateway.request("POST", "/v1/tool_calls", body, key=key).json["messages"]
    return _error_in(message["content"])


def grpc_invoke(gateway, model, key, skill, arguments):
    with Client(gateway.grpc, api_key=key) as client:
        error = client.invoke(skill, arguments).error
    return error and error.to_dict()


def grpc_tool_calls(gateway, model, key, skill, arguments):
    with Client(gateway.grpc, api_key=key) as client:
        (message,) = client.run_tool_calls([tool_call(skill, arguments)])
    return _error_in(message["content"])


def mcp(protocol, gateway, model, key, skill, arguments):
    """Its user says yes to whatever is asked."""

    async def accept(*_):
        return mcp_types.ElicitResult(action="accept", content={})

    async def run():
        async with connect(gateway, protocol, key=key, elicitation_callback=accept) as client:
            return await client.call_tool(skill, arguments)

    result = asyncio.run(run())
    about = result.meta["skillway/result"] | {"message": result.content[0].text}
    return about if result.is_error else None


def chat(gateway, model, key, skill, arguments):
    """Its user then says yes."""
    model.script(calls(call(skill, arguments)), "That is how it went.")
    messages = [{"role": "user", "content": "Please do it."}]
    complete = partial(gateway.request, "POST", "/v1/chat/completions", key=key)
    (choice,) = complete({"model": "scripted", "messages": messages}).json["choices"]
    (content,) = model.results()
    model.script("Anything else?")
    messages += [choice["message"], {"role": "user", "content": "yes"}]
    assert complete({"model": "scripted", "messages": messages}).status == 200
    return _error_in(content)


def workflow_step(gateway, model, key, skill, arguments):
    asked = {"step": skill, "arguments": arguments, "patient": True}
    return gateway.invoke("order", asked, key=key).data.get("error")


FRONTS = {
    **{f.__name__: f for f in (http_invoke, http_tool_calls, grpc_invoke, grpc_tool_calls, chat)},
    **{f"mcp_{protocol}": partial(mcp, protocol) for protocol in PROTOCOLS},
}
FRONTS_AND_STEPS = FRONTS | {"workflow_step": workflow_step}
