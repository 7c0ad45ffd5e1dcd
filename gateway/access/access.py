"""Turns a credential into an identity, under a config that may change while the gateway runs."""

import asyncio
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import limits

from skillway.contracts.errors import Code, Refusal, SkillwayError, Stage
from skillway.gateway.access.config import Config
from skillway.gateway.access.config_file import LoadedConfig, key_digest, read_config
from skillway.gateway.access.identity import Grants, Identity, Patterns
from skillway.gateway.access.oidc import Oidc
from skillway.gateway.access.targets import Target

log = logging.getLogger(__name__)

RELOAD_SECONDS = 1
LOCAL_CALLER = "local"
_NESTED_PREFIX = "nested."
_EVERYTHING = Grants((), Patterns(["*"]), Patterns(["*"]), metrics=True)


class Access:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._oidc: Oidc | None = None
        self._nested: dict[str, Identity] = {}
        # Why the file as it is now cannot be used, if it cannot.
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
        """`user` is whom the caller says it acts for. A token's own user overrides it."""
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
            claims = await self._oidc.claims(credential)
            return Identity(claims.caller, claims.user, self._grants(claims.roles))
        raise _unauthenticated("This key is not known. Ask the gateway's operators for one.")

    def recall(self, caller: str, user: str | None, roles: Sequence[str]) -> Identity:
        """An identity that was authenticated earlier, with the rights that it has now."""
        if self.open:
            return Identity(caller, user, _EVERYTHING)
        if ":" in caller and self._oidc:
            return Identity(caller, user, self._grants(roles))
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
        """Call every `RELOAD_SECONDS`. Reading anew also notices a key's file, or a new link."""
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
        self._callers = {
            name: _grants(config, caller.roles, caller.rate_limits)
            for name, caller in config.callers.items()
        }

    def _grants(self, roles: Sequence[str]) -> Grants:
        config = self._loaded.config
        known = tuple(sorted(config.roles.keys() & roles))
        if known not in self._by_roles:
            self._by_roles[known] = _grants(config, known, {})
        return self._by_roles[known]


def _grants(config: Config, names: Sequence[str], own_rates: dict[str, str]) -> Grants:
    roles = [config.roles[name] for name in names]
    rates = [*own_rates.items(), *(rate for role in roles for rate in role.rate_limits.items())]
    return Grants(
        tuple(names),
        Patterns(pattern for role in roles for pattern in role.skills),
        Patterns(pattern for role in roles if role.admin for pattern in role.skills),
        any(role.metrics for role in roles),
        tuple(
            (Patterns([names]), rate) for names, text in rates for rate in limits.parse_many(text)
        ),
    )


def _unauthenticated(message: str) -> Refusal:
    return Refusal(Code.UNAUTHENTICATED, Stage.AUTHORIZE, message)
