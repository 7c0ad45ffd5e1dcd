import asyncio
import contextlib
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.settings import ChatSettings
from tools.harness.ports import reserved_port

BODY = {"model": "m", "messages": []}
WHOLE = {"choices": [{"message": {"content": "Hi."}}]}
CHUNK = b'data: {"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}\n\n'


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.asynccontextmanager
async def serving(handler):
    """Gives the server's host and port, and the requests that it has had."""
    requests = []

    async def handle(request):
        requests.append(request)
        await request.read()
        return await handler(request)

    async with RawTestServer(handle) as server:
        yield f"127.0.0.1:{server.port}", requests


async def ask(url, on_text=None, times=1, **settings):
    server = ModelServer(ModelOptions.parse(url), "sk-private", ChatSettings(**settings))
    try:
        return [(await server.complete(BODY, on_text)).text for _ in range(times)]
    finally:
        await server.close()


async def hello(request):
    response = web.json_response(WHOLE)
    response.set_cookie("caller", "first")
    return response


def streaming(body, *, stalls=False):
    async def handle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(body)
        if stalls:
            await asyncio.Event().wait()
        return response

    return handle


async def test_proxy_of_the_environment_is_used_unless_the_host_is_exempt(monkeypatch):
    async with serving(hello) as (proxy, proxied), serving(hello) as (host, direct):
        monkeypatch.setenv("HTTP_PROXY", proxy)
        await ask(f"http://{host}/v1")
        assert (len(proxied), len(direct)) == (1, 0)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await ask(f"http://{host}/v1")
        assert (len(proxied), len(direct)) == (1, 1)


async def test_login_in_the_address_and_the_openai_account_are_sent_but_no_cookie(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    async with serving(hello) as (host, requests):
        await ask(f"http://li:p%40ss@{host.replace('127.0.0.1', 'localhost')}/v1", times=2)
    headers = requests[1].headers
    assert (headers["Authorization"], headers["OpenAI-Organization"]) == (
        "Basic bGk6cEBzcw==",
        "org-1",
    )
    assert "Cookie" not in headers


async def test_key_does_not_follow_a_redirect_to_another_server():
    async def moved(request):
        raise web.HTTPTemporaryRedirect(f"http://{other}/v1/chat/completions")

    async with serving(hello) as (other, requests), serving(moved) as (host, _):
        assert await ask(f"http://{host}/v1") == ["Hi."]
    assert "Authorization" not in requests[0].headers


async def test_broken_connection_is_retried():
    async def flaky(request):
        if len(requests) == 1:
            request.transport.abort()
        return await hello(request)

    async with serving(flaky) as (host, requests):
        assert await ask(f"http://{host}/v1") == ["Hi."]


async def test_streams_share_a_connection():
    async def handle(request):
        transports.add(request.transport)
        return web.Response(body=CHUNK + b"data: [DONE]\n\n")

    transports = set()
    async with serving(handle) as (host, _):
        assert await ask(f"http://{host}/v1", lambda *_: None, times=3) == ["Hi."] * 3
    assert len(transports) == 1


async def test_stream_ends_at_its_mark_although_the_server_keeps_it_open():
    async with serving(streaming(CHUNK + b"data: [DONE]\n\n", stalls=True)) as (host, _):
        assert await ask(f"http://{host}/v1", lambda *_: None) == ["Hi."]


async def test_stream_that_falls_silent_times_out():
    async with serving(streaming(CHUNK, stalls=True)) as (host, _):
        with pytest.raises(ChatError, match="was silent"):
            await ask(f"http://{host}/v1", lambda *_: None, model_timeout=0.2, model_retries=0)


@pytest.mark.parametrize("api", ["chat/completions", "responses"])
@pytest.mark.parametrize(
    ("data", "said"),
    [(b'{"type": "x", "error": {"message": "Full."}}', "Full."), (b"<html>", "not in OpenAI's")],
)
async def test_failure_within_a_stream_is_told_and_not_retried(api, data, said):
    async with serving(streaming(b"data: %s\n\n" % data)) as (host, requests):
        with pytest.raises(ChatError, match=said):
            await ask(f"http://{host}/v1/{api}", lambda *_: None)
    assert len(requests) == 1


async def test_log_of_a_failure_holds_no_key(caplog):
    async def garble(request):
        request.transport.write(b"not HTTP\r\n\r\n")
        return web.Response()

    async with serving(garble) as (garbling, _):
        for host in (garbling, f"127.0.0.1:{reserved_port()}"):
            with pytest.raises(ChatError, match="cannot be reached"):
                await ask(f"http://{host}/v1?key=sk-query", model_retries=0)
    logged = [r.getMessage() for r in caplog.records if r.name.startswith("skillway")]
    assert len(logged) == 2
    assert "sk-" not in "".join(logged)
