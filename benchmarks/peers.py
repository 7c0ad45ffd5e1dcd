"""Starts two other Python tool gateways, each from PyPI in an environment of its own."""

import secrets
import subprocess
import sys
from pathlib import Path

import platformdirs

from benchmarks.contenders import MCP_HEADERS, SERVERS, in_mcp_2026, listening, mcp_call
from benchmarks.load import Contender
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.ports import reserved_port

FASTMCP = "fastmcp==4.2.*"
CONTEXTFORGE = "mcp-contextforge-gateway==1.0.7"
# With these variables set, both peers would reload the certificates on every call.
_PLAIN = ("env", "-u", "SSL_CERT_FILE", "-u", "SSL_CERT_DIR")
_CONTEXTFORGE_OFF = (
    *("RATE_LIMITING_ENABLED", "DB_METRICS_RECORDING_ENABLED", "TOKEN_USAGE_LOGGING_ENABLED"),
    *(
        "MCPGATEWAY_CATALOG_ENABLED",
        "MCPGATEWAY_A2A_ENABLED",
        "COMPRESSION_ENABLED",
        "CSRF_ENABLED",
    ),
)


def peers(mesh: Mesh) -> list[Contender]:
    port = reserved_port()
    listening(mesh.start([sys.executable, SERVERS / "peer_upstream.py", port]), port)
    upstream = f"http://127.0.0.1:{port}"
    fastmcp = _fastmcp(mesh, upstream)
    return [fastmcp, in_mcp_2026(fastmcp), _contextforge(mesh, upstream)]


def _fastmcp(mesh: Mesh, upstream: str) -> Contender:
    port = reserved_port()
    command = [
        *_PLAIN,
        _python(FASTMCP),
        "-P",
        SERVERS / "fastmcp_proxy.py",
        f"{upstream}/mcp",
        port,
    ]
    pid = listening(mesh.start(command, {"FASTMCP_CHECK_FOR_UPDATES": "off"}), port)
    return Contender("FastMCP, MCP", f"http://127.0.0.1:{port}/mcp", mcp_call(), pid, MCP_HEADERS)


def _contextforge(mesh: Mesh, upstream: str) -> Contender:
    python, port, secret = _python(CONTEXTFORGE), reserved_port(), secrets.token_urlsafe(32)
    env = dict.fromkeys(_CONTEXTFORGE_OFF, "false") | {
        "CACHE_TYPE": "memory",
        "LOG_LEVEL": "ERROR",
        "DISABLE_ACCESS_LOG": "true",
        "SSRF_ALLOW_LOCALHOST": "true",
        "TOOL_RATE_LIMIT": "100000000",
        "JWT_SECRET_KEY": secret,
        **dict.fromkeys(
            (
                "AUTH_ENCRYPTION_SECRET",
                "PLATFORM_ADMIN_PASSWORD",
                "BASIC_AUTH_PASSWORD",
                "DEFAULT_USER_PASSWORD",
            ),
            secrets.token_urlsafe(32),
        ),
    }
    server = ("-m", "uvicorn", "mcpgateway.main:app", "--host", "127.0.0.1", "--port", port)
    process = mesh.start([*_PLAIN, python, *server, "--no-access-log"], env)
    listening(process, port)
    minting = [
        python,
        "-m",
        "mcpgateway.utils.create_jwt_token",
        "-u",
        "admin@example.com",
        "--admin",
    ]
    minted = subprocess.run(
        minting,
        env=mesh.environment | env,
        cwd=mesh.folder,
        capture_output=True,
        text=True,
        check=True,
    )
    token = minted.stdout.split()[-1]
    api = Gateway(process, f"127.0.0.1:{port}", "", token)
    tool = {
        "name": "plus",
        "url": f"{upstream}/plus",
        "integration_type": "REST",
        "request_type": "POST",
    }
    made = api.request("POST", "/tools", {"tool": tool})
    assert made.status == 200, made.text + process.log
    return Contender(
        "ContextForge, HTTP",
        f"{api.url}/rpc",
        mcp_call(),
        process.pid,
        {"authorization": f"Bearer {token}"},
    )


def _python(requirement: str) -> Path:
    folder = platformdirs.user_cache_path("skillway") / f"peer-{requirement.partition('=')[0]}"
    uv = (sys.executable, "-m", "uv", "--quiet")
    subprocess.run(
        [*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True
    )
    packages = (requirement, "uvloop", "httptools")
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", folder, *packages], check=True
    )
    return folder / "bin" / "python"
