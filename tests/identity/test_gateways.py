"""Held calls among gateways that share PostgreSQL, and that come and go."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.identity.company import LARGE, NAMES, Company, unique
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def company(module_mesh, issuer, postgres, hook):
    return Company(module_mesh, issuer, store=postgres.url, notify=[{"url": hook.url}])


@pytest.fixture(scope="module")
def other(company):
    return company.another_gateway()


def at_once(company, approval, *answers):
    """Each answer is a gateway, a key, and yes or no."""
    line = threading.Barrier(len(answers))

    def answer(gateway, key, approve):
        line.wait()
        return company.answer(approval, key, approve, gateway=gateway)

    with ThreadPoolExecutor(len(answers)) as pool:
        return list(pool.map(answer, *zip(*answers, strict=True)))


@pytest.mark.parametrize("second", [True, False])
def test_of_two_answers_at_once_exactly_one_counts(company, other, second):
    key, meg, max_ = company.staff(), company.manager(), company.manager("max")
    for _ in range(20):
        approval, label = company.hold(key)
        replies = at_once(company, approval, (company.gateway, meg, True), (other, max_, second))
        (taken,) = [reply.json["state"] for reply in replies if reply.status != 404]
        assert company.status(approval, key)["state"] == taken
        assert len(company.runs(label)) == (taken == "approved")


def test_a_call_approved_elsewhere_runs_by_itself_and_once_beside_its_askers_post(company, other):
    approval, label = company.hold(key := company.staff("ada"), "crm_write")
    assert company.answer(approval, company.manager(), gateway=other).status == 202
    assert company.result(approval, key, other)["data"] == "crm_write for ada"
    assert [run["acts_as"] for run in company.runs(label)] == ["ada"]

    approval, label = company.hold(key, "crm_write")
    company.answer(approval, company.manager(), gateway=other)
    at_once(company, approval, (company.gateway, key, None), (other, key, None))
    assert company.result(approval, key)["data"] == "crm_write for ada"
    assert len(company.runs(label)) == 1


def test_a_killed_gateways_held_call_is_announced_and_waits_for_a_token(company, hook):
    doomed, key = company.another_gateway(), company.staff("ada")
    hook.status = 503
    approval, label = company.hold(key, "crm_write", gateway=doomed)
    doomed.process.kill()
    hook.status = 204
    event = hook.wait_for(approval)
    assert (event.json["type"], label.encode() in event.body) == ("approval.requested", False)
    assert (company.answer(approval, company.manager()).status, company.runs(label)) == (202, [])
    assert company.answer(approval, key, None).data == "crm_write for ada"


def test_a_gateway_that_is_stopped_keeps_the_result_of_a_call_that_it_resumed(company):
    leaving, key, go = company.another_gateway(), company.staff("ada"), unique()
    approval, label = company.hold(key, "crm_write", gateway=leaving, until=go)
    company.answer(approval, company.manager())
    eventually(lambda: company.runs(label))
    leaving.process.signal(signal.SIGTERM)
    eventually(lambda: not is_listening(leaving))
    (company.mesh.folder / go).touch()
    assert leaving.process.popen.wait(60) == 0
    assert company.status(approval, key)["result"]["data"] == "crm_write for ada"


def is_listening(gateway):
    try:
        return bool(gateway.get("/healthz"))
    except OSError:
        return False


def test_while_the_store_is_down_nothing_is_held_or_run_and_no_result_is_lost(company, postgres):
    key, meg, go = company.staff("ada"), company.manager(), unique()
    waiting, label = company.hold(key)
    running, running_label = company.hold(key, until=go)
    with ThreadPoolExecutor() as pool:
        answering = pool.submit(company.answer, running, meg)
        eventually(lambda: company.runs(running_label))
        postgres.stop()
        try:
            (company.mesh.folder / go).touch()
            assert answering.result().status == 200
            asked = company.gateway.invoke("refund", {"label": label, "amount": LARGE}, key=key)
            assert (asked.code, company.answer(waiting, meg).code) == ("unavailable",) * 2
        finally:
            postgres.start()
    assert company.result(running, key)["data"] == "refund for ada"
    assert company.runs(label) == []
    eventually(lambda: company.answer(waiting, meg).status == 200)
    assert len(company.runs(label)) == 1


def test_a_yes_while_the_skill_restarts_leaves_the_approval_open(company):
    approval, label = company.hold(key := company.staff())
    company.skills.stop()
    answered = company.answer(approval, company.manager())
    company.skills.start()
    assert (answered.code, company.status(approval, key)["state"]) == ("unavailable", "waiting")
    for name in NAMES:
        company.gateway.wait_for(name)
    eventually(lambda: company.answer(approval, company.manager()).status == 200)
    assert len(company.runs(label)) == 1
