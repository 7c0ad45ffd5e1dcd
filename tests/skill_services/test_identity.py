"""What the gateway says of the user reaches a skill, in this process or behind a sidecar."""

import json

import grpc
import pytest
from grpc_health.v1 import health, health_pb2_grpc

from skillway import Context, skill
from skillway.protos import skill_pb2, skill_pb2_grpc
from skillway.skill_services.loading import Service
from skillway.skill_services.python_runner import python_runners
from skillway.skill_services.sidecar import sidecar_runners
from skillway.transport import wire
from skillway.transport.network import Address
from skillway.transport.tracing import Tracing

TOKEN = "s3cret-of-ann"
ANN = skill_pb2.CallContext(
    caller="app",
    user="ann",
    timeout=30,
    roles=["staff", "beta"],
    claims_json='{"tenant": "a"}',
    user_verified=True,
    access_token=TOKEN,
)


@skill(version="1.0.0", effect="read")
async def whoami(context: Context) -> list:
    """Says who called."""
    assert isinstance(context.roles, tuple)
    return [context.roles, context.claims, context.user_verified, context.access_token]


class Careless(skill_pb2_grpc.SkillServiceServicer):
    async def Describe(self, request, context):
        contracts = [wire.contract_to_proto(whoami.contract)]
        return skill_pb2.SkillServiceDescribeResponse(contracts=contracts)

    async def Invoke(self, request, context):
        self.seen = request.context
        code, token = json.loads(request.arguments_json)["code"], request.context.access_token
        if code == "outcome_unknown":
            await context.abort(grpc.StatusCode.INTERNAL, f"Not {token}")
        details = json.dumps({"sent": token})
        error = skill_pb2.Error(code=code, message=f"Not {token}", details_json=details)
        return skill_pb2.SkillServiceInvokeResponse(error=error)


def run(runner, context, **arguments):
    request = skill_pb2.SkillServiceInvokeRequest(
        arguments_json=json.dumps(arguments), context=context
    )
    return runner.run(request, 30, Tracing().span("test", None), None)


async def test_python_skill_gets_the_identity_or_none_from_an_older_gateway():
    async with python_runners([Service("test", (whoami,))], None) as (runner,):
        assert json.loads(await run(runner, ANN)) == [ANN.roles, {"tenant": "a"}, True, TOKEN]
        named = skill_pb2.CallContext(caller="app", user="ann", timeout=30)
        assert json.loads(await run(runner, named)) == [[], {}, False, None]


@pytest.mark.parametrize("code", ["skill_error", "skill_crashed", "outcome_unknown"])
async def test_sidecar_passes_the_identity_on_and_masks_the_token_in_errors(caplog, code):
    server, process = grpc.aio.server(), Careless()
    skill_pb2_grpc.add_SkillServiceServicer_to_server(process, server)
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        async with sidecar_runners(Address.parse(f"127.0.0.1:{port}")) as (runner,):
            failure = await run(runner, ANN, code=code)
    finally:
        await server.stop(None)
    assert (process.seen, failure.code) == (ANN, code)
    assert "Not ***" in repr(failure) + caplog.text
    assert "s3cret" not in repr(failure) + caplog.text
