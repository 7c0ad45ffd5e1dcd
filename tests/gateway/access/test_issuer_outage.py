"""The issuer's keys cannot be fetched."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from skillway import Client
from skillway.contracts.errors import Code, Refusal
from skillway.gateway.access.config import OidcConfig
from skillway.gateway.access.oidc import Oidc
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.probes import serve_probes
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually


@pytest.mark.slow
def test_good_tokens_are_told_to_try_again_until_the_issuer_is_back(mesh):
    issuer = Issuer()
    config = {"oidc": {"issuer": issuer.url, "audience": AUDIENCE}}
    config["roles"] = {"staff": {"skills": ["*"]}}
    token = issuer.token(roles=["staff"])
    serve_probes(mesh)
    gateway = mesh.gateway("--config", mesh.write("config.yaml", json.dumps(config)), key=token)

    # It accepts connections, but answers none yet.
    reply = gateway.invoke("look")
    assert (reply.status, reply.code) == (503, "unavailable")
    assert reply.json["error"]["retryable"]
    assert gateway.request("POST", "/mcp", {"jsonrpc": "2.0", "method": "ping"}).status == 503
    with Client(gateway.grpc, api_key=token) as client:
        assert client.invoke("look").error.code == "unavailable"
    assert gateway.invoke("look", key="not.a.token").status == 401

    with issuer, Issuer() as stranger:
        eventually(lambda: gateway.invoke("look").code == "success")
        stranger.rotate()
        assert gateway.invoke("look", key=stranger.token(iss=issuer.url)).status == 401


@pytest.mark.parametrize("document", [None, "<html>", "null", "[]", "{}", '{"keys": [1]}'])
async def test_an_issuer_that_is_down_or_talks_nonsense_is_not_the_tokens_fault(document):
    async def answer(request):
        return web.Response(text=document)

    with Issuer() as issuer:
        token = issuer.token()
    async with RawTestServer(answer) as server:
        url = f"http://127.0.0.1:{server.port if document else reserved_port()}"
        for jwks_url in (None, url):
            with pytest.raises(Refusal) as refused:
                await Oidc(OidcConfig(issuer=url, audience=AUDIENCE, jwks_url=jwks_url)).verify(
                    token
                )
            assert refused.value.failure.code is Code.UNAVAILABLE
