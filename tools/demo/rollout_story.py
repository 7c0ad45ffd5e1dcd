"""Two rollouts of one skill: a version that misleads its callers, and then a good one."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from tools.demo.terminal import heading, run
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh

NAME = "parcel_status"
SKILL = '''
    from typing import Annotated
    from pydantic import Field
    from skillway import skill

    Code = Annotated[str, Field(pattern="^[A-Z]{{2}}[0-9]{{6}}$")]

    @skill(version="{version}", effect="read")
    async def parcel_status(code: Code) -> dict[str, str]:
        """{description}"""
        return {{"code": code, "status": "on its way"}}
'''
DESCRIPTIONS = {
    "1.0.0": "Where a parcel is, by a code like SF123456.",
    "1.1.0": "Where a parcel is, by a code like SF-123-456.",
    "1.2.0": "Where a parcel is now, by its tracking code, like SF123456.",
}


def tell(mesh: Mesh, gateway: Gateway) -> None:
    heading("A version that misleads a model is rolled back, and a good one promoted")
    for version, description in DESCRIPTIONS.items():
        source = SKILL.format(version=version, description=description)
        mesh.serve(mesh.write(f"parcel_{version.replace('.', '_')}.py", source))
        gateway.wait_for(NAME, version)
    print("A scripted agent stands in for a model: it copies the example in a description.")
    print("Version 1.1.0 has the same code as 1.0.0. Only that example changed, and it is wrong.")
    run(gateway, "diff", NAME, "1.0.0", "1.1.0")
    _roll_out(gateway, "1.1.0", expected="rolled_back")
    print("\nIt never failed a call that reached it. Version 1.2.0 gets the wording right.")
    _roll_out(gateway, "1.2.0", expected="promoted")
    run(gateway, "history", NAME)


def _roll_out(gateway: Gateway, version: str, expected: str) -> None:
    run(gateway, "rollout", "start", NAME, version, "--steps", "20,50,100", "--soak", "1")
    sessions = (f"{version}-{number}" for number in count())
    with ThreadPoolExecutor(4) as agents:
        for _ in range(1000):
            list(agents.map(lambda session: _ask(gateway, session), map(next, [sessions] * 20)))
            if (state := gateway.get(f"/v1/skills/{NAME}/rollout").json["state"]) != "running":
                break
    run(gateway, "rollout", "status", NAME)
    if state != expected:
        raise RuntimeError(f"The rollout of {version} is {state}, not {expected}.")


def _ask(gateway: Gateway, session: str) -> None:
    tools = gateway.get(f"/v1/tools?session={session}").json["tools"]
    [tool] = (tool["function"] for tool in tools if tool["function"]["name"] == NAME)
    [example] = re.findall(r"like (\S+)\.", tool["description"])
    function = {"name": NAME, "arguments": json.dumps({"code": example})}
    call = {"id": "1", "type": "function", "function": function}
    gateway.request("POST", "/v1/tool_calls", {"tool_calls": [call], "session": session})
