"""Serves GatewayService with health and reflection."""

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from skillway.contracts.limits import HEADER_BYTES, MIB, STALL_SECONDS, Limits
from skillway.gateway.capacity.files import most_connections
from skillway.gateway.fronts.grpc.methods import Methods
from skillway.gateway.fronts.grpc.service import GatewayService
from skillway.gateway.fronts.grpc.workflows import WorkflowService

_SERVICE = "skillway.v1.GatewayService"
_WORKFLOWS = "skillway.v1.WorkflowService"


def most_message_bytes(limits: Limits) -> int:
    """A message that is a little too large still gets a refusal that names its limit."""
    return max(limits.request_bytes, limits.arguments_bytes) + MIB


def server_options(most_bytes: int) -> list[tuple[str, int]]:
    stall_ms = STALL_SECONDS * 1000
    return [
        ("grpc.max_receive_message_length", most_bytes),
        # With probing, gRPC buffers megabytes of each message before it is asked for.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.max_metadata_size", HEADER_BYTES),
        ("grpc.absolute_max_metadata_size", HEADER_BYTES),
        ("grpc.max_allowed_incoming_connections", most_connections(0.25)),
        ("grpc.server_handshake_timeout_ms", stall_ms // 3),
        # A client that has stopped reading answers no ping either.
        ("grpc.keepalive_time_ms", stall_ms // 2),
        ("grpc.keepalive_timeout_ms", stall_ms // 2),
        ("grpc.http2.ping_timeout_ms", stall_ms // 2),
    ]


class GrpcFront:
    """Adds the gateway's services to a gRPC server, and starts and stops that server."""

    def __init__(
        self,
        server: grpc.aio.Server,
        methods: Methods,
        service: GatewayService,
        workflows: WorkflowService,
    ) -> None:
        self._server = server
        self._health = health.aio.HealthServicer()
        for name, served in ((_SERVICE, service.methods()), (_WORKFLOWS, workflows.methods())):
            handlers = {each.operation.name: methods.handler(each) for each in served}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = (_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)

    async def start(self) -> None:
        await self.set_ready(False)
        await self._server.start()

    async def set_ready(self, ready: bool) -> None:
        status = health_pb2.HealthCheckResponse
        for name in ("", _SERVICE):
            await self._health.set(name, status.SERVING if ready else status.NOT_SERVING)

    async def stop(self, grace_seconds: float) -> None:
        await self._server.stop(grace_seconds)
