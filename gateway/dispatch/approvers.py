"""Who may see a held call, and whose yes counts. No I/O.

A call that a rule holds needs a second person. Its asker is not one, through whichever client or
key, and a user counts only if a token proves them.
"""

from dataclasses import replace

from skillway.gateway.access.identity import Identity, is_oidc_caller
from skillway.gateway.access.rule_set import described
from skillway.gateway.store.held_call import Approver, HeldCall


def names_of(identity: Identity) -> tuple[str, ...]:
    """What a rule's `by` may call this identity."""
    user = [f"user:{identity.user}"] if identity.verified else []
    return f"caller:{identity.caller}", *user, *(f"role:{role}" for role in identity.grants.roles)


def is_asker(identity: Identity, held: HeldCall) -> bool:
    grants = identity.grants.in_workflow if held.nested else identity.grants
    # A verified user is the same person through every client.
    any_client = identity.verified and is_oidc_caller(held.caller)
    same = identity.user == held.user and (any_client or identity.caller == held.caller)
    return same and held.skill in grants.skills and not identity.parent


def is_approver(identity: Identity, held: HeldCall) -> bool:
    """Whether someone other than the asker may answer it."""
    if identity.parent:
        return False
    if not held.by:
        return held.skill in identity.grants.admin
    names = set(names_of(identity))
    return _is_second_person(identity, held) and any(names.intersection(g) for g in held.by)


def may_see(identity: Identity, held: HeldCall) -> bool:
    admin = held.skill in identity.grants.admin and not identity.parent
    return admin or is_asker(identity, held) or is_approver(identity, held)


def may_approve(identity: Identity, held: HeldCall) -> bool:
    """Whether its yes would move the call on."""
    if held.approved:
        return is_asker(identity, held)
    if not held.by:
        return may_decline(identity, held)
    names = set(names_of(identity))
    return is_approver(identity, held) and any(map(names.intersection, held.unmet(held.by)))


def may_decline(identity: Identity, held: HeldCall) -> bool:
    return is_asker(identity, held) or is_approver(identity, held)


def with_yes(identity: Identity, held: HeldCall) -> HeldCall:
    if held.by and not held.approved:
        approver = Approver(identity.caller, identity.user, names_of(identity))
        held = replace(held, approvers=(*held.approvers, approver))
    return replace(held, approved=not held.unmet(held.by))


def waited_for(held: HeldCall) -> str:
    unmet = held.unmet(held.by)
    return f"approval by {described(unmet)}" if unmet else "a person's yes"


def _is_second_person(identity: Identity, held: HeldCall) -> bool:
    if not identity.verified and identity.caller == held.caller:
        return False
    # Callers that name their users may not spell them as the issuer does.
    return not (identity.user and held.user and identity.user.casefold() == held.user.casefold())
