"""A replay catches a build that keeps its contract but computes a wrong total."""

from tools.demo.terminal import heading, run
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.processes import eventually

NAME = "price_quote"
SKILL = '''
    from uuid import uuid4
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    async def price_quote(units: int) -> dict[str, str | float]:
        """The price of so many units. Ten or more get 10% off."""
        share = {share} if units >= 10 else 1
        return {{"quote_id": uuid4().hex, "total": round(units * 4 * share, 2)}}
'''
GOOD, BAD = "9b1e07d", "4f2a9c1"
CALLS = 25


def tell(mesh: Mesh, gateway: Gateway) -> None:
    heading("A wrong answer is caught before any caller meets it")
    for build, share in ((GOOD, 0.9), (BAD, 0.1)):
        mesh.serve(mesh.write(f"price_{build}.py", SKILL.format(share=share)), "--build", build)
        gateway.wait_for(NAME, f"1.0.0+{build}")
    for units in range(1, CALLS + 1):
        gateway.invoke(NAME, {"units": units})
    print(f"Build {GOOD} has answered {CALLS} calls. Build {BAD} has the same contract and never")
    print("fails, but gives 90% off in place of 10%. Both put a random id in every answer.")
    run(gateway, "rollout", "start", NAME, f"+{BAD}", "--replay", "200")
    eventually(
        lambda: gateway.get(f"/v1/skills/{NAME}/rollout").json["state"] == "paused",
        what="the replay to pause the rollout",
    )
    run(gateway, "rollout", "status", NAME)
    print("\nIt names the total and not the id, and waits at weight 0 for someone to decide.")
