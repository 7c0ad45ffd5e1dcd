"""What rules decide for a call, and how a file with a wrong one is refused."""

import json
from decimal import Decimal
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from skillway import skill
from skillway.contracts.errors import SkillwayError
from skillway.gateway.access.conditions import compiled
from skillway.gateway.access.config import Config
from skillway.gateway.access.config_file import read_without_secrets
from skillway.gateway.access.grants import grants_of
from skillway.gateway.access.identity import Claims, Grants, Identity
from skillway.gateway.access.rule_set import MOST_VALUES, Denied, NeedsApproval, RuleSet


class Line(BaseModel):
    price: float
    count: int = 20


class Card(BaseModel):
    kind: Literal["card"]
    limit: int = 10


class Wire(BaseModel):
    kind: Literal["wire"]
    limit: int = 5000


class Node(BaseModel):
    size: int = 7
    children: list["Node"] = Field(default=[])


@skill(version="1.0.0")
def pay(
    amount: int = 2000,
    exact: Decimal = Decimal(0),
    code: int | str = 0,
    note: str | None = None,
    lines: list[Line] = [],  # noqa: B006
    pair: tuple[int, Line] | None = None,
    by_name: dict[str, Line] = {},  # noqa: B006
    way: Card | Wire | None = None,
    tree: Node | None = None,
) -> None:
    """Pay."""


ADA = Identity("oidc:app", "ada", Grants(("staff",)), claims=Claims({"tenant": "a", "big": 2**80}))
KEY = Identity("app", None, Grants())


def verdict(rules, arguments, identity=ADA, compensation=False):
    pay.contract.check_input(arguments)
    config = Config.model_validate({"rules": [{"skills": ["pay"], **rule} for rule in rules]})
    return RuleSet(config.rules).verdict(identity, pay.contract, arguments, compensation)


def outcome(when, arguments, **more):
    found = verdict([{"when": when, "deny": "No."}], arguments, **more)
    beside = {"when": "skill == '' // Never.", "deny": "Never."}
    assert verdict([{"when": when, "deny": "No."}, beside], arguments, **more) == found
    return "passes" if found is None else "fails" if found.failure else "holds"


