"""Jobs of signed-in users: their tokens, their approvers and the rules."""

import time

import pytest

from skillway import Client
from tests.identity.company import DENIAL, HUGE, LARGE, Company, unique
from tests.jobs.test_mcp import ask
from tools.harness.processes import eventually

DURABLE = '''
import asyncio
from pathlib import Path
from skillway import Context, skill

@skill(version="1.0.0", durable=True, confirm=False, timeout=120,
       depends_on={"refund": "1", "crm_write": "1"})
async def process(step: str, arguments: dict, context: Context, after: str = "") -> str:
    """Make one step, once a file exists."""
    while after and not Path(after).exists():
        await asyncio.sleep(0.02)
    return await context.invoke(step, arguments)
'''


def with_durable_skill(mesh, issuer):
    mesh.serve(mesh.write("durable.py", DURABLE), wait=False)
    company = Company(mesh, issuer)
    company.gateway.wait_for("process")
    return company


@pytest.fixture(scope="module")
def company(module_mesh, issuer):
    return with_durable_skill(module_mesh, issuer)


def start(company, key, skill, **arguments):
    body = {"arguments": arguments}
    reply = company.gateway.request("POST", f"/v1/skills/{skill}/jobs", body, key=key)
    assert reply.status == 202, reply.text
    return reply.json["id"]


def until(company, key, job_id, state, saying=""):
    def reached():
        job = company.gateway.get(f"/v1/jobs/{job_id}", key=key).json
        assert job["state"] == state, job
        assert saying in job["message"], job
        return job

    return eventually(reached)


def resume(company, key, job_id):
    return company.gateway.request("POST", f"/v1/jobs/{job_id}/resume", key=key)


def brief_token(company, user):
    """The token, and a function that waits until it has expired."""
    token = company.staff(user, exp=time.time() + 6)

    def expire():
        eventually(lambda: company.gateway.get("/v1/identity", key=token).status == 401)

    return token, expire


def assert_not_stored(company, *tokens):
    files = list(company.mesh.folder.glob("store.db*"))
    assert "store.db.jobs" in [file.name for file in files]
    # Every JWT of the issuer begins with the same header, so this finds exchanged ones too.
    parts = {part.encode() for token in tokens for part in token.split(".")}
    assert not [f.name for f in files if f.is_file() and any(p in f.read_bytes() for p in parts)]


def test_a_step_waits_for_a_fresh_token_of_its_own_user(company):
    user, label = unique(), unique()
    old, expire = brief_token(company, user)
    job_id = start(
        company, old, "process", step="crm_write", arguments={"label": label}, after=label
    )
    expire()
    company.mesh.write(label, "")
    fresh = company.staff(user)
    until(company, fresh, job_id, "waiting", "waits for a live token")
    assert resume(company, old, job_id).status == 401
    for other in (company.staff(), company.manager(), "ops"):
        assert resume(company, other, job_id).status == 404
    assert company.runs(label) == []
    assert company.gateway.cli("jobs", job_id, "--resume", "--wait", key=fresh).returncode == 0
    assert company.runs(label) == [{"skill": "crm_write", "user": user, "acts_as": user}]
    assert_not_stored(company, old, fresh)


def test_a_job_that_is_approved_after_its_token_expired_waits_for_another(company):
    user, label = unique(), unique()
    old, expire = brief_token(company, user)
    job_id = start(company, old, "crm_write", label=label, amount=LARGE)
    fresh = company.staff(user)
    approval = until(company, fresh, job_id, "waiting")["approval_id"]
    expire()
    assert company.answer(approval, company.manager()).status in (200, 202)
    until(company, fresh, job_id, "waiting", "live token")
    assert company.runs(label) == []
    with Client(company.gateway.grpc, api_key=fresh) as client:
        client.resume_job(job_id)
    assert until(company, fresh, job_id, "done")["result"]["status"] == "success"
    assert company.runs(label) == [{"skill": "crm_write", "user": user, "acts_as": user}]


def test_polling_an_mcp_task_brings_the_fresh_token(company):
    user, label = unique(), unique()
    old, expire = brief_token(company, user)
    job_id = start(
        company, old, "process", step="crm_write", arguments={"label": label}, after=label
    )
    expire()
    company.mesh.write(label, "")
    fresh = company.staff(user)
    until(company, fresh, job_id, "waiting", "live token")
    ask(company, "tasks/get", {"taskId": job_id}, key=fresh)
    assert until(company, fresh, job_id, "done")["result"]["status"] == "success"


def test_a_managers_approval_suspends_a_job_and_its_result_stays_private(company):
    key, manager, label = company.staff(), company.manager(), unique()
    arguments = {"label": label, "amount": LARGE}
    job_id = start(company, key, "process", step="refund", arguments=arguments)
    approval = until(company, key, job_id, "waiting", "manager")["approval_id"]
    assert company.answer(approval, key).status == 403
    assert company.runs(label) == []
    answer = company.answer(approval, manager)
    assert (answer.status, answer.json["data"]) == (200, None)
    assert until(company, key, job_id, "done")["result"]["data"].startswith("refund for")
    assert len(company.runs(label)) == 1
    assert company.gateway.get(f"/v1/jobs/{job_id}", key=manager).status == 404
    assert "refund for" not in company.gateway.get(f"/v1/approvals/{approval}", key=manager).text


def test_a_deny_rule_holds_for_jobs_and_their_steps(company):
    key, arguments = company.staff(), {"label": unique(), "amount": HUGE}
    body = {"arguments": arguments}
    assert company.gateway.request("POST", "/v1/skills/refund/jobs", body, key=key).status == 403
    job_id = start(company, key, "process", step="refund", arguments=arguments)
    assert DENIAL in until(company, key, job_id, "done")["result"]["error"]["message"]
    assert company.runs(arguments["label"]) == []


@pytest.mark.slow
def test_a_job_whose_gateway_was_replaced_waits_for_a_token(mesh, issuer):
    company, user, label = with_durable_skill(mesh, issuer), unique(), unique()
    key = company.staff(user)
    job_id = start(
        company, key, "process", step="crm_write", arguments={"label": label}, after=label
    )
    company.gateway.process.stop()
    company.gateway = company.another_gateway()
    mesh.write(label, "")
    until(company, key, job_id, "waiting", "waits for a live token")
    assert company.runs(label) == []
    assert resume(company, key, job_id).status == 200
    assert until(company, key, job_id, "done")["result"]["status"] == "success"
    assert company.runs(label) == [{"skill": "crm_write", "user": user, "acts_as": user}]
    assert_not_stored(company, key)
