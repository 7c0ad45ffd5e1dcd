"""The shipped policies, on a Consul that denies by default."""

import secrets
import urllib.error

import pytest

from tests.support.data import ROOT
from tests.support.probes import ask_consul, metric
from tests.upgrade.releases import RELEASES, extract
from tools.harness.mesh import Mesh, local_consul
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SKILL = '''
from skillway import skill

@skill(version="1.0.0", effect="read", depends_on={"mail_send": "1"})
def meeting_list() -> str:
    """A skill."""
    return "done"
'''


def policy(name, root=ROOT):
    return (root / "deploy" / "consul" / f"{name}.hcl").read_text()


class Acls:
    def __init__(self, consul):
        self.consul = consul
        self.root = eventually(self._bootstrap)

    def ask(self, path, body=None, method=None):
        return ask_consul(self.consul, path, body, method, self.root)

    def token(self, rules):
        made = self.ask("acl/policy", {"Name": secrets.token_hex(4), "Rules": rules})
        return self.ask("acl/token", {"Policies": [{"ID": made["ID"]}]})

    def environment(self, rules):
        return {"CONSUL_HTTP_TOKEN": self.token(rules)["SecretID"]}

    def _bootstrap(self):
        try:
            return ask_consul(self.consul, "acl/bootstrap", method="PUT")["SecretID"]
        except urllib.error.HTTPError:
            return None


@pytest.fixture
def mesh(request, tmp_path):
    acl = {"enabled": True, "default_policy": "deny"}
    acl["enable_key_list_policy"] = getattr(request, "param", True)
    consul = local_consul(tmp_path / "consul", acl=acl)
    with consul, Mesh(tmp_path, consul=consul) as started:
        started.write("meetings.py", SKILL)
        yield started


@pytest.fixture
def acls(mesh):
    return Acls(mesh.consul)


def test_the_policies_work_where_listing_keys_is_a_right_of_its_own(mesh, acls):
    mesh.serve("meetings.py", env=acls.environment(policy("team")))
    gateway = mesh.gateway(env=acls.environment(policy("gateway")))
    gateway.wait_for("meeting_list")
    assert gateway.invoke("meeting_list").data == "done"


def test_a_process_that_may_not_list_the_gateways_keys_does_not_start(mesh, acls):
    env = acls.environment(policy("team").replace('"list"', '"read"'))
    process = mesh.serve("meetings.py", env=env, wait=False)
    assert process.popen.wait(90) == 1
    assert "does not let this token list skillway/v1/keys/" in process.log


def test_a_gateway_that_may_see_no_node_says_so(mesh, acls):
    rules = policy("gateway").replace('node_prefix ""', 'node_prefix "other"')
    process = mesh.gateway(env=acls.environment(rules), wait=False).process
    process.wait_until(lambda: "The token needs node:read" in process.log)


def test_a_rotated_token_file_is_read_again_by_skills_and_gateways(mesh, acls):
    def rotate(name):
        token = acls.token(policy(name))
        mesh.write("next", f"{token['SecretID']}\n").replace(mesh.folder / name)
        return token["AccessorID"]

    def checks():
        return acls.ask("health/checks/skillway-meeting_list")

    first = [rotate("team"), rotate("gateway")]
    process = mesh.serve("meetings.py", env={"CONSUL_HTTP_TOKEN_FILE": "team"})
    gateway = mesh.gateway(env={"CONSUL_HTTP_TOKEN_FILE": "gateway"})
    gateway.wait_for("meeting_list")
    for name, accessor in zip(("team", "gateway"), first, strict=True):
        rotate(name)
        acls.ask(f"acl/token/{accessor}", method="DELETE")

    eventually(lambda: gateway.split("meeting_list", {"1.0.0": 100}))
    eventually(lambda: metric(gateway, "skillway_consul_up") == 1)
    # The next heartbeat mends the check, which the agent can pass on only with a valid token.
    [check] = checks()
    acls.ask(f"agent/check/fail/{check['CheckID']}", method="PUT")
    eventually(
        lambda: (
            (now := checks()[0])["Status"] == "passing"
            and now["ModifyIndex"] > check["ModifyIndex"]
        )
    )
    assert gateway.invoke("meeting_list").data == "done"
    assert process.stop() == 0
    eventually(lambda: checks() == [])


@pytest.mark.parametrize("mesh", [False], indirect=True)
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.commit)
def test_a_released_skill_and_its_policies_still_work(mesh, acls, release, tmp_path_factory):
    released = extract(release, tmp_path_factory.mktemp("released"))
    team = acls.environment(policy("team", released.folder))
    gateway = mesh.gateway(env=acls.environment(policy("gateway", released.folder)))
    mesh.serve("meetings.py", env=team | released.environment)
    gateway.wait_for("meeting_list")
    assert gateway.invoke("meeting_list").data == "done"
    mesh.serve("meetings.py", env=team)
    gateway.wait_for("meeting_list", instances=2)
