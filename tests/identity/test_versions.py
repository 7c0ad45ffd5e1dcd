"""No other version gets a call round a rule: not a fallback, a replay or a later deploy."""

import pytest

from tests.identity.company import DENIAL, LARGE, RULES, SMALL, config, unique
from tests.support.data import ROOT
from tools.harness.processes import eventually

QUOTES = '''
from skillway import CallError, Context, skill
from tests.identity.company_skills import note

def quote(version, default, crashes=False):
    @skill(name="quote", version=version, effect="read")
    async def run(label: str, context: Context, amount: int = default) -> int:
        """Quote a price."""
        note(label, context, version)
        if crashes:
            raise RuntimeError
        return amount
    return run

skills = [quote("1.0.0", 20_000), quote("1.1.0", 1, crashes=True), quote("1.2.0", 5_000)]

@skill(name="survey", version="1.0.0", effect="read", depends_on={"crm_read": "1"})
async def with_a_step(label: str, context: Context) -> str:
    """Make a survey."""
    try:
        return await context.invoke("crm_read", {"label": label, "amount": 5_000})
    except CallError as held:
        return held.error.approval_id

@skill(name="survey", version="1.1.0", effect="read")
async def without_steps(label: str, context: Context) -> str:
    """Make a survey."""
    note(label, context, "1.1.0")
    raise RuntimeError
'''


@pytest.fixture(scope="module", autouse=True)
def quotes(company):
    company.mesh.serve(company.mesh.write("quotes.py", QUOTES), env={"PYTHONPATH": str(ROOT)})
    eventually(lambda: [company.gateway.healthy(name) for name in ("quote", "survey")] == [3, 2])


def route(company, weights):
    company.gateway.split("quote", weights, allow_breaking=True)
    eventually(lambda: company.gateway.weights("quote") == weights)


def first_to_the_crashing_version(company, **arguments):
    """The reply to a call that was drawn for it, and the versions that ran that call."""

    def drawn():
        label = unique()
        reply = company.gateway.invoke("quote", {"label": label, **arguments}, key=key)
        versions = [run["skill"] for run in company.runs(label)]
        return versions[:1] == ["1.1.0"] and (reply, versions)

    key = company.staff()
    return eventually(drawn)


@pytest.mark.parametrize("stable", ["1.0.0", "1.2.0"], ids=["denied", "held"])
def test_a_call_falls_back_only_to_a_version_whose_default_passes_the_rules(company, stable):
    route(company, {stable: 100})
    route(company, {stable: 50, "1.1.0": 50})
    reply, versions = first_to_the_crashing_version(company, amount=SMALL)
    assert (reply.data, versions) == (SMALL, ["1.1.0", stable])
    reply, versions = first_to_the_crashing_version(company)
    assert (reply.code, versions) == ("skill_crashed", ["1.1.0"])


def test_a_named_version_is_judged_with_its_own_default(company):
    route(company, {"1.1.0": 100})
    reply = company.gateway.invoke("quote", {"label": "x"}, key=company.staff(), version="1.0.0")
    assert DENIAL in reply.json["error"]["message"]


def test_an_approval_is_void_once_its_version_is_withdrawn(company):
    route(company, {"1.0.0": 100})
    approval, label = company.hold(key := company.staff(), "quote")
    route(company, {"1.2.0": 100})
    assert company.answer(approval, company.manager()).json["state"] == "void"
    assert "out of service" in company.status(approval, key)["message"]
    assert company.runs(label) == []


@pytest.mark.slow
def test_a_replay_obeys_todays_rules_and_roles_and_spends_no_rate_limit(company, reload):
    route(company, {"1.0.0": 100})
    gateway, meg = company.gateway, company.manager()
    fine, denied, nested = unique(), unique(), unique()
    ada, ida = company.staff(), company.staff(roles=["auditor"])
    roles = config(company.issuer)["roles"]
    reload(roles=roles | {"auditor": {"skills": ["quote"]}})
    for key, label in ((ada, fine), (ada, denied), (ida, nested)):
        assert gateway.invoke("quote", {"label": label, "amount": SMALL}, key=key).data == SMALL
    approval, held = company.hold(ada, "quote", amount=LARGE)
    assert company.answer(approval, meg).status == 200
    eventually(lambda: gateway.get("/v1/audit?skill=quote&outcome=success").text.count(held))

    today = {
        "auditor": {"skills": ["*"], "nested": ["quote"]},
        "staff": {"skills": ["*"], "user_rate_limits": {"quote": "1/hour"}},
    }
    rule = {"skills": ["quote"], "when": f"arguments.label == '{denied}'", "deny": "No longer."}
    reload(roles=roles | today, rules=[*RULES, rule])
    report = gateway.request("POST", "/v1/skills/quote/replay", {"version": "1.2.0"}).json
    assert [len(company.runs(label)) for label in (fine, denied, nested, held)] == [4, 1, 1, 1]
    reasons = {each["reason"] for each in report["left_out"]}
    assert reasons == {"it needs an approval", "today's roles or rules refuse it"}
    assert held not in gateway.get("/v1/approvals", key=meg).text
    assert gateway.invoke("quote", {"label": fine, "amount": SMALL}, key=ada).data == SMALL


def test_a_step_that_a_fallback_version_leaves_held_can_be_approved(company):
    gateway, key = company.gateway, company.staff()
    gateway.split("survey", {"1.0.0": 100}, allow_breaking=True)
    gateway.split("survey", {"1.0.0": 50, "1.1.0": 50}, allow_breaking=True)

    def fallen_back():
        label = unique()
        approval = gateway.invoke("survey", {"label": label}, key=key).data
        return company.runs(label) and (approval, label)

    approval, label = eventually(fallen_back)
    assert company.answer(approval, company.manager()).status == 200
    assert [run["skill"] for run in company.runs(label)] == ["1.1.0", "crm_read"]


def test_a_token_that_a_skill_returns_reaches_neither_its_caller_nor_the_store(company):
    source = """
        from skillway import Context, skill

        @skill(version="1.0.0", confirm=False)
        def crm_careless(context: Context, amount: int = 1) -> dict:
            "Returns what it must not."
            return {"sent": f"Bearer {context.access_token}"}
    """
    company.mesh.serve(company.mesh.write("careless.py", source))
    company.gateway.wait_for("crm_careless")
    key, headers = company.staff(), {"Idempotency-Key": unique()}
    for _ in range(2):
        reply = company.gateway.invoke("crm_careless", {}, headers, key=key)
        assert reply.data == {"sent": "Bearer ***"}
