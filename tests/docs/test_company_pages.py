"""Runs the pages on keys, roles, sign-in and rules, against a real OpenID server."""

import re

import httpx2
import pytest

from skillway.gateway.access.config_file import read_config
from tests.docs.reader import swap
from tests.support.openid_server import OpenIdServer
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

ISSUER, PUBLIC_URL = "https://login.example.com/realms/staff", "https://skillway.example.com"
EXAMPLE_ID = "5f0c2a9be1d4478a90c3b6de"
REFUND = '''
    from skillway import skill

    @skill(version="1.0.0", effect="write")
    async def refund(amount: int) -> str:
        """Refunds an order."""
        return f"Refunded {amount}."
'''


@pytest.fixture(scope="module")
def issuer(module_mesh):
    with OpenIdServer(module_mesh.folder) as started:
        yield started


def terminal_of(reader, user):
    return {"XDG_CONFIG_HOME": str(reader.mesh.folder / user), "BROWSER": "true"}


def sign_in(reader, issuer, user, block):
    """Runs a block that has `skillway login`, acts as the browser, and returns the output."""
    process = reader.mesh.start(["sh", "-ec", block], terminal_of(reader, user))
    page = process.wait_until(lambda: re.search(rf"({issuer.url}/auth\S+)\n", process.log))[1]
    httpx2.get(issuer.authorize(page, user), trust_env=False)
    assert process.popen.wait(90) == 0, process.log
    return process.log


@pytest.mark.slow
@pytest.mark.manual("company.md")
def test_from_a_local_mesh_to_an_approved_refund_and_a_shared_gateway(
    reader, manual, issuer, postgres
):
    keys, oidc, rules = manual.take("yaml")
    dev, call, login, try_rules, ask, approve, result, shared = manual.take("sh")
    mesh, gateway = reader.mesh, reader.gateway
    ada, meg = terminal_of(reader, "ada"), terminal_of(reader, "meg")

    reader.python(*manual.take("python"))
    mesh.write("gateway.yaml", keys)
    reader.shell(dev)
    gateway.key = mesh.environment["OPS_KEY"]
    for name in ("crm_customers", "refund"):
        gateway.wait_for(name)
    assert gateway.get("/v1/skills", key="").status == 401
    assert "Acme (north)" in reader.shell(call)

    oidc = swap(oidc, {ISSUER: issuer.url})
    mesh.write("new.yaml", keys + oidc).replace(mesh.folder / "gateway.yaml")
    token = issuer.token("ada")
    eventually(lambda: gateway.get("/v1/identity", key=token).status == 200)
    assert "crm_customers" in sign_in(reader, issuer, "ada", login)
    assert "crm_customers" not in sign_in(reader, issuer, "meg", login)

    def look_up(tenant):
        return gateway.invoke("crm_customers", {"tenant": tenant}, key=token).code

    assert look_up("south") == "success"
    eventually(lambda: gateway.get("/v1/audit?user=ada&kind=call").json["records"])
    mesh.write("new.yaml", keys + oidc + rules)
    assert "south" in reader.shell(try_rules)
    eventually(lambda: look_up("south") == "forbidden")
    assert look_up("north") == "success"
    assert "Acme (north)" in reader.shell(call)

    with pytest.raises(AssertionError, match="approval_required") as held:
        reader.shell(ask, **ada)
    real_id = {EXAMPLE_ID: re.search(r"\b[0-9a-f]{24}\b", str(held.value))[0]}
    with pytest.raises(AssertionError, match="forbidden"):
        reader.shell(swap(approve, real_id), **ada)
    assert "2500" in reader.shell(swap(approve, real_id), **meg)
    assert "Refunded 2500 for A-17." in reader.shell(swap(result, real_id), **ada)

    reader.close()
    database = {"postgresql://USER:PASSWORD@HOST/DATABASE": postgres.url}
    reader.shell(swap(shared, database | {"0.0.0.0": "127.0.0.1"}))
    assert gateway.get("/v1/identity", key=token).json["user"] == "ada"
    assert PUBLIC_URL in gateway.get("/v1/skills", key="").headers["WWW-Authenticate"]


@pytest.mark.slow
@pytest.mark.manual("sign-in.md", "Signing in")
def test_a_person_signs_in_and_sees_the_skills(reader, manual, issuer):
    start, login = (swap(b, {PUBLIC_URL: reader.gateway.url}) for b in manual.take("sh"))
    reader.mesh.write("gateway.yaml", swap(*manual.take("yaml"), {ISSUER: issuer.url}))
    reader.shell(start)
    reader.mesh.serve(reader.mesh.write("refund.py", REFUND))
    reader.gateway.key = issuer.token("bob")
    reader.gateway.wait_for("refund")
    assert "refund" in sign_in(reader, issuer, "ada", login)


@pytest.mark.slow
@pytest.mark.manual("rules.md")
def test_a_large_refund_waits_for_a_manager(reader, manual, issuer):
    trying, answering = manual.take("sh")
    mesh, gateway = reader.mesh, reader.gateway
    mesh.write("new.yaml", swap(*manual.take("yaml"), {"https://login.example.com": issuer.url}))
    mesh.serve(mesh.write("refund.py", REFUND), wait=False)
    reader.shell("skillway gateway --config new.yaml\n", OPS_KEY="ops-key")
    gateway.key = "ops-key"
    gateway.wait_for("refund")
    ada, meg = issuer.token("ada"), issuer.token("meg")

    assert gateway.invoke("refund", {"amount": 1000}, key=ada).code == "success"
    held = gateway.invoke("refund", {"amount": 1001}, key=ada).json["error"]["approval_id"]
    listing, approve, show = swap(answering, {" ID ": f" {held} "}).splitlines()
    assert held in reader.shell(listing, SKILLWAY_API_KEY=meg)
    reader.shell(approve, SKILLWAY_API_KEY=meg)
    assert "Refunded 1001." in reader.shell(show, SKILLWAY_API_KEY=ada)
    eventually(lambda: "1001" in reader.shell(trying, SKILLWAY_API_KEY="ops-key"))


@pytest.mark.manual("security.md")
def test_the_config_file_gives_each_caller_its_skills(mesh, manual):
    callers, upstreams = manual.take("yaml")
    config = mesh.write(
        "gateway.yaml", swap(callers, {ISSUER: f"http://127.0.0.1:{reserved_port()}"})
    )
    keys = {"HELPDESK_KEY": "helpdesk-key", "OPS_KEY": "ops-key"}
    gateway = mesh.gateway("--config", config, env=keys, key="helpdesk-key")
    assert gateway.get("/v1/identity").json["skills"] == ["meeting_*", "mail_send"]
    loaded = read_config(mesh.write("upstreams.yaml", upstreams), {"CRM_SECRET": "s"})
    assert loaded.client_secrets == {"crm": "s"}
