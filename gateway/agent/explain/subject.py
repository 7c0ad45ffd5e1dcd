"""Whom an explanation is about, and who may ask about whom."""

from collections.abc import Sequence
from dataclasses import replace

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.gateway.access import rules
from skillway.gateway.access.access import LOCAL_CALLER, Access
from skillway.gateway.access.identity import Identity, is_oidc_caller

_OIDC_PREFIX = "oidc:"


def subject_of(
    access: Access, asker: Identity, caller: str | None, user: str | None, roles: Sequence[str]
) -> Identity:
    """The identity that the imagined chat has. Only an admin may name another than its own."""
    # A caller with a key may name any user in a chat too. A token has one user.
    own_user = not asker.verified or user in (None, asker.user)
    if caller in (None, asker.caller) and own_user and not roles:
        return replace(asker, user=user or asker.user)
    # This comes before any look-up, so that the error does not tell which callers exist.
    if not asker.grants.admin.patterns:
        raise rules.forbidden(
            "Asking as another caller or user, or with other roles, needs a role with `admin`."
        )
    if caller is None or is_oidc_caller(caller):
        return _signed_in(access, caller or (asker.caller if asker.verified else None), user, roles)
    if caller != asker.caller and caller not in access.config.callers:
        advice = (
            f"This gateway has no callers configured, so everyone is {LOCAL_CALLER!r}."
            if access.open
            else "Name one of the `callers` in the gateway's config file."
        )
        if access.config.oidc:
            advice += f" For a user who signs in, name {_OIDC_PREFIX}CLIENT and the user's roles."
        raise _invalid(f"There is no caller {caller!r}. {advice}")
    if roles:
        raise _invalid(
            f"The roles of {caller} are set by the gateway's config. Give roles only for a user "
            f"who signs in with a token, whose caller is {_OIDC_PREFIX}CLIENT."
        )
    return access.recall(caller, user, ())


def may_see(asker: Identity, skill: str) -> bool:
    return skill in asker.grants.skills or skill in asker.grants.admin


def _signed_in(
    access: Access, caller: str | None, user: str | None, roles: Sequence[str]
) -> Identity:
    config = access.config
    if config.oidc is None:
        raise _invalid(
            "Nobody signs in with a token here, since the gateway's config has no `oidc`. "
            "Name a caller with a key, and no roles."
        )
    caller = caller or _OIDC_PREFIX + (config.oidc.client_id or config.oidc.audience)
    if not caller.startswith(_OIDC_PREFIX):
        raise _invalid(f"There is no caller {caller!r}. A token's caller is {_OIDC_PREFIX}CLIENT.")
    if not roles:
        raise _invalid("The gateway learns a user's roles only from a token, so name the roles.")
    if unknown := [role for role in roles if role not in config.roles]:
        raise _invalid(
            f"There is no role {unknown[0][:80]!r}. Name one of the `roles` in the gateway's "
            "config file."
        )
    return access.recall(caller, user, roles)


def _invalid(message: str) -> Refusal:
    return Refusal(Code.INVALID_ARGUMENTS, Stage.PARSE, message)
