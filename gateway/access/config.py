"""What the gateway's config file may say."""

from dataclasses import fields
from typing import Annotated, Self
from urllib.parse import urlsplit

import limits
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from skillway.contracts.contract import NAME
from skillway.contracts.limits import MESSAGE_BYTES, MIB, Limits
from skillway.gateway.access.identity import Patterns
from skillway.transport.network import is_loopback

_LEAST_IN_FLIGHT = 8 * MIB


def _pattern(text: str) -> str:
    if not NAME.fullmatch(text.replace("*", "a")) or text.count("*") > 3:
        raise ValueError(f"{text!r} is not a skill's name, or one with up to three * for any text")
    return text


def _rate(text: str) -> str:
    try:
        limits.parse_many(text)
    except ValueError:
        raise ValueError(f'{text!r} is not a rate such as "100/minute"') from None
    return text


def secure_url(text: str) -> str:
    url = urlsplit(text)
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback(url.hostname or "")):
        raise ValueError(f"{text!r} must start with https://")
    return text


def _limits(values: dict[str, int]) -> dict[str, int]:
    known = [spec.name for spec in fields(Limits)]
    for name in values.keys() - known:
        raise ValueError(f"there is no limit {name!r}; there are {', '.join(known)}")
    for name, value in values.items():
        if name != "bytes_in_flight" and value > MESSAGE_BYTES // 2:
            raise ValueError(f"{name} must be at most {MESSAGE_BYTES // 2}")
    if values.get("bytes_in_flight", _LEAST_IN_FLIGHT) < _LEAST_IN_FLIGHT:
        raise ValueError(f"bytes_in_flight is in bytes, and must be at least {_LEAST_IN_FLIGHT}")
    return values


Pattern = Annotated[str, AfterValidator(_pattern)]
RateLimits = dict[Pattern, Annotated[str, AfterValidator(_rate)]]
Url = Annotated[str, AfterValidator(secure_url)]
# Without a colon, so that no name here is that of a caller with a token.
Name = Annotated[str, Field(pattern=r"^[\w][\w.@-]{0,127}$")]
Limit = Annotated[int, Field(strict=True, gt=0)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class CallerConfig(_Section):
    key_env: str | None = None
    key_file: str | None = None
    roles: list[str]
    rate_limits: RateLimits = {}

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if bool(self.key_env) == bool(self.key_file):
            raise ValueError("give either key_env or key_file")
        return self


class RoleConfig(_Section):
    skills: list[Pattern] = []
    admin: StrictBool = False
    metrics: StrictBool = False
    rate_limits: RateLimits = {}

    @model_validator(mode="after")
    def _limits_its_own(self) -> Self:
        for name in self.rate_limits if self.skills else ():
            if "*" not in name and name not in Patterns(self.skills):
                raise ValueError(f"rate_limits has {name!r}, which is not among this role's skills")
        return self


class OidcConfig(_Section):
    issuer: Url
    audience: str
    jwks_url: Url | None = None
    caller_claim: str = "azp"
    user_claim: str = "sub"
    roles_claim: str = "roles"


class Config(_Section):
    callers: dict[Name, CallerConfig] = {}
    roles: dict[str, RoleConfig] = {}
    oidc: OidcConfig | None = None
    limits: Annotated[dict[str, Limit], AfterValidator(_limits)] = {}

    @property
    def authenticates(self) -> bool:
        return bool(self.callers or self.oidc)

    def all_limits(self) -> Limits:
        return Limits(**self.limits)
