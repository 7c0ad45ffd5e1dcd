"""A gateway with callers, in front of shop_skills.py."""

from pathlib import Path

from tools.harness.processes import eventually

SKILLS = Path(__file__).with_name("shop_skills.py")
CONFIG = """
    callers:
      ops: {key_env: OPS_KEY, roles: [operator]}
      clerk: {key_env: CLERK_KEY, roles: [till]}
      prometheus: {key_env: METRICS_KEY, roles: [monitor]}
    roles:
      operator: {skills: ["*"], admin: true}
      till: {skills: [refund, echo]}
      monitor: {metrics: true}
"""
KEYS = {"OPS_KEY": "ops-key", "CLERK_KEY": "clerk-key", "METRICS_KEY": "metrics-key"}


def open_shop(mesh, *options, env=None):
    """The gateway sends the operator's key. stock_level 1.0.0 has all calls."""
    config, env = mesh.write("gateway.yaml", CONFIG), env or {}
    gateway = mesh.gateway("--config", config, *options, key="ops-key", env=KEYS | env, wait=False)
    mesh.serve(SKILLS, env=env)
    gateway.wait_until_ready()
    for name in ("echo", "refund", "checkout", "dawdle"):
        gateway.wait_for(name)
    eventually(lambda: gateway.healthy("stock_level") == 2)
    gateway.split("stock_level", {"1.0.0": 100}, allow_breaking=True)
    return gateway
