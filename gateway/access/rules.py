"""What an identity may do. A refusal is the same whether or not the skill exists."""

from skillway.contracts.contract import Contract, riskier
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access.identity import Identity
from skillway.gateway.access.nesting import Parent


def not_allowed(identity: Identity, skill: str, hint: str) -> Refusal:
    who = identity.user if identity.verified else identity.caller
    return forbidden(f"No role of {who} allows the skill {skill[:80]!r}.{hint}")


def require_admin(identity: Identity, skill: str) -> None:
    if skill not in identity.grants.admin:
        raise forbidden(f"This needs a role with `admin` over {skill!r}.")


def audited_skills(identity: Identity, skill: str | None) -> tuple[str, ...]:
    """The patterns of the skills whose audit records and usage the identity may read."""
    if skill:
        require_admin(identity, skill)
    elif not identity.grants.admin.patterns:
        raise forbidden("This needs a role with `admin`.")
    return identity.grants.admin.patterns


def require_declared(parent: Parent, skill: str) -> None:
    if skill not in parent.depends_on:
        raise forbidden(f"{parent.chain[-1]} may not call {skill!r}: add it to its depends_on.")
    if any(contract.name == skill for contract in parent.chain):
        raise forbidden(f"{skill} is already part of this call, and may not call itself.")


def require_no_riskier(parent: Parent, contract: Contract) -> None:
    caller = parent.chain[-1]
    if riskier(contract.effect, caller.effect):
        raise forbidden(
            f"{caller} has the effect {caller.effect} and may be retried, so it may not call "
            f"{contract}, whose effect is {contract.effect}."
        )


def forbidden(message: str) -> Refusal:
    return Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, message)
