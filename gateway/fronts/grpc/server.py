"""Serves GatewayService with health and reflection."""

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from skillway.gateway.fronts.grpc.service import GatewayService
from skillway.protos import gateway_pb2_grpc

_SERVICE = "skillway.v1.GatewayService"


class GrpcFront:
    def __init__(self, server: grpc.aio.Server, service: GatewayService) -> None:
        self._server = server
        self._health = health.aio.HealthServicer()
        gateway_pb2_grpc.add_GatewayServiceServicer_to_server(service, server)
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