@pytest.mark.parametrize(
    ("when", "arguments", "expected"),
    [
        ("arguments.amount > 1000", {"amount": 1000}, "passes"),
        ("arguments.amount > 1000", {"amount": 1001.0}, "holds"),
        ("arguments.amount > 1000", {}, "holds"),
        ("arguments['amount'] > 1000", {}, "holds"),
        ("arguments.exists(k, k == 'amount')", {}, "holds"),
        ("arguments.amount > 1000", {"amount": 10**30}, "fails"),
        ("arguments.exact > 1000", {"exact": "5000"}, "holds"),
        ("arguments.exact > 1000", {"exact": "1000.01"}, "holds"),
        ("arguments.exact > 1000", {"exact": "999.99"}, "passes"),
        ("arguments.exact > 1000", {}, "passes"),
        ("arguments.exact == 5000", {"exact": "5000.00"}, "holds"),
        ("arguments.exact / 100 > 5", {"exact": "599.00"}, "holds"),
        ("arguments.exact / 100 > 5", {"exact": 599}, "holds"),
        ("arguments.exact != 0", {"exact": "0"}, "passes"),
        ("!(arguments.exact in [10, 20])", {"exact": "20"}, "passes"),
        ("arguments.exact * 1.2 > 1000", {"exact": 900}, "holds"),
        ("size(arguments.lines) <= 0.5", {}, "holds"),
        (
            "arguments.lines.map(l, l.price * l.count).sum() > 99",
            {"lines": [{"price": 2.5}] * 2},
            "holds",
        ),
        ("arguments.lines.map(l, l.price).sum() > 99", {}, "passes"),
        ("arguments.code in [1, 7]", {"code": " 7"}, "holds"),
        ("arguments.code > 5", {"code": "1e999999999"}, "holds"),
        ("arguments.code == '007'", {"code": "007"}, "holds"),
        ("arguments.code > 5", {"code": "NaN"}, "fails"),
        ("arguments.note == '5'", {"note": "5"}, "holds"),
        ("arguments.note.startsWith('x')", {}, "fails"),
        ("arguments.nothing == 1", {}, "fails"),
        ("arguments.?nothing.orValue(1) == 2", {}, "passes"),
        (
            "arguments.lines.exists(l, l.price * l.count > 100)",
            {"lines": [{"price": 5.5}]},
            "holds",
        ),
        ("arguments.lines.exists(l, l.price * l.count > 100)", {"lines": [{"price": 5}]}, "passes"),
        ("arguments.pair[1].count == 20", {"pair": [1, {"price": 1}]}, "holds"),
        ("arguments.by_name.x.count == 20", {"by_name": {"x": {"price": 1}}}, "holds"),
        ("arguments.way.limit > 1000", {"way": {"kind": "wire"}}, "holds"),
        ("arguments.way.limit > 1000", {"way": {"kind": "card"}}, "passes"),
        ("arguments.tree.children[0].size == 7", {"tree": {"children": [{}]}}, "holds"),
        ("claims.tenant == 'a' && user == 'ada' && user_verified", {}, "holds"),
        ("'staff' in roles && caller == 'oidc:app' && skill == 'pay'", {}, "holds"),
        ("claims.region == 'eu'", {}, "fails"),
        ("compensation", {}, "passes"),
        ("arguments.note", {"note": "text"}, "fails"),
        ("arguments.lines.all(l, l.price < 2)", {"lines": [{"price": 1}] * 11_000}, "fails"),
        ("size(arguments.lines) < 0", {"lines": [{"price": 1}] * MOST_VALUES}, "fails"),
        ("arguments.amount < 0", {"lines": [{"price": 1}] * MOST_VALUES}, "passes"),
    ],
)
def test_a_rule_sees_the_arguments_as_the_skill_will(when, arguments, expected):
    assert outcome(when, arguments) == expected


def test_a_caller_with_a_key_has_no_claims_and_no_verified_user():
    assert outcome("claims.tenant == 'a'", {}, identity=KEY) == "fails"
    assert outcome("user == null && !user_verified", {}, identity=KEY) == "holds"
    assert outcome("compensation", {}, compensation=True) == "holds"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.decimals(-(10**6), 10**6, places=2), st.booleans())
def test_a_decimal_is_judged_by_its_value_however_it_is_sent(value, as_text):
    sent = f"{value:f}" if as_text else float(value)
    expected = "holds" if value > 1000 else "passes"
    assert outcome("arguments.exact > 1000", {"exact": sent}) == expected


def test_a_denial_wins_and_each_approval_is_needed():
    manager = {"approve": {"by": ["role:manager"], "within": "48h"}}
    director = {"when": "arguments.amount > 5", "approve": {"by": ["user:d"], "within": "1h"}}
    rules = [manager, director, {"when": "arguments.amount > 9", "deny": "Too much."}]
    assert verdict(rules, {"amount": 1}) == NeedsApproval((0,), (("role:manager",),), 48 * 3600)
    both = NeedsApproval((0, 1), (("role:manager",), ("user:d",)), 3600)
    assert verdict(rules, {"amount": 6}) == both
    assert verdict(rules, {"amount": 10}) == Denied(2, "Too much.")
    assert isinstance(verdict([manager | {"when": "claims.x"}], {}), Denied)


@pytest.mark.parametrize(
    ("when", "fields"),
    [
        ("claims.a == claims['b-c'] && !('d' in claims) && has(claims.e)", {"a", "b-c", "d", "e"}),
        ("claims.a.startsWith('x')", {"a"}),
        ("claims.size() > 1", None),
        ("claims[skill] == 1", None),
        ("skill + 'a' in claims", None),
        ("[claims][0].a == claims.b", None),
        ("true", set()),
    ],
)
def test_only_a_plain_use_of_a_field_leaves_the_others_out(when, fields):
    assert compiled(when).claims == fields


