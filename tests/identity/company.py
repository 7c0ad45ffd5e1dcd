"""A company with staff, managers, rules and an upstream, and ways to act in it."""

import json
import secrets
from pathlib import Path

from tools.harness.processes import eventually

SKILLS = Path(__file__).with_name("company_skills.py")
NAMES = (
    *("refund", "refund_in_full", "refund_by_hand", "payment_charge"),
    *("lookup", "crm_read", "crm_write", "order", "basket"),
)
SECRETS = {"OPS": "ops", "DESK": "desk", "BACK_OFFICE": "back-office", "CRM": "gateway-secret"}
RULED = ["refund*", "payment_*", "crm_*", "quote"]
DENIAL = "Nobody may move that much."
SMALL, LARGE, HUGE = 5, 5_000, 20_000
RULES = [
    {"skills": RULED, "when": "arguments.amount > 10000 && !compensation", "deny": DENIAL},
    {"skills": RULED, "when": "arguments.amount > 1000", "approve": {"by": ["role:manager"]}},
]


def config(issuer):
    return {
        "oidc": {"issuer": issuer.url, "audience": "skillway"},
        "callers": {
            "ops": {"key_env": "OPS", "roles": ["operator"]},
            "desk": {"key_env": "DESK", "roles": ["staff", "manager"]},
            "back_office": {"key_env": "BACK_OFFICE", "roles": ["manager"]},
        },
        "roles": {
            "operator": {"skills": ["*"], "admin": True},
            "staff": {
                "skills": ["*"],
                "nested": ["payment_*"],
                "user_rate_limits": {"lookup": "2/hour"},
            },
            "manager": {},
            "auditor": {},
        },
        "upstreams": {
            "crm": {
                "skills": ["crm_*"],
                "client_id": "gateway",
                "client_secret_env": "CRM",
                "audience": "crm",
            }
        },
        "rules": RULES,
    }


def unique():
    return secrets.token_hex(6)


class Company:
    def __init__(self, mesh, issuer, *options, store=None, **sections):
        self.mesh, self.issuer = mesh, issuer
        self._options, self._store = options, store
        self._config = config(issuer) | sections
        self._path = self._write()
        self.skills = mesh.serve(SKILLS, wait=False)
        self.gateway = self.another_gateway()

    def another_gateway(self):
        options = "--config", self._path, *self._options
        gateway = self.mesh.gateway(*options, store=self._store, env=SECRETS, key="ops")
        for name in NAMES:
            gateway.wait_for(name)
        return gateway

    def reload(self, **sections):
        """Puts the first config in force, with these sections in place of its own."""
        process, earlier = self.gateway.process, self._path.read_text()
        before = process.log.count("Reloaded")
        if self._write(**sections).read_text() != earlier:
            eventually(lambda: process.log.count("Reloaded") > before, what="a reload")

    def staff(self, user=None, **claims):
        """The token of a member of staff, a new one unless it is named."""
        return self.issuer.token(**({"sub": user or unique(), "roles": ["staff"]} | claims))

    def manager(self, user="meg"):
        return self.staff(user, roles=["manager"])

    def runs(self, label):
        path = self.mesh.folder / f"{label}.runs"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def hold(self, key, skill="refund", headers=None, gateway=None, **arguments):
        """The id of a large call's approval, and the label of its runs."""
        arguments = {"label": unique(), "amount": LARGE, **arguments}
        reply = (gateway or self.gateway).invoke(skill, arguments, headers, key=key)
        assert reply.code == "approval_required", reply.text
        return reply.json["error"]["approval_id"], arguments["label"]

    def answer(self, approval, key, approve=True, headers=None, gateway=None):
        body = {} if approve is None else {"approve": approve}
        path = f"/v1/approvals/{approval}"
        return (gateway or self.gateway).request("POST", path, body, headers, key=key)

    def status(self, approval, key, gateway=None):
        reply = (gateway or self.gateway).get(f"/v1/approvals/{approval}", key=key)
        assert reply.status == 200, reply.text
        return reply.json

    def result(self, approval, key, gateway=None):
        return eventually(lambda: self.status(approval, key, gateway).get("result"), 30, "a result")

    def _write(self, **sections):
        # Replaced in one step, so that a gateway never reads half of it.
        new = self.mesh.write("new.yaml", json.dumps(self._config | sections))
        return new.replace(self.mesh.folder / "config.yaml")
