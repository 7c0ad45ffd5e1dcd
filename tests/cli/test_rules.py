"""`skillway rules test` against a gateway's real audit log."""

import json

from tests.support.issuer import AUDIENCE, Issuer

SKILLS = '''
    from pydantic import SecretStr
    from skillway import skill

    @skill(version="1.0.0", effect="write")
    def refund(tenant: str, amount: float = 2000) -> str:
        """Refund."""
        return "done"

    @skill(version="1.0.0", effect="read")
    def sign_on(pin: SecretStr) -> str:
        """Sign on."""
        return "done"
'''


def test_it_tells_what_the_file_then_really_does_and_what_it_cannot_know(mesh):
    with Issuer() as issuer:
        live = {
            "oidc": {"issuer": issuer.url, "audience": AUDIENCE, "pass_claims": ["tenant"]},
            "callers": {"ops": {"key_env": "KEY", "roles": ["operator"]}},
            "roles": {"staff": {"skills": ["*"]}, "operator": {"skills": ["*"], "admin": True}},
        }
        mesh.serve(mesh.write("skills.py", SKILLS))
        path = mesh.write("live.yaml", json.dumps(live))
        gateway = mesh.gateway("--config", path, env={"KEY": "ops"}, key="ops")
        gateway.wait_for("refund")
        ada = issuer.token(roles=["staff"], tenant="a", region="eu")
        temp = issuer.token(roles=["staff", "temp"], tenant="a", sub="tim")
        calls = [
            (ada, {"tenant": "a", "amount": 10.5}),
            (ada, {"tenant": "b", "amount": 10}),
            (ada, {"tenant": "a"}),
            (temp, {"tenant": "a", "amount": 1}),
            ("ops", {"tenant": "a", "amount": 1}),
        ]
        traces = [gateway.invoke("refund", sent, key=key).json["trace_id"] for key, sent in calls]
        assert gateway.invoke("refund", {"amount": "x"}).code == "invalid_arguments"
        assert gateway.invoke("sign_on", {"pin": "1234"}, key=ada).code == "success"

        def tried(*rules):
            file = mesh.write("new.yaml", json.dumps(live | {"rules": rules}))
            return json.loads(gateway.cli("rules", "test", file, "--json").stdout), file

        report, _ = tried(
            {"skills": ["refund"], "when": "claims.region == 'us'", "deny": "No."},
            {"skills": ["sign_on"], "when": "arguments.pin == '1234'", "deny": "No."},
        )
        assert (report["tested"], report["unknown"], report["denied"]) == (6, 5, 1)

        report, _ = tried(
            {"skills": ["refunds", "refund"], "when": "has(arguments.amuont)", "deny": "No."},
            {"skills": ["refund"], "when": "roles.exists(r, r.startsWith('te'))", "deny": "No."},
        )
        assert [call["user"] for call in report["calls"]] == ["tim"]
        assert report["warnings"] == [
            "rules.0.skills: 'refunds' matches no skill that you can see.",
            "rules.0.when: none of its skills has the argument 'amuont'.",
        ]

        report, file = tried(
            {"skills": ["refund"], "when": "arguments.tenant != claims.tenant", "deny": "Own."},
            {
                "skills": ["refund"],
                "when": "roles.exists(r, r.startsWith('te'))",
                "deny": "Not you.",
            },
            {"skills": ["*d"], "when": "arguments.amount > 1000", "approve": {"by": ["user:m"]}},
        )
        verdicts = {call["trace_id"]: call["verdict"] for call in report["calls"]}
        assert [verdicts.get(t) for t in traces] == [None, "denied", "held", "denied", "denied"]
        said = gateway.cli("rules", "test", file).stdout
        assert "Of the latest 6 calls: 3 denied, 1 held, 2 allowed." in said
        assert "It cannot be evaluated" in said

        ruled = mesh.gateway("--config", file, env={"KEY": "ops"}, key="ops")
        codes = [ruled.invoke("refund", sent, key=key).code for key, sent in calls]
        assert codes == ["success", "forbidden", "approval_required", "forbidden", "forbidden"]
