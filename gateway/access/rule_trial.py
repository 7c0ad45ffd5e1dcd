"""What a config file would have done with a call of the audit log. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.secrets import MASK
from skillway.gateway.access.config import Config
from skillway.gateway.access.grants import grants_of
from skillway.gateway.access.identity import Claims, Grants, Identity, has_token
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rule_set import Denied, RuleSet, SkillRules
from skillway.gateway.access.upstreams import Upstreams

# One record of `GET /v1/audit`.
Record = Mapping[str, Any]

_BEFORE_RULES = ("parse", "route")


class Fate(StrEnum):
    ALLOWED = "allowed"
    DENIED = "denied"
    HELD = "held"
    # The record lacks something that a rule reads.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Finding:
    fate: Fate
    # The part of the file that decides, such as "rules.0".
    by: str = ""
    reason: str = ""


def reached_rules(record: Record) -> bool:
    """False also for the second record of a call, as when it is approved or repeated."""
    repeated = record.get("replayed") or record.get("approval_id")
    own = record.get("purpose") not in (None, Purpose.COMPENSATION)
    invalid = record["outcome"] == "invalid_arguments" or record.get("stage") in _BEFORE_RULES
    return bool(record["version"]) and not (repeated or own or invalid)


class RuleTrial:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._rules = RuleSet(config.rules)
        self._upstreams = Upstreams(config, {})
        self._grants: dict[tuple[str, ...], Grants] = {}

    def has_rules(self, skill: str) -> bool:
        return bool(self._rules.of(skill).rules)

    def judge(self, record: Record, contract: Contract | None) -> Finding:
        """`contract` is None if its version is gone. Only a skill with rules needs one."""
        skill, identity = record["skill"], self._identity(record)
        # Without all of a token's roles, the one that allows the skill may be among the missing.
        all_roles = not identity.verified or ("roles" in record and not record.get("roles_cut"))
        if self._config.authenticates and skill not in identity.grants.skills:
            if not all_roles:
                return Finding(Fate.UNKNOWN, "roles", "Its token's roles were not all recorded.")
            return Finding(Fate.DENIED, "roles", f"No role of {identity.caller} allows {skill}.")
        if self._upstreams.cover(skill) and not identity.verified:
            return Finding(Fate.DENIED, "upstreams", "It came without a user's token.")
        if not self.has_rules(skill):
            return Finding(Fate.ALLOWED)
        if contract is None:
            return Finding(Fate.UNKNOWN, "rules", "Its version's contract cannot be read.")
        if lacking := _lacking(record, self._rules.of(skill), contract, all_roles):
            return Finding(Fate.UNKNOWN, "rules", lacking)
        undoes = record.get("purpose") == Purpose.COMPENSATION
        arguments = record["arguments"] if isinstance(record["arguments"], dict) else {}
        verdict = self._rules.verdict(identity, contract, _plain(arguments), undoes)
        if isinstance(verdict, Denied):
            failed = verdict.failure and f"It cannot be evaluated: {verdict.failure}"
            return Finding(Fate.DENIED, f"rules.{verdict.rule}", failed or verdict.message)
        if verdict is None:
            return Finding(Fate.ALLOWED)
        who = ", and ".join(" or ".join(group) for group in verdict.by)
        return Finding(Fate.HELD, ", ".join(f"rules.{n}" for n in verdict.rules), f"For {who}.")

    def _identity(self, record: Record) -> Identity:
        caller, config = record["caller"], self._config
        if has_token(caller):
            named = self._rules.roles.union(config.roles)
            roles = tuple(sorted(named.intersection(record.get("roles", ()))))
        else:
            roles = tuple(config.callers[caller].roles) if caller in config.callers else ()
        if roles not in self._grants:
            self._grants[roles] = grants_of(config, roles, {})
        grants = self._grants[roles].in_workflow if record.get("parent") else self._grants[roles]
        claims = {n: value for n, value in record.get("claims", {}).items() if value is not None}
        return Identity(caller, record["user"], grants, claims=Claims(_plain(claims)))


def _lacking(record: Record, own: SkillRules, contract: Contract, all_roles: bool) -> str | None:
    arguments = record["arguments"]
    if own.arguments != frozenset():
        if not isinstance(arguments, dict):
            return "Its arguments were cut."
        read = [arguments.get(name) for name in own.arguments or arguments]
        if contract.has_secrets and f'"{MASK}"' in json_text.dumps(read):
            return "A rule reads an argument that is masked."
    if has_token(record["caller"]):
        if own.claims is None:
            return "A rule reads `claims` as a whole, and only some are recorded."
        if missing := sorted(own.claims - record.get("claims", {}).keys()):
            return f"The claim {missing[0]!r} was not recorded. Add it to oidc.pass_claims first."
    if not all_roles and any(rule.condition.roles for rule in own.rules):
        return "Its token's roles were not all recorded."
    return None


def _plain(value: Any) -> Any:
    """With fractions as the gateway reads them, whatever the record was read with."""
    return json_text.loads(json_text.encode(value))
