import pytest

from tests.support.mcp_clients import rpc

GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "app", "version": "1"},
}


@pytest.mark.parametrize("lazy", [False, True])
def test_sdk_is_loaded_before_the_gateway_is_ready_unless_it_is_lazy(mesh, lazy):
    if not lazy:
        del mesh.environment["SKILLWAY_LAZY_MCP"]
    # Python then logs each module as it is imported.
    gateway = mesh.gateway(env={"PYTHONPROFILEIMPORTTIME": "1"})
    when_ready = gateway.process.log
    assert "serverInfo" in rpc(gateway, "initialize", GREETING).json["result"]
    assert rpc(gateway, "tools/list").json["result"]["tools"] == []
    assert (" mcp.server" in when_ready) is not lazy
    assert (" mcp" in gateway.process.log.removeprefix(when_ready)) is lazy
