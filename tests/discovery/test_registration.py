import signal
import urllib.error

import pytest

from skillway.discovery.watch import next_index
from tests.support.data import ROOT
from tests.support.probes import ask_consul, metric, probed_gateway
from tools.harness.mesh import Mesh, local_consul
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

SKILL = '''
from skillway import skill

@skill(version="{version}", effect="read", {more})
def {name}({parameters}) -> str:
    """A skill."""
    return "{answer}"
'''


def source(mesh, name, version="1.0.0", parameters="", more="", answer="done"):
    return mesh.write(f"{name}_{len(mesh.processes)}.py", SKILL.format(**locals()))


def refusal_of(process):
    assert process.popen.wait(90) == 1
    assert "Traceback" not in process.log
    return process.log


@pytest.mark.parametrize(
    ("previous", "answered", "expected"),
    [(0, 7, 7), (7, 9, 9), (9, 3, 0), (0, 0, 1), (1, 0, 1), (9, 0, 0)],
)
def test_an_index_that_falls_is_reset_and_zero_still_blocks(previous, answered, expected):
    assert next_index(previous, answered) == expected


def test_an_instance_registers_its_name_version_and_digest_and_deregisters(mesh):
    process = mesh.serve(source(mesh, "one", "1.0.0+build.7"))
    [service] = eventually(lambda: ask_consul(mesh.consul, f"catalog/service/{mesh.name}-one"))
    assert service["ServiceMeta"]["version"] == "1.0.0+build.7"
    assert len(service["ServiceMeta"]["digest"]) == 32
    assert mesh.gateway().invoke("one").json["version"] == "1.0.0+build.7"
    assert process.stop() == 0
    eventually(lambda: ask_consul(mesh.consul, f"catalog/service/{mesh.name}-one") == [])


def test_another_contract_under_a_known_version_is_refused_with_the_difference(mesh):
    mesh.serve(source(mesh, "one", parameters="day: str = ''")).stop()
    said = refusal_of(mesh.serve(source(mesh, "one", parameters="day: str"), wait=False))
    assert "one 1.0.0 is already registered with another contract" in said
    assert '"day" is now required' in said
    assert "raise it to 2.0.0" in said


def test_a_circle_of_dependencies_is_refused(mesh):
    mesh.serve(source(mesh, "one", more='depends_on={"two": "1"}'))
    mesh.serve(source(mesh, "two", more='depends_on={"three": "1"}'))
    said = refusal_of(mesh.serve(source(mesh, "three", more='depends_on={"one": "1"}'), wait=False))
    assert "three 1.0.0 -> one 1.0.0 -> two 1.0.0 -> three 1.0.0" in said


def test_with_several_versions_and_no_route_an_operator_must_choose(mesh):
    for version in ("1.0.0", "2.0.0"):
        mesh.serve(source(mesh, "one", version))
    gateway = mesh.gateway()
    assert "set the weight of 2.0.0 to 100" in gateway.invoke("one").json["error"]["message"]
    gateway.split("one", {"1.0.0": 100})
    assert gateway.invoke("one").json["version"] == "1.0.0"


def test_after_a_failed_heartbeat_later_ones_go_on_and_the_instance_comes_back(mesh):
    process = mesh.serve(source(mesh, "one"))
    [entry] = eventually(lambda: ask_consul(mesh.consul, f"health/checks/{mesh.name}-one"))
    ask_consul(mesh.consul, f"agent/service/deregister/{entry['ServiceID']}", method="PUT")
    process.wait_until(lambda: "Registered in Consul again" in process.log)
    ask_consul(mesh.consul, f"agent/check/fail/{entry['CheckID']}", method="PUT")
    eventually(
        lambda: ask_consul(mesh.consul, "agent/checks")[entry["CheckID"]]["Status"] == "passing"
    )


