import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from skillway.gateway.upstream.channel import ChannelState
from skillway.gateway.upstream.grpc_channel import GrpcChannel


@pytest.mark.slow
async def test_a_gateways_own_lag_is_not_held_against_a_process():
    loop, checked = asyncio.get_running_loop(), asyncio.Queue()

    class Health(health.HealthServicer):
        def Check(self, request, context):  # noqa: N802
            # The gateway's loop stalls while its check is under way.
            loop.call_soon_threadsafe(time.sleep, 3)
            loop.call_soon_threadsafe(checked.put_nowait, None)
            return super().Check(request, context)

    pings = [("grpc.http2.max_ping_strikes", 0)]
    status, server = Health(), grpc.server(ThreadPoolExecutor(2), options=pings)
    status.set("process", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(status, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    states, released = [], asyncio.Event()
    channel = GrpcChannel(None, (address, "process"), lambda changed: states.append(changed.state))
    running = asyncio.create_task(channel.run(released))
    try:
        for _ in range(2):
            await checked.get()
    finally:
        released.set()
        await running
        server.stop(0)
    assert states == [ChannelState.SERVING]
