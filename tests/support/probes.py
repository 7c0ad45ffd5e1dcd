"""Starts the probe skills, and reads what they ran."""

import json
import urllib.request
from pathlib import Path

from tools.harness.processes import eventually

SOURCE = Path(__file__).with_name("probe_skills.py")


def serve_probes(mesh, *options, version="1.0.0", wait=True, **env):
    return mesh.serve(SOURCE, *options, env={"PROBE_VERSION": version, **env}, wait=wait)


def probed_gateway(mesh, *options, instances=1, **more):
    """A gateway to which all the probes are known, and their processes."""
    processes = [serve_probes(mesh, wait=False) for _ in range(instances)]
    gateway = mesh.gateway(*options, **more)
    wait_for_probes(gateway, instances=instances)
    return gateway, processes


def wait_for_probes(gateway, version="1.0.0", instances=1):
    for name in ("look", "send", "pay", "hasty_look", "hasty_send", "threaded", "quick_threaded"):
        gateway.wait_for(name, version, instances)


def runs(mesh, call_id, event="start"):
    """The process id of each such event."""
    path = mesh.folder / "runs"
    lines = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
    return [int(line[2]) for line in lines if line[:2] == [event, call_id] and len(line) == 3]


def wait_for_run(mesh, call_id, event="start"):
    return eventually(lambda: runs(mesh, call_id, event), what=f"{event} of {call_id}")[0]


def tool_call(name, arguments, call_id="0"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def ask_consul(consul, path, body=None, method=None, token=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"X-Consul-Token": token} if token else {}
    url = f"http://{consul.address}/v1/{path}"
    request = urllib.request.Request(
        url, data, headers, method=method or ("PUT" if data else "GET")
    )
    with urllib.request.urlopen(request, timeout=30) as reply:
        return json.loads(reply.read() or "null")


def metric(gateway, name):
    lines = gateway.get("/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))
