"""Turns a credential into an identity, under a config that may change while the gateway runs."""

import asyncio
import logging
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cachetools import TLRUCache

from skillway.contracts import json_text
from skillway.contracts.errors import Code, Refusal, SkillwayError, Stage
from skillway.contracts.limits import KIB, MIB
from skillway.gateway.access.config import Config
from skillway.gateway.access.config_file import LoadedConfig, key_digest, read_config
from skillway.gateway.access.grants import grants_of
from skillway.gateway.access.identity import (
    Claims,
    Grants,
    Identity,
    Patterns,
    Token,
    is_oidc_caller,
)
from skillway.gateway.access.oidc import KEYS_FRESH_SECONDS, Oidc
from skillway.gateway.access.rule_set import RuleSet
from skillway.gateway.access.targets import Target
from skillway.gateway.access.upstreams import Upstreams

log = logging.getLogger(__name__)

RELOAD_SECONDS = 1
LOCAL_CALLER = "local"
_NESTED_PREFIX = "nested."
_CHECKED_TOKEN_BYTES = 48 * MIB
_MOST_RECORDED_ROLES = 32
_EVERYTHING = Grants((), Patterns(["*"]), Patterns(["*"]), metrics=True)


class Access:
    """Authenticates requests, and holds the config in force with its rules and upstreams."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._oidc: Oidc | None = None
        self._nested: dict[str, Identity] = {}
        # Why the current file cannot be used, or "" if it can.
        self.config_problem = ""
        self._take(read_config(path) if path else LoadedConfig(Config(), {}))

    @property
    def config(self) -> Config:
        """The config in force. A reload replaces it."""
        return self._loaded.config

    @property
    def targets(self) -> Sequence[Target]:
        """Where notifications go under the config in force."""
        return self._loaded.targets

    async def authenticate(self, authorization: str | None, user: str | None) -> Identity:
        """`user` is the user that the caller claims to act for. A token's own user overrides it."""
        scheme, _, credential = (authorization or "").partition(" ")
        credential = credential.strip() if scheme.lower() == "bearer" else ""
        if credential.startswith(_NESTED_PREFIX):
            if nested := self._nested.get(credential):
                return nested
            raise _unauthenticated("The call that this token was made for has ended.")
        if self.open:
            return Identity(LOCAL_CALLER, user, _EVERYTHING)
        if not credential:
            raise _unauthenticated("Send a key, as in `Authorization: Bearer KEY`.")
        if caller := self._loaded.callers.get(key_digest(credential)):
            return Identity(caller, user, self._callers[caller])
        if self._oidc and credential.count(".") == 2:
            return self._checked.get(credential) or await self._check(self._oidc, credential)
        raise _unauthenticated("This key is not known. Ask the gateway's operators for one.")

    def recall(
        self,
        caller: str,
        user: str | None,
        roles: Sequence[str],
        claims: Mapping[str, Any] | None = None,
    ) -> Identity:
        """An identity that was authenticated earlier, with the rights that it has now."""
        if self.open:
            return Identity(caller, user, _EVERYTHING)
        if is_oidc_caller(caller) and self._oidc:
            return Identity(
                caller, user, self._grants(roles), claims=self._claims(claims or {}, tuple(roles))
            )
        return Identity(caller, user, self._callers.get(caller, Grants()))

    @contextmanager
    def nested_token(self, identity: Identity) -> Iterator[str]:
        """A credential for that identity, good on this gateway until the block ends."""
        token = _NESTED_PREFIX + secrets.token_urlsafe(24)
        self._nested[token] = identity
        try:
            yield token
        finally:
            del self._nested[token]

    async def reload(self) -> None:
        """Call every `RELOAD_SECONDS`. Rereading also catches a changed key file or symlink."""
        if self._path is None:
            return
        try:
            loaded = await asyncio.to_thread(read_config, self._path)
            if not (self.open or loaded.config.authenticates):
                raise SkillwayError(f"{self._path} has no callers, which would let anyone in.")
        except SkillwayError as error:
            if str(error) != self.config_problem:
                log.error("%s The earlier config stays in force.", error)
            self.config_problem = str(error)
            return
        self.config_problem = ""
        if loaded != self._loaded:
            self._take(loaded)
            log.info("Reloaded %s", self._path)

    def _take(self, loaded: LoadedConfig) -> None:
        config = loaded.config
        self._loaded = loaded
        self._by_roles: dict[tuple[str, ...], Grants] = {}
        self.open = not config.authenticates
        self.limits = config.all_limits()
        if config.oidc != (self._oidc.config if self._oidc else None):
            self._oidc = Oidc(config.oidc) if config.oidc else None
        self.rules = RuleSet(config.rules)
        self.upstreams = Upstreams(config, loaded.client_secrets)
        self._checked: TLRUCache[str, Identity] = TLRUCache(
            _CHECKED_TOKEN_BYTES, _trusted_until, time.time, _memory_of
        )
        self._callers = {
            name: grants_of(config, caller.roles, caller.rate_limits)
            for name, caller in config.callers.items()
        }

    async def _check(self, oidc: Oidc, text: str) -> Identity:
        found = await oidc.verify(text)
        grants, claims = self._grants(found.roles), self._claims(found.claims, found.roles)
        token = Token(text, found.expires_at)
        identity = Identity(found.caller, found.user, grants, None, claims, token)
        if oidc is self._oidc:
            self._checked[text] = identity
        return identity

    def _grants(self, roles: Sequence[str]) -> Grants:
        """The grants of a token's roles. Roles that the config does not declare are ignored."""
        config = self._loaded.config
        known = tuple(sorted(config.roles.keys() & roles))
        if known not in self._by_roles:
            self._by_roles[known] = grants_of(config, known, {})
        return self._by_roles[known]

    def _claims(self, claims: Mapping[str, Any], roles: tuple[str, ...]) -> Claims:
        names = self.config.oidc.pass_claims if self.config.oidc else []
        passed = {name: claims[name] for name in names if name in claims}
        read = claims.keys() if self.rules.claims is None else self.rules.claims
        recorded = {name: claims.get(name) for name in (*names, *sorted(read))}
        whole = self.rules.read_roles or len(roles) <= _MOST_RECORDED_ROLES
        return Claims(claims, json_text.dumps(passed) if passed else "", recorded, roles, whole)


def _trusted_until(_: str, identity: Identity, now: float) -> float:
    """When a checked token must be checked again, since its issuer may withdraw the key."""
    return min(identity.token.expires_at if identity.token else now, now + KEYS_FRESH_SECONDS)


def _memory_of(identity: Identity) -> int:
    return KIB + 4 * len(identity.token.text if identity.token else "")


def _unauthenticated(message: str) -> Refusal:
    return Refusal(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message)