FILE = """\
callers: {app: {key_env: KEY, roles: [staff]}}
roles: {staff: {skills: [pay]}}
rules:
  - skills: [pay]
    %s
    %s
"""


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("deny: No way", "when: argument.x > 1", "line 6: .*undeclared.*the variables are skill"),
        ("when: arguments.x >", "deny: No way", "line 5: .*character 14, Syntax error"),
        ("when: 1 + 1", "deny: No way", "line 5: .*not a condition"),
        ("when: skill.matches('(')", "deny: No way", "line 5: .*invalid regular expression"),
        ("when: true", "", "line 4: .*either deny"),
        ("when: true", "approve: {by: [manager]}", "line 6: .*role:NAME"),
        ("when: true", "approve: {by: ['role:boss']}", "line 6: .*has no 'boss'"),
        ("when: true", "approve: {by: ['user:ada']}", "line 6: .*takes `oidc`"),
        ("when: true", "approve: {by: ['caller:x']}", "line 6: .*`callers` has no 'x'"),
        ("when: true", "approve: {by: ['role:staff'], within: 90d}", "line 6: .*30 days"),
        ("when: true", "approve: {by: ['role:staff'], withn: 1d}", "line 6: .*use within"),
        ("when:\u00a0true", "deny: No way", "Line 5 has a no-break space at character 10"),
        ("when: user ==\u00a0null", "deny: No way", "line 5: .*Line 5 has a no-break space"),
        ("when: ! user_verified", "deny: No way", "line 5: .*double quotes"),
        ("when: !user_verified", "deny: No way", "line 5: .*double quotes"),
        ("when: skill.startswith('a')", "deny: No way", "line 5: .*no such function"),
        ("if: true", "deny: No way", "line 5: .*no such key"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_line(tmp_path, first, second, expected):
    (path := tmp_path / "config.yaml").write_text(FILE % (first, second))
    with pytest.raises(SkillwayError, match=expected):
        read_without_secrets(path)


@pytest.mark.parametrize(
    ("upstream", "expected"),
    [({}, "audience, or its scope"), ({"audience": "skillway"}, "pose as its user")],
)
def test_an_upstream_must_name_a_service_other_than_the_gateway(tmp_path, upstream, expected):
    upstream |= {"skills": ["crm_*"], "client_id": "gateway", "client_secret_env": "SECRET"}
    oidc = {"issuer": "https://login.example.com", "audience": "skillway"}
    (path := tmp_path / "c.yaml").write_text(
        json.dumps({"oidc": oidc, "upstreams": {"c": upstream}})
    )
    with pytest.raises(SkillwayError, match=expected):
        read_without_secrets(path)


@pytest.mark.parametrize(
    ("roles", "direct"),
    [
        ([{"skills": ["order"], "nested": ["pay_*"]}], {"order"}),
        ([{"skills": ["*"], "nested": ["pay_*"]}], {"order"}),
        ([{"skills": ["order"], "nested": ["*"]}], {"order"}),
        ([{"skills": ["order", "pay_look"], "nested": ["pay_*"]}], {"order", "pay_look"}),
        ([{"skills": ["order", "pay_*"], "nested": ["pay_*"]}], {"order"}),
        ([{"skills": ["*"], "nested": ["pay_*"]}, {"skills": ["pay_take"]}], {"order", "pay_take"}),
    ],
)
def test_nested_skills_are_open_to_workflows_alone(roles, direct):
    config = Config.model_validate({"roles": {str(n): role for n, role in enumerate(roles)}})
    grants, names = grants_of(config, list(config.roles), {}), {"order", "pay_look", "pay_take"}
    assert {name for name in names if name in grants.skills} == direct
    assert all(name in grants.in_workflow.skills for name in names)
