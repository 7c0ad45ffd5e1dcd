"""A liveness probe, for supervisors that run a command and cannot speak gRPC themselves.

python -m skillway.skill_services.probe 127.0.0.1:50100
"""

import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from skillway.skill_services.liveness import LIVENESS_SERVICE
from skillway.transport import network

_TIMEOUT_SECONDS = 3


def problem(address: str) -> str | None:
    request = health_pb2.HealthCheckRequest(service=LIVENESS_SERVICE)
    with network.blocking_channel(address, None) as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            return f"The skill process at {address} does not answer ({error.code().name})."
    if reply.status != health_pb2.HealthCheckResponse.SERVING:
        return f"A skill of the process at {address} is stuck. Its log says where."
    return None


if __name__ == "__main__":
    sys.exit(problem(sys.argv[1]) if len(sys.argv) == 2 else "Give the process's HOST:PORT.")
