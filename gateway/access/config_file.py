"""Reads the config file, and reports any mistake with its line number."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from skillway.contracts.errors import SkillwayError
from skillway.contracts.odd_spaces import odd_space_hint
from skillway.gateway.access.config import (
    ApproveConfig,
    CallerConfig,
    Config,
    NotifyConfig,
    OidcConfig,
    RoleConfig,
    RolloutPolicy,
    RuleConfig,
    UpstreamConfig,
    webhook_url,
)
from skillway.gateway.access.identity import is_oidc_caller
from skillway.gateway.access.targets import Target, signing_key, target_keys

_SECTIONS: dict[str, type[BaseModel]] = {
    "callers": CallerConfig,
    "roles": RoleConfig,
    "oidc": OidcConfig,
    "upstreams": UpstreamConfig,
    "rules": RuleConfig,
    "rollouts": RolloutPolicy,
    "notify": NotifyConfig,
}

T = TypeVar("T")
Place = Sequence[str | int]


@dataclass(frozen=True, slots=True)
class LoadedConfig:
    """A valid config, with the keys and secrets that it refers to."""

    config: Config
    # Each caller's name, by the digest of its key.
    callers: Mapping[bytes, str]
    targets: Sequence[Target] = ()
    # By the name of their upstream.
    client_secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


class _ConfigError(Exception):
    def __init__(self, place: Place, reason: str) -> None:
        self.place = place
        self.reason = reason


class _StrictLoader(yaml.SafeLoader):
    """Refuses what YAML would silently drop: a repeated key, and a leading `!`."""

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        tag = getattr(event, "tag", None)
        if tag is not None and tag not in self.yaml_constructors:
            problem = "YAML takes a leading ! for a tag; put the whole value in double quotes"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def key_digest(key: str) -> bytes:
    return hashlib.blake2s(key.encode(errors="replace")).digest()


def read_config(path: Path, environment: Mapping[str, str] = os.environ) -> LoadedConfig:
    content = _content(path)
    with _with_line(path, content):
        config = _parsed(content)
        secrets = {
            name: _variable(
                environment,
                ("upstreams", name, "client_secret_env"),
                upstream.client_secret_env,
                str,
            )
            for name, upstream in config.upstreams.items()
        }
        callers = _callers(config, path.parent, environment)
        return LoadedConfig(config, callers, _targets(config, environment), secrets)


def read_without_secrets(path: Path) -> Config:
    """Reads the config alone, for trying it on a machine that lacks its keys and secrets."""
    content = _content(path)
    with _with_line(path, content):
        return _parsed(content)


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SkillwayError(f"Cannot read {path}: {error.strerror}.") from None


# The file is read every second, and parsing many rules would take time from calls.
@lru_cache(1)
def _parsed(content: bytes) -> Config:
    # Given bytes, the YAML reader deals with byte-order marks and line ends itself.
    return _validated(yaml.load(content, _StrictLoader))


@contextmanager
def _with_line(path: Path, content: bytes) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _at(path, content, line, str(error.problem)) from None
    except (yaml.YAMLError, RecursionError):
        raise SkillwayError(f"{path} is not YAML text. Save it as UTF-8.") from None
    except _ConfigError as wrong:
        line = _line(yaml.compose(content, yaml.SafeLoader), wrong.place)
        steps = (str(step) for step in wrong.place if step != "[key]")
        # YAML takes `{url:https://...}` for one key, and a webhook's URL must stay out of the log.
        where = ".".join(step.partition("://")[0] for step in steps)
        said = f"{where}: {wrong.reason}" if where else wrong.reason
        raise _at(path, content, line, said) from None


def _at(path: Path, content: bytes, line: int, problem: str) -> SkillwayError:
    return SkillwayError(
        f"{path}, line {line}: {problem.removesuffix('.')}.{odd_space_hint(content)}"
    )


def _validated(document: object) -> Config:
    if not isinstance(document, dict):
        raise _ConfigError((), "expected sections such as `callers:` and `roles:`")
    try:
        config = Config.model_validate(document)
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one, so report the misspelling first.
        error = min(invalid.errors(), key=lambda found: found["type"] != "extra_forbidden")
        place = error["loc"]
        if error["type"] != "extra_forbidden":
            raise _ConfigError(place, error["msg"].removeprefix("Value error, ")) from None
        section = _SECTIONS[str(place[0])] if len(place) > 1 else Config
        known = list((ApproveConfig if len(place) > 3 else section).model_fields)
        near = get_close_matches(str(place[-1]).lower(), known, 1) or known
        raise _ConfigError(place, f"no such key; use {' or '.join(near)}") from None
    if config.roles and not config.authenticates:
        raise _ConfigError(("roles",), "roles protect nothing without `callers` or `oidc`; add one")
    _check_upstreams(config)
    _check_approvers(config)
    return config


def _check_upstreams(config: Config) -> None:
    for name, upstream in config.upstreams.items():
        if config.oidc is None:
            raise _ConfigError(
                ("upstreams",), "there is no user's token to exchange without `oidc`"
            )
        if upstream.audience == config.oidc.audience:
            reason = "with the gateway's own audience, a skill could pose as its user; use another"
            raise _ConfigError(("upstreams", name, "audience"), reason)


def _check_approvers(config: Config) -> None:
    for number, rule in enumerate(config.rules):
        for index, who in enumerate(rule.approve.by if rule.approve else ()):
            place, (kind, _, name) = ("rules", number, "approve", "by", index), who.partition(":")
            if not config.authenticates:
                raise _ConfigError(place, "nobody can approve without `callers` or `oidc`; add one")
            if kind == "role" and name not in config.roles:
                raise _ConfigError(place, f"`roles` has no {name!r}; add it, as in `{name}: {{}}`")
            by_token = kind == "user" or (kind == "caller" and is_oidc_caller(name))
            if by_token and not config.oidc:
                raise _ConfigError(place, "only a token proves a user, which takes `oidc`")
            if kind == "caller" and not by_token and name not in config.callers:
                raise _ConfigError(place, f"`callers` has no {name!r}")


def _callers(config: Config, folder: Path, environment: Mapping[str, str]) -> dict[bytes, str]:
    callers: dict[bytes, str] = {}
    for name, caller in config.callers.items():
        for index, role in enumerate(caller.roles):
            if role not in config.roles:
                raise _ConfigError(("callers", name, "roles", index), f"`roles` has no {role!r}")
        place = ("callers", name, "key_env" if caller.key_env else "key_file")
        try:
            if caller.key_env:
                key = environment.get(caller.key_env, "").strip()
            else:
                key = (folder / str(caller.key_file)).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise _ConfigError(place, f"cannot read it ({error})") from None
        if not key:
            raise _ConfigError(place, f"{caller.key_env or caller.key_file} holds no key; set it")
        if (other := callers.setdefault(key_digest(key), name)) != name:
            raise _ConfigError(place, f"{other} has the same key; give each caller its own")
    return callers


def _variable(
    environment: Mapping[str, str], place: Place, variable: str, check: Callable[[str], T]
) -> T:
    if not (value := environment.get(variable, "").strip()):
        raise _ConfigError(place, f"{variable} is empty or not set; set it")
    try:
        return check(value)
    except ValueError as error:
        raise _ConfigError(place, f"in {variable}, {error}") from None


def _targets(config: Config, environment: Mapping[str, str]) -> tuple[Target, ...]:
    targets = []
    for index, (entry, key) in enumerate(
        zip(config.notify, target_keys(config.notify), strict=True)
    ):
        url, secret = entry.url or "", None
        if entry.url_env:
            url = _variable(environment, ("notify", index, "url_env"), entry.url_env, webhook_url)
        if entry.secret_env:
            secret = _variable(
                environment, ("notify", index, "secret_env"), entry.secret_env, signing_key
            )
        targets.append(Target(key, f"notify.{index}", entry, url, secret))
    return tuple(targets)


def _line(node: yaml.Node | None, place: Place) -> int:
    line = 0
    for step in place:
        if isinstance(node, yaml.MappingNode):
            found = next((pair for pair in node.value if pair[0].value == str(step)), None)
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            found = node.value[step], node.value[step]
        else:
            found = None
        if found is None:
            break
        line, node = found[0].start_mark.line, found[1]
    return line + 1
