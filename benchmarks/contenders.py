"""Starts skillway as shipped, and the baselines that it is compared with."""

import json
import socket
import sqlite3
import sys
import time
from dataclasses import replace
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks.load import ARGUMENTS, Contender, grpc_frame
from benchmarks.servers import trivial_skill
from skillway.protos import gateway_pb2, skill_pb2
from skillway.transport import tokens
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.ports import reserved_port
from tools.harness.processes import Process

SERVERS = Path(trivial_skill.__file__).parent
KEY = "benchmark"
MCP_HEADERS = {"accept": "application/json, text/event-stream"}
_GATEWAY_METHOD = "skillway.v1.GatewayService/Invoke"
_SKILL_METHOD = "skillway.v1.SkillService/Invoke"
_GRPC_BODY = grpc_frame(
    gateway_pb2.InvokeRequest(skill="plus", arguments_json=json.dumps(ARGUMENTS))
)
CONFIG = """
callers: {bench: {key_env: KEY, roles: [all]}}
roles: {all: {skills: ["*"], admin: true}}
"""
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path body; keepalive_requests 100000000;
  upstream skill {{ server {skill}; keepalive 64; keepalive_requests 100000000; }}
  server {{ listen 127.0.0.1:{port} http2; location / {{ grpc_pass grpc://skill; }} }}
}}
"""


def mcp_call() -> bytes:
    params = {"name": "plus", "arguments": ARGUMENTS}
    return json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    ).encode()


def in_mcp_2026(contender: Contender) -> Contender:
    """The same MCP call in protocol 2026-07-28, which a server may serve by another path."""
    version, message = "2026-07-28", json.loads(contender.body)
    message["params"]["_meta"] = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {"mcp-protocol-version": version, "mcp-method": "tools/call", "mcp-name": "plus"}
    return replace(
        contender,
        name=f"{contender.name} 2026",
        body=json.dumps(message).encode(),
        headers={**contender.headers, **headers},
    )


def start_skillway(mesh: Mesh) -> tuple[Gateway, Process]:
    """With a key, validation, metrics, audit and a 95/5 split all on."""
    skill = mesh.serve(SERVERS / "trivial_skill.py")
    gateway = mesh.gateway("--config", mesh.write("config.yaml", CONFIG), env={"KEY": KEY}, key=KEY)
    gateway.split("plus", {"1.0.0": 95, "1.1.0": 5})
    return gateway, skill


def fronts(gateway: Gateway) -> list[Contender]:
    key, pid = {"authorization": f"Bearer {KEY}"}, gateway.process.pid
    body = json.dumps({"arguments": ARGUMENTS}).encode()
    return [
        Contender(
            "skillway, gRPC", f"http://{gateway.grpc}/{_GATEWAY_METHOD}", _GRPC_BODY, pid, key, True
        ),
        Contender("skillway, HTTP", f"{gateway.url}/v1/skills/plus/invoke", body, pid, key),
        Contender("skillway, MCP", f"{gateway.url}/mcp", mcp_call(), pid, key | MCP_HEADERS),
    ]


def limits(mesh: Mesh, gateway: Gateway, skill: Process) -> list[Contender]:
    """A direct call, nginx and the bare relay, all to the same skill process."""
    [instance] = gateway.versions("plus")["1.0.0"]["instances"]
    contract, address = trivial_skill.skills[0].contract, instance["address"]
    target = {"skill": "plus", "version": "1.0.0", "digest": contract.digest}
    target |= {"instance": instance["id"], "context": {"timeout": 30}}
    key = {"authorization": f"Bearer {_long_lived_token(mesh)}"}
    body = grpc_frame(
        skill_pb2.SkillServiceInvokeRequest(**target, arguments_json=json.dumps(ARGUMENTS))
    )

    proxy, grpc, http = reserved_port(), reserved_port(), reserved_port()
    config = mesh.write("nginx.conf", _NGINX.format(skill=address, port=proxy))
    nginx = listening(mesh.start(["nginx", "-p", mesh.folder, "-e", "stderr", "-c", config]), proxy)
    settings = {"skill": address, "request": target, "grpc": grpc, "http": http, **key}
    settings["schemas"] = contract.input_schema, contract.output_schema
    relay = listening(
        mesh.start([sys.executable, SERVERS / "bare_relay.py", json.dumps(settings)]), http
    )
    return [
        Contender("direct, gRPC", f"http://{address}/{_SKILL_METHOD}", body, skill.pid, key, True),
        Contender(
            "nginx, gRPC", f"http://127.0.0.1:{proxy}/{_SKILL_METHOD}", body, nginx, key, True
        ),
        Contender(
            "bare relay, gRPC",
            f"http://127.0.0.1:{grpc}/{_GATEWAY_METHOD}",
            _GRPC_BODY,
            relay,
            {},
            True,
        ),
        Contender(
            "bare relay, HTTP",
            f"http://127.0.0.1:{http}/invoke",
            json.dumps(ARGUMENTS).encode(),
            relay,
        ),
    ]


def listening(process: Process, port: int) -> int:
    """The process's id, once it accepts connections."""

    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process.wait_until(accepts, 300)
    return process.pid


def _long_lived_token(mesh: Mesh) -> str:
    with sqlite3.connect(mesh.folder / "store.db") as store:
        [(key,)] = store.execute("SELECT signing_key FROM identity")
    claims = {"iss": mesh.name, "aud": "plus", "exp": int(time.time()) + 24 * 3600}
    key_id = tokens.key_id(tokens.Signer(key, mesh.name).public_key)
    return jwt.encode(claims, Ed25519PrivateKey.from_private_bytes(key), "EdDSA", {"kid": key_id})
