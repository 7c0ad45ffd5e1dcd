"""The official MCP clients sign in, given only the gateway's URL and a client id."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from tests.support.npm import node, node_modules
from tests.support.openid_server import MCP_CLIENT

pytestmark = pytest.mark.slow


@pytest.fixture(params=["a name as audience", "the URL as audience"])
def url(request, gateway):
    if request.param == "the URL as audience":
        return request.getfixturevalue("url_audience")
    return f"http://localhost:{gateway.http.split(':')[1]}/mcp"


@pytest.mark.manual("sign-in.md", "With the MCP SDK for Python")
def test_the_manuals_python_client_signs_in_and_calls(url, issuer, module_mesh, manual):
    [code] = manual.take("python")
    file = module_mesh.write("client.py", code.replace("https://skillway.example.com/mcp", url))
    client = module_mesh.start([sys.executable, file], {"BROWSER": "true"})
    page = client.wait_until(lambda: re.search(rf"({issuer.url}/auth\S+)\n", client.log))[1]
    httpx2.get(issuer.authorize(page, "ada"), trust_env=False)
    assert client.popen.wait(90) == 0, client.log
    assert client.log.endswith("391\n")
    asked = issuer.requests("token")[-1]
    assert (asked["client_id"], asked["resource"]) == (MCP_CLIENT, url)


def test_the_typescript_client_signs_in_and_calls(url, issuer, tmp_path):
    (tmp_path / "node_modules").symlink_to(node_modules("@modelcontextprotocol/client@2.6.0"))
    script = shutil.copy(Path(__file__).with_name("mcp_client.mjs"), tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([node(), script, url, MCP_CLIENT], **pipes) as client:
        try:
            back = issuer.authorize(client.stdout.readline().strip(), "bob")
            output, _ = client.communicate(back, 90)
        finally:
            client.kill()
    assert f"oidc:{MCP_CLIENT} bob" in output
    assert issuer.requests("token")[-1]["resource"] == url
