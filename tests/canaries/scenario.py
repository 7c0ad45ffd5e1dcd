"""Deploys builds, sends calls to two gateways in turn, and follows rollouts."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.guarantees.scenario import ANYTHING, wait_for_weights
from tools.harness.processes import eventually

SOURCE = Path(__file__).with_name("canary_skills.py")
OLD, NEW = "1.0.0+old", "1.0.0+new"
APPLICATIONS = [f"app{number}" for number in range(12)]
CALLERS = {"ops": "operator", "tester": "beta", "owner": "owner"} | dict.fromkeys(
    APPLICATIONS, "user"
)
ROLES = {
    "operator": {"skills": ["*"], "admin": True},
    "owner": {"skills": ["hr_007", "owned*"], "admin": True},
    "beta": {"skills": ["*"]},
    "user": {"skills": ["*"]},
}


def key_of(caller):
    return f"only-a-test-key-of-{caller}"


def spec(name, does="answer", effect="read", **fields):
    """`does` names a handler in `canary_skills.py`."""
    defaults = {"version": "1.0.0", "description": "A scripted skill.", "input_schema": ANYTHING}
    return defaults | {"name": name, "does": does, "effect": effect, "confirm": False} | fields


def pair(name, old="answer", new="answer", *, changed=None, **fields):
    """Two builds of a skill. `changed` are the fields in which the new contract differs."""
    return [
        spec(name, old, version=OLD, **fields),
        spec(name, new, version=NEW, **fields | (changed or {})),
    ]


def deploy(mesh, gateways, specs, build=None, instances=1, gate=""):
    """Starts one process, and returns it once the gateways have that many healthy instances.

    Given a `gate`, the process makes that file, and serves only once it has been removed.
    """
    variables = {"SKILLS": json.dumps(specs), "GATE": str(gate)}
    variables |= {"SKILLWAY_BUILD": build} if build else {}
    process = mesh.serve(SOURCE, env=variables, wait=False)
    wanted = {(each["name"], f"1.0.0+{build}" if build else each["version"]) for each in specs}
    process.wait_until(lambda: all(wanted <= _healthy(gateway, instances) for gateway in gateways))
    return process


def _healthy(gateway, instances):
    return {
        (skill["name"], version["version"])
        for skill in gateway.get("/v1/skills").json["skills"]
        for version in skill["versions"]
        if sum(each["healthy"] for each in version["instances"]) >= instances
    }


def deploy_pairs(mesh, gateways, specs):
    """One process serves both builds, so that a busy machine slows them alike."""
    process = deploy(mesh, gateways, specs)
    for each in specs:
        if each["version"] == OLD:
            gateways[0].split(each["name"], {OLD: 100})
            wait_for_weights(gateways[-1], each["name"], {OLD: 100})
    return process


def post(gateway, path, by="ops", **body):
    return gateway.request("POST", path, body, key=key_of(by))


def start(gateways, pattern, version="+new", **options):
    """Returns its status, once both gateways know of it."""
    reply = post(gateways[0], f"/v1/skills/{pattern}/rollout", version=version, **options)
    assert reply.status == 200, reply.text
    eventually(lambda: status(gateways[-1], reply.json["skill"]).get("id") == reply.json["id"])
    return reply.json


def status(gateway, name):
    return gateway.get(f"/v1/skills/{name}/rollout").json


def wait_for(gateways, name, **expected):
    """The rollout's status, once it has these fields at each gateway."""

    def check():
        for gateway in gateways:
            found = status(gateway, name)
            assert {field: found.get(field) for field in expected} == expected, found.get("reason")
        return found

    return eventually(check, 90)


def in_turn(gateways, calls, call, threads=8):
    """The results of `call(gateway, number)`."""
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda n: call(gateways[n % len(gateways)], n), range(calls)))


def send(gateways, name, calls, by="app0", **body):
    """Each call has arguments of its own."""

    def call(gateway, number):
        return gateway.invoke(name, {"number": number}, key=key_of(by), **body)

    return in_turn(gateways, calls, call)


def send_while_running(gateways, name, calls=20):
    """The status that the rollout came to, and the replies until then."""
    replies = []

    def stopped():
        replies.extend(send(gateways, name, calls))
        found = status(gateways[0], name)
        assert found["state"] != "running", found["reason"]
        return found

    return eventually(stopped, 120), replies


def wait_until_recorded(gateways, name, calls):
    def recorded():
        rows = gateways[0].get(f"/v1/audit?skill={name}&outcome=success&kind=call&limit=500").json
        return len(rows["records"]) >= calls

    eventually(recorded)


def record(gateways, name, calls):
    assert served(send(gateways, name, calls)) == {OLD}
    wait_until_recorded(gateways, name, calls)


def served(replies):
    """The versions that succeeded, and the codes of the errors."""
    return {reply.json["version"] if reply.code == "success" else reply.code for reply in replies}


def announced(hook, rollout, kind):
    """The data of the notification, once the webhook has taken it."""

    def find():
        events = (request.json for request in hook.requests if request.status < 300)
        wanted = f"rollout.{kind}", rollout["id"]
        return next((e["data"] for e in events if (e["type"], e["data"]["id"]) == wanted), None)

    return eventually(find, 90, f"the notification {kind}")
