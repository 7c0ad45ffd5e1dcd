"""Rules, `nested` and `user_rate_limits` hold on every front, and in a workflow's steps."""

from functools import partial

import pytest

from skillway import Client
from tests.identity.company import DENIAL, HUGE, LARGE, SMALL, unique
from tests.identity.fronts import FRONTS, FRONTS_AND_STEPS
from tests.support.mcp_clients import rpc


@pytest.fixture(params=FRONTS)
def front(request, company, model):
    return partial(FRONTS[request.param], company.gateway, model)


@pytest.fixture(params=FRONTS_AND_STEPS)
def anywhere(request, company, model):
    return partial(FRONTS_AND_STEPS[request.param], company.gateway, model)


def test_a_rule_denies_a_number_however_it_is_written(company, anywhere):
    key, label = company.staff(), unique()
    for amount in (HUGE, str(HUGE), "10000.01"):
        error = anywhere(key, "refund", {"label": label, "amount": amount})
        assert (error["code"], DENIAL in error["message"]) == ("forbidden", True), amount
    assert company.runs(label) == []
    assert anywhere(key, "refund", {"label": label, "amount": SMALL}) is None
    assert len(company.runs(label)) == 1


def test_a_rule_sees_a_field_that_is_left_to_its_default(company, front):
    label = unique()
    assert DENIAL in front(company.staff(), "refund_in_full", {"label": label})["message"]
    assert company.runs(label) == []


def test_a_held_call_runs_only_on_a_second_persons_yes(company, anywhere):
    user, label = unique(), unique()
    key = company.staff(user, roles=["staff", "manager"])
    error = anywhere(key, "refund", {"label": label, "amount": str(LARGE)})
    assert error["code"] == "approval_required"
    approval = error["approval_id"]
    assert (company.status(approval, key)["state"], company.runs(label)) == ("waiting", [])

    answered = company.answer(approval, company.manager())
    assert (answered.status, answered.json["state"]) == (200, "approved")
    assert company.runs(label) == [{"skill": "refund", "user": user, "acts_as": None}]
    assert company.result(approval, key)["data"] == f"refund for {user}"
    seen_by_others = [company.status(approval, other) for other in (company.manager(), "ops")]
    assert "refund for" not in answered.text + str(seen_by_others)


def test_a_nested_skill_runs_only_as_a_step(company, front):
    key, arguments = company.staff(), {"label": unique()}
    assert front(key, "payment_charge", arguments)["code"] == "forbidden"
    assert company.runs(arguments["label"]) == []
    assert front(key, "order", {"step": "payment_charge", "arguments": arguments}) is None
    assert len(company.runs(arguments["label"])) == 1


def test_a_nested_skill_is_never_listed(company):
    def listings(key):
        gateway = company.gateway
        with Client(gateway.grpc, api_key=key) as client:
            found = [str(client.skills()), str(client.tools())]
        found += [gateway.get(path, key=key).text for path in ("/v1/skills", "/v1/tools")]
        return [*found, rpc(gateway, "tools/list", key=key).text]

    assert all("payment_charge" in listing for listing in listings("ops"))
    assert not any("payment_charge" in listing for listing in listings(company.staff()))


def test_each_user_has_one_rate_limit_through_all_clients(company, anywhere):
    user, arguments = unique(), {"label": unique()}
    errors = [anywhere(company.staff(user, azp=unique()), "lookup", arguments) for _ in range(3)]
    assert [error and error["code"] for error in errors] == [None, None, "rate_limited"]
    assert anywhere(company.staff(), "lookup", arguments) is None
    assert len(company.runs(arguments["label"])) == 3


def test_a_skill_under_an_upstream_acts_as_its_user_or_does_not_run(company, anywhere):
    user, arguments = unique(), {"label": unique()}
    assert anywhere("desk", "crm_write", arguments)["code"] == "forbidden"
    assert anywhere(company.staff(user), "crm_write", arguments) is None
    assert [run["acts_as"] for run in company.runs(arguments["label"])] == [user]


def test_a_failed_workflow_voids_its_held_step_and_does_not_promise_that_it_runs(company):
    key, label = company.staff(), unique()
    asked = {"step": "refund", "arguments": {"label": label, "amount": LARGE}}
    error = company.gateway.invoke("order", asked, key=key).json["error"]
    assert "role:manager" in error["message"]
    assert "runs by itself" not in error["message"]
    assert label not in company.gateway.get("/v1/approvals", key=company.manager()).text


@pytest.mark.parametrize("inside_another", [False, True])
def test_an_undo_that_a_rule_holds_can_be_approved_after_its_workflow_failed(
    company, inside_another
):
    key, label = company.staff(), unique()
    # Only an undo is exempt from the rule that denies this amount.
    asked = {"step": "payment_charge", "arguments": {"label": label, "amount": HUGE}, "undo": True}
    if inside_another:
        error = company.gateway.invoke("basket", {"arguments": asked}, key=key).data["error"]
    else:
        error = company.gateway.invoke("order", asked, key=key).json["error"]
    (waiting,) = error["details"]["not_undone"]
    assert company.answer(waiting["error"]["approval_id"], company.manager()).status == 200
    assert len(company.runs(label)) == 1
