"""Jobs over gRPC, through both Python clients."""

import inspect
import secrets

import pytest

from skillway import AsyncClient, CallError, Client
from skillway.contracts.job import Progress
from tests.jobs.conftest import invoke


class Asker:
    """A new user of either client, whose methods are all awaited."""

    def __init__(self, client):
        self._client, self.name = client, secrets.token_hex(4)

    def __getattr__(self, method):
        async def ask(*arguments, **more):
            reply = getattr(self._client, method)(*arguments, **{"user": self.name} | more)
            return await reply if inspect.isawaitable(reply) else reply

        return ask


@pytest.fixture(params=["blocking", "asyncio"])
async def asker(shop, request):
    if request.param == "blocking":
        with Client(shop.gateway.grpc) as client:
            yield Asker(client)
    else:
        async with AsyncClient(shop.gateway.grpc) as client:
            yield Asker(client)


async def code_of(request):
    with pytest.raises(CallError) as failure:
        await request
    return failure.value.error.code


async def test_a_job_is_started_followed_and_listed(shop, asker):
    arguments = {"mark": asker.name, "until": asker.name}
    job = await asker.start_job("export", arguments, idempotency_key="k")
    assert (job.skill, job.version, job.state, job.result) == ("export", "1.0.0", "running", None)
    assert (await asker.start_job("export", arguments, idempotency_key="k")).id == job.id
    while not job.progress and not job.ended:
        job = await asker.job(job.id, wait=0.05)
    assert job.progress == Progress("begun", 0, 2)
    shop.let_go(asker.name)
    assert (await asker.job(job.id, wait=60)).result.data == f"export {asker.name} by 1.0.0"

    later = await asker.start_job("pay", {"mark": asker.name})
    assert [(j.id, j.result) for j in await asker.jobs()] == [(later.id, None), (job.id, None)]
    assert [j.id for j in await asker.jobs("done")] == [job.id]
    assert [j.id for j in await asker.jobs(before=later.id)] == [job.id]


async def test_a_job_is_cancelled(shop, asker):
    job = await asker.start_job("export", {"mark": asker.name, "until": "never"})
    shop.noted(asker.name, "export")
    job = await asker.cancel_job(job.id)
    assert (job.state, job.result.error.code) == ("cancelled", "cancelled")


async def test_a_held_step_is_approved(shop, asker):
    script = {"script": [invoke("pay", asker.name)]}
    held = (await asker.invoke("order", script)).error
    job = await asker.job(held.details["job_id"])
    assert (job.state, job.approval_id) == ("waiting", held.approval_id)
    assert (await asker.approve(job.approval_id)).error is None
    assert (await asker.job(job.id, wait=60)).result.data["job"] == job.id
    assert shop.ledger(asker.name) == ["pay"]


async def test_bad_requests_raise_their_codes(asker):
    job = await asker.start_job("export", {"mark": asker.name})
    assert await code_of(asker.start_job("export", {})) == "invalid_arguments"
    assert await code_of(asker.start_job("nothing")) == "unknown_skill"
    assert await code_of(asker.jobs("asleep")) == "invalid_arguments"
    assert await code_of(asker.resume_job(job.id)) == "invalid_arguments"
    for method in (asker.job, asker.cancel_job, asker.resume_job):
        assert await code_of(method(job.id, user="another")) == "not_found"
