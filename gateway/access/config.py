"""What the gateway's config file may say."""

import re
from dataclasses import fields
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import limits
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    model_validator,
)
from yarl import URL

from skillway.contracts import rollout_options
from skillway.contracts.contract import NAME
from skillway.contracts.limits import MESSAGE_BYTES, MIB, Limits
from skillway.gateway.access.conditions import compiled
from skillway.gateway.access.identity import Patterns
from skillway.transport.network import is_loopback

EVENT_TYPES = (
    "rollout.started",
    "rollout.paused",
    "rollout.promoted",
    "rollout.rolled_back",
    "rollout.aborted",
    "approval.requested",
    "job.failed",
)
_LEAST_IN_FLIGHT = 8 * MIB
_DAY = 24 * 3600
_LONGEST_WAIT_DAYS = 30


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


def webhook_url(text: str) -> str:
    """Checks a webhook's URL. Errors do not quote it, since the URL is often a secret."""
    try:
        url = URL(text)
        host = url.host if text.isprintable() and " " not in text else None
    except ValueError:
        host = None
    if not host or not (url.scheme == "https" or (url.scheme == "http" and is_loopback(host))):
        raise ValueError("this must be a URL that starts with https:// (http:// only on loopback)")
    return text


def _variable(text: str) -> str:
    # The text is not quoted, since it may be the URL or the secret itself.
    if text.startswith("whsec_") or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("give the name of an environment variable here, and not its value")
    return text


def _event(text: str) -> str:
    plain = re.fullmatch(r"[a-z_.*]+", text)
    if not plain or not any(fnmatchcase(event, text) for event in EVENT_TYPES):
        raise ValueError(f"{text!r} matches no event; there are {', '.join(EVENT_TYPES)}")
    return text


def _skill(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError(f"{text!r} is not a skill's name")
    return text


def _steps(steps: list[float]) -> list[float]:
    return list(rollout_options.checked_steps(steps))


def _duration(value: object) -> float | None:
    return None if value is None else rollout_options.parse_duration(str(value))


def _seconds_or_duration(value: object) -> object:
    return _duration(value) if isinstance(value, str) else value


def _condition(text: str) -> str:
    compiled(text)
    return text


def _text_of_boolean(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _approver(text: str) -> str:
    try:
        return rollout_options.checked_who(text)
    except ValueError:
        raise ValueError(f"{text!r} is not role:NAME, user:ID or caller:NAME") from None


def _wait(seconds: float) -> float:
    if not 0 < seconds <= _LONGEST_WAIT_DAYS * _DAY:
        raise ValueError(f"a call waits for up to {_LONGEST_WAIT_DAYS} days; write a time like 48h")
    return seconds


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
# Colons are reserved for the names of OIDC callers.
Name = Annotated[str, Field(pattern=r"^[\w][\w.@-]{0,127}$")]
Limit = Annotated[int, Field(strict=True, gt=0)]
Variable = Annotated[str, AfterValidator(_variable)]
Event = Annotated[str, AfterValidator(_event)]
Soak = Annotated[
    StrictFloat, BeforeValidator(_seconds_or_duration), AfterValidator(rollout_options.checked_soak)
]
Within = Annotated[
    float, BeforeValidator(_duration), AfterValidator(rollout_options.checked_within)
]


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
    nested: list[Pattern] = []
    admin: StrictBool = False
    metrics: StrictBool = False
    rate_limits: RateLimits = {}
    user_rate_limits: RateLimits = {}

    @model_validator(mode="after")
    def _limits_its_own(self) -> Self:
        own = Patterns([*self.skills, *self.nested])
        for key in ("rate_limits", "user_rate_limits") if own.patterns else ():
            for name in getattr(self, key):
                if "*" not in name and name not in own:
                    raise ValueError(f"{key} has {name!r}, which is not among this role's skills")
        return self


class OidcConfig(_Section):
    issuer: Url
    audience: str
    jwks_url: Url | None = None
    caller_claim: str = "azp"
    user_claim: str = "sub"
    roles_claim: str = "roles"
    # Where clients sign in, if that is not the issuer named in the tokens, as with Entra.
    authorization_server: Url | None = None
    # The public client with which the console and `skillway login` sign in.
    client_id: str | None = None
    scopes: list[str] = ["openid"]
    pass_claims: list[str] = []


class UpstreamConfig(_Section):
    """A service that some skills call as their user, with a token exchanged for the user's."""

    skills: Annotated[list[Pattern], Field(min_length=1)]
    client_id: str
    client_secret_env: Variable
    audience: str | None = None
    scope: str | None = None
    token_url: Url | None = None
    grant: Literal["token_exchange", "on_behalf_of"] = "token_exchange"

    @model_validator(mode="after")
    def _names_its_service(self) -> Self:
        if self.grant == "on_behalf_of" and (self.audience or not self.scope):
            raise ValueError("on_behalf_of names the service in scope, and takes no audience")
        if not (self.audience or self.scope):
            raise ValueError("give the service's audience, or its scope")
        return self


class ApproveConfig(_Section):
    by: Annotated[list[Annotated[str, AfterValidator(_approver)]], Field(min_length=1)]
    # In seconds.
    within: Annotated[float, BeforeValidator(_duration), AfterValidator(_wait)] = _DAY


class RuleConfig(_Section):
    skills: Annotated[list[Pattern], Field(min_length=1)]
    when: Annotated[str, BeforeValidator(_text_of_boolean), AfterValidator(_condition)] = "true"
    deny: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    approve: ApproveConfig | None = None

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if bool(self.deny) == bool(self.approve):
            raise ValueError("give either deny, with a message, or approve")
        return self


class RolloutPolicy(_Section):
    """Defaults for the rollouts of some skills. An option that the file leaves out is None."""

    skills: Annotated[list[Pattern], Field(min_length=1)]
    auto: StrictBool = False
    steps: Annotated[list[StrictFloat], AfterValidator(_steps)] | None = None
    # Both in seconds.
    soak: Soak | None = None
    within: Within | None = None
    shadow: StrictBool | None = None
    replay: Annotated[StrictInt, AfterValidator(rollout_options.checked_replay)] | None = None
    accept: list[Annotated[str, AfterValidator(rollout_options.checked_path)]] | None = None
    judge: Annotated[str, AfterValidator(_skill)] | None = None
    first: list[Annotated[str, AfterValidator(rollout_options.checked_who)]] | None = None


class NotifyConfig(_Section):
    """A webhook, and the events that it gets."""

    url: Annotated[str, AfterValidator(webhook_url)] | None = Field(default=None, repr=False)
    url_env: Variable | None = None
    secret_env: Variable | None = None
    format: Literal["json", "slack"] = "json"
    events: Annotated[list[Event], Field(min_length=1)] = ["*"]
    skills: Annotated[list[Pattern], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("give either url or url_env")
        return self


class Config(_Section):
    callers: dict[Name, CallerConfig] = {}
    roles: dict[str, RoleConfig] = {}
    oidc: OidcConfig | None = None
    upstreams: dict[str, UpstreamConfig] = {}
    rules: list[RuleConfig] = []
    limits: Annotated[dict[str, Limit], AfterValidator(_limits)] = {}
    rollouts: list[RolloutPolicy] = []
    notify: list[NotifyConfig] = []

    @property
    def authenticates(self) -> bool:
        return bool(self.callers or self.oidc)

    def all_limits(self) -> Limits:
        return Limits(**self.limits)
