"""What a config file would have done with a call of the audit log. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.secrets import MASK
from skillway.gateway.access.conditions import compiled
from skillway.gateway.access.config import Config
from skillway.gateway.access.grants import grants_of
from skillway.gateway.access.identity import Claims, Grants, Identity, Patterns, is_oidc_caller
from skillway.gateway.access.nesting import Purpose
from skillway.gateway.access.rule_set import Denied, RuleSet, SkillRules, described
from skillway.gateway.access.upstreams import Upstreams

# One record of `GET /v1/audit`.
Record = Mapping[str, Any]

_BEFORE_RULES = ("parse", "route")


class Outcome(StrEnum):
    ALLOWED = "allowed"
    DENIED = "denied"
    HELD = "held"
    # The record lacks something that a rule reads.
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Finding:
    """What the config would have done with one call, and why."""

    outcome: Outcome
    # The part of the file that decides, such as "rules.0".
    by: str = ""
    reason: str = ""


def reached_rules(record: Record) -> bool:
    """Whether the call got as far as the rules. An approved or repeated call counts only once."""
    repeated = record.get("replayed") or record.get("approval_id")
    own = record.get("purpose") not in (None, Purpose.COMPENSATION)
    invalid = record["outcome"] == "invalid_arguments" or record.get("stage") in _BEFORE_RULES
    return bool(record["version"]) and not (repeated or own or invalid)


class RuleTrial:
    """Tries a config's roles, upstreams and rules on records of the audit log."""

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
        # If roles were left out of the record, one of those may have allowed the skill.
        all_roles = not identity.verified or ("roles" in record and not record.get("roles_cut"))
        if self._config.authenticates and skill not in identity.grants.skills:
            if not all_roles:
                return Finding(Outcome.UNKNOWN, "roles", "Its token's roles were not all recorded.")
            return Finding(Outcome.DENIED, "roles", f"No role of {identity.caller} allows {skill}.")
        if self._upstreams.covers(skill) and not identity.verified:
            return Finding(Outcome.DENIED, "upstreams", "It came without a user's token.")
        if not self.has_rules(skill):
            return Finding(Outcome.ALLOWED)
        if contract is None:
            return Finding(Outcome.UNKNOWN, "rules", "Its version's contract cannot be read.")
        if lacking := _lacking(record, self._rules.of(skill), contract, all_roles):
            return Finding(Outcome.UNKNOWN, "rules", lacking)
        undoes = record.get("purpose") == Purpose.COMPENSATION
        arguments = record["arguments"] if isinstance(record["arguments"], dict) else {}
        verdict = self._rules.verdict(identity, contract, _plain(arguments), undoes)
        if isinstance(verdict, Denied):
            failed = verdict.failure and f"It cannot be evaluated: {verdict.failure}"
            return Finding(Outcome.DENIED, f"rules.{verdict.rule}", failed or verdict.message)
        if verdict is None:
            return Finding(Outcome.ALLOWED)
        return Finding(
            Outcome.HELD,
            ", ".join(f"rules.{n}" for n in verdict.rules),
            f"For {described(verdict.by)}.",
        )

    def unmatched(self, skills: Collection[str]) -> Iterator[str]:
        """Warns of patterns that match no skill, since a misspelt one silently guards nothing."""
        config = self._config
        places = [
            *((f"rules.{n}.skills", rule.skills) for n, rule in enumerate(config.rules)),
            *((f"upstreams.{name}.skills", each.skills) for name, each in config.upstreams.items()),
            *((f"roles.{name}.nested", role.nested) for name, role in config.roles.items()),
        ]
        for place, patterns in places:
            for pattern in patterns:
                if not any(map(Patterns([pattern]).__contains__, skills)):
                    yield f"{place}: {pattern!r} matches no skill that you can see."

    def unknown_fields(self, contracts: Iterable[Contract]) -> Iterator[str]:
        """Warns of unknown arguments, since a misspelt one in `has()` silently disables a rule."""
        declared: defaultdict[int, set[str]] = defaultdict(set)
        for contract in contracts:
            for rule in self._rules.of(contract.name).rules:
                declared[rule.number].update(contract.input_shape.declared)
        for number, names in sorted(declared.items()):
            for name in sorted(
                (compiled(self._config.rules[number].when).arguments or set()) - names
            ):
                yield f"rules.{number}.when: none of its skills has the argument {name!r}."

    def _identity(self, record: Record) -> Identity:
        caller, config = record["caller"], self._config
        if is_oidc_caller(caller):
            roles = tuple(record.get("roles", ()))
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
    if is_oidc_caller(record["caller"]):
        if own.claims is None:
            return "A rule reads `claims` as a whole, and only some are recorded."
        if missing := own.unrecorded(record.get("claims", {}), all_roles):
            return f"A rule reads {missing}, which the audit log does not have."
    return None


def _plain(value: Any) -> Any:
    """Turns any `Decimal` into a float, as the gateway has it when it applies rules."""
    return json_text.loads(json_text.encode(value))