def test_a_dead_hung_or_corrupt_skill_leaves_the_others_alone(mesh):
    processes = {
        name: mesh.serve(source(mesh, name)) for name in ("dead", "hung", "corrupt", "sound")
    }
    processes["dead"].kill()
    processes["hung"].signal(signal.SIGSTOP)
    ask_consul(mesh.consul, f"kv/{mesh.name}/v1/contracts/corrupt/1.0.0", b"{not json")
    ask_consul(mesh.consul, f"kv/{mesh.name}/v1/routes/stray/current", b"\xff")
    ask_consul(
        mesh.consul, "agent/service/register", {"Name": f"{mesh.name}-bare", "Check": {"TTL": "1m"}}
    )
    gateway = mesh.gateway()
    assert gateway.invoke("sound").data == "done"
    assert [s["name"] for s in gateway.get("/v1/skills").json["skills"]] == [
        "dead",
        "hung",
        "sound",
    ]
    assert [gateway.invoke(name).code for name in ("dead", "hung")] == ["unavailable"] * 2
    assert gateway.process.log.count("Cannot read the contract of corrupt") == 1
    mesh.serve(source(mesh, "corrupt"))
    gateway.wait_for("corrupt")


def test_an_instance_in_maintenance_gets_no_call(mesh):
    gateway, _ = probed_gateway(mesh)
    instance = gateway.invoke("look").json["instance"]
    for enable, code in (("true", "unavailable"), ("false", "success")):
        ask_consul(
            mesh.consul, f"agent/service/maintenance/{instance}?enable={enable}", method="PUT"
        )
        eventually(lambda code=code: gateway.invoke("look").code == code)


def test_two_meshes_on_one_consul_never_see_each_other(mesh, tmp_path_factory):
    # One mesh's name is even the start of the other's.
    with Mesh(tmp_path_factory.mktemp("other"), f"{mesh.name}-staging", mesh.consul) as other:
        for each in (mesh, other):
            each.serve(
                source(each, "shared", parameters=f"n: int = {len(each.name)}", answer=each.name)
            )
        for each in (mesh, other):
            gateway = each.gateway()
            assert [skill["name"] for skill in gateway.get("/v1/skills").json["skills"]] == [
                "shared"
            ]
            assert {gateway.invoke("shared").data for _ in range(10)} == {each.name}
        assert "belongs to the mesh" in refusal_of(
            other.gateway(store=mesh.folder / "store.db", wait=False).process
        )


def test_with_acls_a_team_can_use_only_its_own_names_and_write_no_route(tmp_path):
    consul = local_consul(tmp_path / "consul", acl={"enabled": True, "default_policy": "deny"})

    def bootstrap():
        try:
            return ask_consul(consul, "acl/bootstrap", method="PUT")["SecretID"]
        except urllib.error.HTTPError:
            return None

    def token_for(name):
        rules = (ROOT / "deploy" / "consul" / f"{name}.hcl").read_text()
        policy = ask_consul(consul, "acl/policy", {"Name": name, "Rules": rules}, token=root)
        token = ask_consul(consul, "acl/token", {"Policies": [{"ID": policy["ID"]}]}, token=root)
        return {"CONSUL_HTTP_TOKEN": token["SecretID"]}, policy

    with consul, Mesh(tmp_path, consul=consul) as mesh:
        root = eventually(bootstrap)
        (team, _), (operator, policy) = token_for("team"), token_for("gateway")
        mesh.serve(source(mesh, "meeting_list", more='depends_on={"mail_send": "1"}'), env=team)
        gateway = mesh.gateway(env=operator)
        gateway.wait_for("meeting_list")
        assert gateway.split("meeting_list", {"1.0.0": 100})["revision"] == 2
        assert gateway.invoke("meeting_list").data == "done"
        said = refusal_of(mesh.serve(source(mesh, "mail_send"), env=team, wait=False))
        assert "does not let this token write skillway/v1/contracts/mail_send" in said
        for path, body in (
            ("kv/skillway/v1/routes/meeting_list/current", b"{}"),
            ("kv/skillway/v1/keys/mine", b"{}"),
            ("agent/service/register", {"Name": "skillway-mail_send"}),
        ):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                ask_consul(consul, path, body, token=team["CONSUL_HTTP_TOKEN"])

        # A gateway whose token loses its rights keeps serving, and says so.
        ask_consul(
            consul, f"acl/policy/{policy['ID']}", {"Name": "gateway", "Rules": ""}, token=root
        )
        eventually(lambda: metric(gateway, "skillway_consul_up") == 0)
        assert "token" in gateway.process.log
        assert gateway.invoke("meeting_list").data == "done"
