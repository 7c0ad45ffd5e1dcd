"""What the operator's `rules` say of a call. No I/O.

A rule that cannot be evaluated denies, so no input gets past a rule by breaking it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.gateway.access.conditions import (
    Condition,
    Facts,
    Fields,
    Unevaluable,
    any_of,
    compiled,
    union_of_fields,
)
from skillway.gateway.access.config import RuleConfig
from skillway.gateway.access.identity import Identity, Patterns
from skillway.gateway.access.rule_arguments import readings

# Rules run on the event loop, and this many values take about 30 ms.
MOST_VALUES = 50_000


@dataclass(frozen=True, slots=True)
class Denied:
    """A rule refuses the call."""

    # The rule's index in `rules`.
    rule: int
    message: str
    # Why the rule could not be evaluated, if that was the cause. It may quote the arguments.
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class NeedsApproval:
    """One or more rules hold the call for approval."""

    rules: tuple[int, ...]
    # The groups of approvers. The call needs an approval from each group.
    by: tuple[tuple[str, ...], ...]
    within: float


Verdict = Denied | NeedsApproval | None


@dataclass(frozen=True, slots=True)
class Rule:
    number: int
    config: RuleConfig
    condition: Condition


@dataclass(frozen=True, slots=True)
class SkillRules:
    """The rules of one skill, and all that they read."""

    rules: tuple[Rule, ...]
    arguments: Fields
    claims: Fields
    # All conditions joined by `||`. Most calls match no rule, which one evaluation then shows.
    any_holds: Condition | None

    def unrecorded(self, claims: Collection[str], all_roles: bool) -> str | None:
        """Names something that the rules read but an audit row lacks, given what the row has."""
        if missing := sorted((self.claims or frozenset()).difference(claims)):
            return f"the claim {missing[0]!r}"
        if not all_roles and any(rule.condition.reads_roles for rule in self.rules):
            return "all of its token's roles"
        return None


class RuleSet:
    """The compiled `rules` of one config."""

    def __init__(self, configs: Sequence[RuleConfig]) -> None:
        self._rules = [
            (Patterns(config.skills), Rule(number, config, compiled(config.when)))
            for number, config in enumerate(configs)
        ]
        conditions = [rule.condition for _, rule in self._rules]
        self.claims = union_of_fields(*(condition.claims for condition in conditions))
        self.read_roles = any(condition.reads_roles for condition in conditions)
        # Only registered skills are looked up, which bounds this cache.
        self._by_skill: dict[str, SkillRules] = {}

    def of(self, skill: str) -> SkillRules:
        if (found := self._by_skill.get(skill)) is None:
            rules = tuple(rule for skills, rule in self._rules if skill in skills)
            found = self._by_skill[skill] = SkillRules(
                rules,
                union_of_fields(*(rule.condition.arguments for rule in rules)),
                union_of_fields(*(rule.condition.claims for rule in rules)),
                any_of([rule.config.when for rule in rules]) if len(rules) > 1 else None,
            )
        return found

    def verdict(
        self,
        identity: Identity,
        contract: Contract,
        arguments: Mapping[str, Any],
        compensation: bool,
    ) -> Verdict:
        """Judges arguments that the contract accepts. Any denial wins over any approval."""
        own = self.of(contract.name)
        if not own.rules:
            return None
        if json_text.has_more_values(_only(own.arguments, arguments), MOST_VALUES):
            message = f"Rules read at most {MOST_VALUES:,} values of a call. Send fewer at a time."
            return Denied(own.rules[0].number, message, message)
        reading, *as_text = readings(contract.input_shape, arguments, own.arguments)
        facts = {
            "arguments": reading,
            "skill": contract.name,
            "caller": identity.caller,
            "user": identity.user,
            "user_verified": identity.verified,
            "roles": list(identity.roles),
            "claims": _only(own.claims, identity.claims.all),
            "compensation": compensation,
        }
        if own.any_holds and not as_text:
            try:
                if not own.any_holds.holds(facts):
                    return None
            except Unevaluable:
                pass
        return _decide(own.rules, [facts, *(facts | {"arguments": each} for each in as_text)])


def _decide(rules: Sequence[Rule], readings: Sequence[Facts]) -> Verdict:
    approvals = {}
    for rule in rules:
        config = rule.config
        try:
            holds = rule.condition.holds(readings[0])
        except Unevaluable as error:
            said = f" The rule says: {config.deny}" if config.deny else ""
            message = f"rules.{rule.number} cannot be evaluated for this call, so it is denied."
            return Denied(rule.number, message + said, str(error))
        if not (holds or (len(readings) > 1 and _holds_as_text(rule, readings[1]))):
            continue
        if config.approve is None:
            return Denied(rule.number, config.deny or "")
        approvals[rule.number] = config.approve
    if not approvals:
        return None
    by = dict.fromkeys(tuple(approval.by) for approval in approvals.values())
    within = min(approval.within for approval in approvals.values())
    return NeedsApproval(tuple(approvals), tuple(by), within)


def _holds_as_text(rule: Rule, facts: Facts) -> bool:
    """Tries the reading that keeps "007" as text. Here a failure does not deny the call."""
    try:
        return rule.condition.holds(facts)
    except Unevaluable:
        return False


def _only(fields: Fields, values: Mapping[str, Any]) -> dict[str, Any]:
    return dict(values) if fields is None else {n: values[n] for n in fields if n in values}


def described(groups: Sequence[Sequence[str]]) -> str:
    """Whose approval is needed, as in "role:manager or user:ada, and role:director"."""
    return ", and ".join(" or ".join(group) for group in groups)
