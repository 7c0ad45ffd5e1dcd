"""Whose yes counts, and what a change during the wait does to a held call."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillway import Client
from tests.identity.company import LARGE, RULES, unique
from tools.harness.processes import eventually

BY_AUDITOR = {"skills": ["refund"], "approve": {"by": ["role:auditor"]}}


def named(user):
    return {"X-User-Id": user}


def test_nobody_approves_their_own_call_through_another_client_or_name(company):
    both = {"roles": ["staff", "manager"]}
    key = company.staff("ada", **both)
    approval, label = company.hold(key)
    tries = [
        (key, None),
        (key, named("meg")),
        (company.staff("ada", azp="another", **both), None),
        (company.staff("ADA", azp="another", **both), named("meg")),
        ("back-office", named("ada")),
    ]
    for credential, headers in tries:
        assert company.answer(approval, credential, headers=headers).status in (403, 404)
    with Client(company.gateway.grpc, api_key=key) as client:
        assert client.approve(approval, user="meg").error.code == "forbidden"
    assert company.runs(label) == []
    assert company.answer(approval, "back-office").status == 200
    assert len(company.runs(label)) == 1


def test_a_key_never_approves_its_own_callers_calls(company):
    approval, label = company.hold("desk", headers=named("ada"))
    for headers in (None, named("ada"), named("meg")):
        assert company.answer(approval, "desk", headers=headers).status in (403, 404)
    assert company.answer(approval, company.manager("ada")).status == 404
    assert company.runs(label) == []
    assert company.answer(approval, company.manager()).status == 200


def test_an_admin_is_no_approver_and_a_colleague_sees_nothing(company):
    approval, label = company.hold(company.staff())
    assert company.answer(approval, "ops").status == 403
    assert company.answer(approval, company.staff()).status == 404
    assert company.gateway.get(f"/v1/approvals/{approval}", key=company.staff()).status == 404
    assert company.runs(label) == []


@pytest.mark.parametrize("withdrawn", [False, True])
def test_a_declined_call_cannot_be_approved(company, withdrawn):
    approval, label = company.hold(key := company.staff())
    company.answer(approval, key if withdrawn else company.manager(), False)
    assert company.answer(approval, company.manager("max")).status == 404
    with Client(company.gateway.grpc, api_key=key) as client:
        assert client.approval(approval).state == "declined"
    assert company.runs(label) == []


def test_a_second_persons_yes_stands_for_the_skills_confirm(company):
    approval, label = company.hold(key := company.staff(), "refund_by_hand")
    assert company.answer(approval, key).status == 403
    assert company.answer(approval, company.manager()).status == 200
    assert len(company.runs(label)) == 1


def test_repeats_under_a_key_share_one_approval_and_one_run(company):
    key, headers = company.staff("ada"), {"Idempotency-Key": unique()}
    approval, label = company.hold(key, headers=headers)
    assert company.hold(key, headers=headers, label=label)[0] == approval
    company.answer(approval, company.manager())
    repeat = company.gateway.invoke("refund", {"label": label, "amount": LARGE}, headers, key=key)
    assert (repeat.data, len(company.runs(label))) == ("refund for ada", 1)


def test_rules_that_come_during_the_wait_apply_to_the_held_call(company, reload):
    key = company.staff(roles=["staff", "contractor"])
    needs_more, label = company.hold(key)
    unconfirmed, _ = company.hold(key, "refund_by_hand", label=label, amount=1)
    denied, _ = company.hold(key, "refund_in_full", label=label)
    by_role = {"skills": ["refund_in_full"], "when": "'contractor' in roles", "deny": "Staff only."}
    reload(rules=[*RULES, BY_AUDITOR | {"skills": ["refund", "refund_by_hand"]}, by_role])

    meg = company.manager()
    for approval, answerer in ((needs_more, meg), (unconfirmed, key), (denied, meg)):
        assert company.answer(approval, answerer).json["state"] == "void"
    assert company.status(denied, key)["message"].startswith("Staff only.")
    assert company.runs(label) == []

    approval, label = company.hold(key)
    assert (company.answer(approval, meg).status, company.runs(label)) == (202, [])
    assert company.answer(approval, company.manager("max")).status == 409
    assert company.answer(approval, company.staff(roles=["auditor"])).status == 200
    assert len(company.runs(label)) == 1


@pytest.mark.parametrize(
    ("status", "document", "code"),
    [
        (503, {}, "unavailable"),
        (401, {"error": "invalid_client"}, "unavailable"),
        (200, ["no token"], "unavailable"),
        (400, {"error": "invalid_target"}, "forbidden"),
    ],
)
def test_nothing_runs_without_an_exchanged_token(company, exchanges, status, document, code):
    key, arguments = company.staff(), {"label": unique()}
    exchanges.refusal = status, document
    assert company.gateway.invoke("crm_write", arguments, key=key).code == code
    assert company.runs(arguments["label"]) == []
    exchanges.refusal = None
    assert company.gateway.invoke("crm_write", arguments, key=key).code == "success"


def test_a_call_approved_after_its_token_expired_waits_for_its_owner(company):
    expires_at = time.time() + 3
    approval, label = company.hold(company.staff("ada", exp=expires_at), "crm_write")
    eventually(lambda: time.time() > expires_at)
    answered = company.answer(approval, company.manager())
    assert (answered.status, answered.json["state"]) == (202, "approved")
    assert "token" in company.status(approval, fresh := company.staff("ada"))["message"]
    for key in (company.manager(), company.staff("bob"), "desk", "ops"):
        assert company.answer(approval, key, None, named("ada")).status in (404, 409)
    assert company.runs(label) == []

    assert company.answer(approval, fresh, None).data == "crm_write for ada"
    assert company.answer(approval, fresh, None).status == 404
    assert [run["acts_as"] for run in company.runs(label)] == ["ada"]


@pytest.mark.slow
def test_a_token_that_expires_during_its_exchange_leaves_the_yes_standing(company, exchanges):
    expires_at = time.time() + 4
    approval, label = company.hold(company.staff("ada", exp=expires_at), "crm_write")
    exchanges.answering.clear()
    with ThreadPoolExecutor() as pool:
        answering = pool.submit(company.answer, approval, company.manager())
        eventually(lambda: time.time() > expires_at)
        exchanges.answering.set()
    answered = answering.result()
    assert (answered.status, answered.json["state"], company.runs(label)) == (202, "approved", [])
    assert company.answer(approval, company.staff("ada"), None).data == "crm_write for ada"


@pytest.mark.slow
def test_a_call_approved_while_the_issuer_is_down_runs_once_it_is_back(company, exchanges):
    approval, label = company.hold(key := company.staff("ada"), "crm_write")
    exchanges.refusal, before = (503, {}), len(exchanges.exchanges)
    assert company.answer(approval, company.manager()).status == 202
    eventually(lambda: len(exchanges.exchanges) >= before + 2, what="a try in the background")
    exchanges.refusal = None
    assert company.result(approval, key)["data"] == "crm_write for ada"
    assert len(company.runs(label)) == 1


def test_a_user_follows_their_call_through_another_client(company):
    approval, _ = company.hold(company.staff("ida"))
    console = company.staff("ida", azp="console")
    listed = company.gateway.get("/v1/approvals", key=console).json["approvals"]
    assert [(held["id"], held["may_approve"]) for held in listed] == [(approval, False)]
    named_only = company.gateway.get(f"/v1/approvals/{approval}", headers=named("ida"), key="desk")
    assert named_only.status == 404
    assert company.answer(approval, company.manager()).json["data"] is None
    assert company.result(approval, console)["status"] == "success"
