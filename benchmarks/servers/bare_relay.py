"""The floor for this stack: validate, make one unary hop, validate. Nothing else."""

import asyncio
import json
import sys

import grpc
import jsonschema_rs
import msgspec
import uvloop
from aiohttp import web

from skillway.protos import gateway_pb2, gateway_pb2_grpc, skill_pb2, skill_pb2_grpc


async def main(settings: dict) -> None:
    invoke = skill_pb2_grpc.SkillServiceStub(grpc.aio.insecure_channel(settings["skill"])).Invoke
    inputs, outputs = (jsonschema_rs.validator_for(schema) for schema in settings["schemas"])
    metadata, target = (("authorization", settings["authorization"]),), settings["request"]

    async def relay(arguments_json: str) -> str:
        inputs.validate(msgspec.json.decode(arguments_json))
        request = skill_pb2.SkillServiceInvokeRequest(**target, arguments_json=arguments_json)
        reply = await invoke(request, timeout=30, metadata=metadata)
        outputs.validate(msgspec.json.decode(reply.data_json))
        return reply.data_json

    class Service(gateway_pb2_grpc.GatewayServiceServicer):
        async def Invoke(self, request, context):
            return gateway_pb2.InvokeResponse(data_json=await relay(request.arguments_json))

    async def by_http(request: web.Request) -> web.Response:
        return web.Response(text=await relay(await request.text()), content_type="application/json")

    server = grpc.aio.server()
    gateway_pb2_grpc.add_GatewayServiceServicer_to_server(Service(), server)
    server.add_insecure_port(f"127.0.0.1:{settings['grpc']}")
    await server.start()
    app = web.Application()
    app.router.add_post("/invoke", by_http)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", settings["http"]).start()
    await asyncio.Event().wait()


uvloop.run(main(json.loads(sys.argv[1])))
