"""Starts `skillway dev`, in an environment that it must ignore."""

import contextlib

from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port


@contextlib.contextmanager
def start_dev(mesh, command, *targets):
    http, grpc, nowhere = (f"127.0.0.1:{reserved_port()}" for _ in range(3))
    ignored = {
        "CONSUL_HTTP_ADDR": nowhere,
        "CONSUL_HTTP_SSL": "true",
        "SKILLWAY_STORE": f"postgresql://{nowhere}/x",
    }
    process = mesh.start([*command, "dev", *targets, "--http", http, "--grpc", grpc], ignored)
    try:
        gateway = Gateway(process, http, grpc)
        gateway.wait_until_ready()
        yield gateway
    finally:
        # Killing it would leave its Consul behind.
        process.stop()
