"""Describes scripted skills, serves them, and reads what a gateway has made of their calls."""

import json
from collections import Counter
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tools.harness.processes import eventually

SOURCE = Path(__file__).with_name("scripted_skills.py")
ANYTHING = {"type": "object", "additionalProperties": True}


def spec(name, version="1.0.0", effect="read", does=None, **fields):
    """A contract's fields, and the arguments that this version acts on in every call."""
    defaults = {"description": "A scripted skill.", "input_schema": ANYTHING, "confirm": False}
    given = {"name": name, "version": version, "effect": effect, "does": does or {}}
    return defaults | given | fields


def start(mesh, *specs):
    """One process for all of them. It does not wait."""
    return mesh.serve(SOURCE, env={"SKILLS": json.dumps(specs)}, wait=False)


def serve(mesh, gateway, *specs, instances=1):
    """Returns once the gateway has that many healthy instances of each."""
    processes = [start(mesh, *specs) for _ in range(instances)]
    for process in processes:
        process.wait_until(lambda: all_healthy(gateway, specs, instances))
    return processes[0]


def all_healthy(gateway, specs, instances=1):
    return all(gateway.healthy(s["name"], s["version"]) >= instances for s in specs)


def serve_stable(mesh, gateway, *specs, instances=1):
    """For a skill's first version, which must have the route before another one registers."""
    process = serve(mesh, gateway, *specs, instances=instances)
    for each in specs:
        gateway.wait_for(each["name"], each["version"])
    return process


def split(gateway, name, weights, **options):
    gateway.split(name, weights, **options)
    wait_for_weights(gateway, name, {version: w for version, w in weights.items() if w})


def wait_for_weights(gateway, name, weights):
    def check():
        assert gateway.weights(name) == weights
        return True

    eventually(check)


def start_rollout(gateway, name, version, **options):
    """It stays at its first step."""
    body = {"version": version, "soak": 3600, **options}
    reply = gateway.request("POST", f"/v1/skills/{name}/rollout", body)
    assert reply.status == 200, reply.text
    eventually(lambda: rollout(gateway, name).get("state") == "running")


def promote(gateway, name, version, **options):
    """Unlike a split, this does not mark the earlier version as rejected."""
    start_rollout(gateway, name, version, **options)
    assert gateway.request("POST", f"/v1/skills/{name}/rollout/promote").status == 200
    wait_for_weights(gateway, name, {version: 100})


def rollout(gateway, name):
    return gateway.get(f"/v1/skills/{name}/rollout").json


def served_by(gateway, name, calls=20, arguments=None):
    """Sends calls, and counts them by the version that succeeded or by the error's code."""
    replies = (gateway.invoke(name, arguments) for _ in range(calls))
    return Counter(r.json["version"] if r.code == "success" else r.code for r in replies)


def calls_counted(gateway, **labels):
    """The sum of `skillway_calls_total` over the series with these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(gateway.get("/metrics").text)
        for sample in family.samples
        if sample.name == "skillway_calls_total" and labels.items() <= sample.labels.items()
    )
