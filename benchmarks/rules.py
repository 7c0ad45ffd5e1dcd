"""What 50 rules, of which three match the skill, add to the cost of a call."""

import json
from dataclasses import replace
from pathlib import Path

from benchmarks import contenders, speed
from tools.harness.mesh import Mesh

_OWN = ("arguments.a > 1000000", "arguments.b < 0 && !('all' in roles)", "user_verified")


def run(folder: Path) -> None:
    rules = [{"skills": ["plus"], "when": when, "deny": "No."} for when in _OWN]
    rules += [
        {"skills": [f"other_{n}_*"], "when": f"arguments.amount > {n}", "deny": "No."}
        for n in range(50 - len(rules))
    ]
    with Mesh(folder) as mesh:
        plain, _ = contenders.start_skillway(mesh)
        config = mesh.write("rules.yaml", f"{contenders.CONFIG}rules: {json.dumps(rules)}")
        ruled = mesh.gateway("--config", config, env={"KEY": contenders.KEY}, key=contenders.KEY)
        assert ruled.invoke("plus", {"a": 2_000_000, "b": 1}).code == "forbidden"
        without = contenders.fronts(plain)
        ruled_fronts = [replace(c, name=f"{c.name}, rules") for c in contenders.fronts(ruled)]
        measured = speed.rounds(
            [c for pair in zip(without, ruled_fronts, strict=True) for c in pair], 64
        )
    for front in without:
        cost = speed.ratio(measured, f"{front.name}, rules", front.name, "cpu_us")
        print(f"CPU a call, {front.name}: {cost:.2f} times that with no rules")
