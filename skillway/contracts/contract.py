"""What one version of a skill does."""

import copy
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import StrEnum
from functools import cached_property, wraps
from typing import Any, Literal, Self, TypeVar

import msgspec
from jsonschema_rs import ValidationError, validator_for
from semver import Version

from skillway.contracts import json_text
from skillway.contracts.errors import Code, ContractError, Refusal, Stage
from skillway.contracts.limits import CONTRACT_BYTES, LONGEST_TIMEOUT_SECONDS
from skillway.contracts.outputs import fields_with_values, output_problems
from skillway.contracts.schemas import Problem, Validator, closed, objects_in
from skillway.contracts.secrets import Secrets, has_secrets
from skillway.contracts.shapes import Shape
from skillway.contracts.versions import (
    LONGEST_BASE,
    LONGEST_BUILD,
    build_of,
    is_major,
    is_short_enough,
    is_version,
    precedence,
)

T = TypeVar("T")

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class Effect(StrEnum):
    """What running a call twice would do, from harmless to harmful."""

    READ = "read"
    IDEMPOTENT = "idempotent"
    WRITE = "write"


EffectName = Effect | Literal["read", "idempotent", "write"]
_RISK: dict[str, int] = {effect: rank for rank, effect in enumerate(Effect)}


def riskier(effect: str, than: str) -> bool:
    return _RISK[effect] > _RISK[than]


def riskiest(effects: Iterable[str]) -> Effect:
    """`read` if there are none."""
    return Effect(max(effects, key=_RISK.__getitem__, default=Effect.READ))


@dataclass(frozen=True, eq=False)
class Contract:
    """One version of a skill, and all that a caller may rely on. Equal contracts share a digest."""

    name: str
    version: str
    description: str
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any] | None = None
    effect: EffectName = Effect.WRITE
    confirm: bool | None = None
    timeout: float = 30.0
    tags: Sequence[str] = ()
    keywords: Sequence[str] = ()
    examples: Sequence[Any] = ()
    requires: Sequence[str] = ()
    provides: Sequence[str] = ()
    depends_on: Mapping[str, str] = field(default_factory=dict)
    durable: bool = False

    def __post_init__(self) -> None:
        for name, kind in _FIELD_TYPES.items():
            # A round trip through JSON checks the type, and makes a copy that the author cannot
            # mutate.
            try:
                value = msgspec.json.decode(json_text.dumps(getattr(self, name)), type=kind)
            except (msgspec.DecodeError, TypeError, RecursionError) as error:
                hint = " Use read, idempotent or write." if name == "effect" else ""
                raise ContractError(f"{self.name}: {name} is wrong: {error}.{hint}") from None
            object.__setattr__(self, name, value)
        if problem := self._field_problem() or self._schema_problem():
            raise ContractError(f"{self.name}: {problem}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contract) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        if not isinstance(document, Mapping):
            raise ContractError("A contract must be a JSON object.")
        if unknown := sorted(set(document) - set(_FIELD_TYPES)):
            raise ContractError(f"A contract has no field {unknown[0]!r}.")
        for name in ("name", "version", "description", "input_schema"):
            if name not in document:
                raise ContractError(f"A contract needs the field {name!r}.")
        return cls(**document)

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Unset fields are left out, so that a field added later changes no digest."""
        return {
            spec.name: getattr(self, spec.name)
            for spec in fields(self)
            if defaults or getattr(self, spec.name) != _unset(spec.default)
            or spec.name == "input_schema"
        }  # fmt: skip

    @property
    def registered_at(self) -> float:
        """Unix time at which this version was first registered, or 0.0 if that is unknown.

        Callers cannot rely on it, so it is not a field, and not in the digest or in equality.
        """
        return float(self.__dict__.get("_registered_at", 0.0))

    def registered(self, at: float) -> Self:
        """An equal contract whose `registered_at` is that time."""
        stamped = copy.copy(self)
        object.__setattr__(stamped, "_registered_at", at)
        return stamped

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json_text.canonical(self.to_dict())).hexdigest()[:32]

    @cached_property
    def has_secrets(self) -> bool:
        return has_secrets(self.input_schema)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.input_schema)

    @cached_property
    def input_shape(self) -> Shape:
        return Shape.of(self.input_schema)

    @property
    def internal(self) -> bool:
        """Whether the skill is for programs and other skills only, never for a model."""
        return "internal" in self.tags

    def needs_confirmation(self, *, in_chat: bool) -> bool:
        if self.confirm is None:
            return in_chat and self.effect != Effect.READ
        return self.confirm

    def input_problems(self, arguments: Any) -> list[Problem]:
        return self.input_validator.problems(arguments)

    def check_input(self, arguments: Any) -> None:
        if problems := self.input_problems(arguments):
            message = f"Wrong arguments for {self.name}: {'; '.join(map(str, problems))}."
            raise Refusal(
                Code.INVALID_ARGUMENTS, Stage.VALIDATE, message, details=_problem_details(problems)
            )

    def check_output(self, data_json: str) -> None:
        """Refuses a result that is not what this contract promises."""
        if problems := output_problems(data_json, self._output_validator):
            unchecked = all(problem.past_limit for problem in problems)
            cause = "could not be checked against" if unchecked else "breaks"
            message = f"{self} ran, but its result {cause} its contract: "
            message += f"{'; '.join(map(str, problems))}. Tell the skill's owners."
            raise Refusal(
                Code.INVALID_OUTPUT, Stage.OUTPUT, message, details=_problem_details(problems)
            )

    def provided_by(self, data_json: str) -> set[str]:
        """The names in `provides` that this result gives to its session.

        A search that found nothing provides nothing: a name that is a field of the output schema
        counts only if the result holds a value for it.
        """
        fields = self._provided_fields
        return (set(self.provides) - fields) | fields_with_values(data_json, fields)

    @cached_property
    def _provided_fields(self) -> set[str]:
        return {
            name
            for schema in objects_in(self.output_schema)
            if isinstance(schema.get("properties"), dict)
            for name in self.provides
            if name in schema["properties"]
        }

    @cached_property
    def input_validator(self) -> Validator:
        return Validator(closed(self.input_schema), check_formats=True)

    @cached_property
    def _output_validator(self) -> Validator | None:
        # Formats are not enforced on results: pydantic calls a time without a zone a date-time.
        if self.output_schema is None:
            return None
        return Validator(self.output_schema, check_formats=False)

    def _field_problem(self) -> str | None:
        if not NAME.fullmatch(self.name):
            return "a name has at most 64 letters, digits, _ and -, and starts with a letter or _."
        if not is_version(self.version):
            return f"the version {self.version!r} is not a semantic version such as 1.0.0."
        if not is_short_enough(self.version):
            return (
                f"a semantic version has at most {LONGEST_BASE} characters here, and "
                f"{LONGEST_BUILD} more after a +. Shorten it."
            )
        if not self.description.strip():
            return "it needs a description (a function's docstring): models choose skills by it."
        if not 0 < self.timeout <= LONGEST_TIMEOUT_SECONDS:
            return f"timeout must be above 0 and at most {LONGEST_TIMEOUT_SECONDS} seconds."
        for name, major in self.depends_on.items():
            if not NAME.fullmatch(name) or not is_major(major):
                return 'depends_on gives each skill a major version, as in {"flight_search": "1"}.'
        if self.name in self.depends_on:
            return "a skill cannot depend on itself. Remove it from depends_on."
        if len(json_text.canonical(self.to_dict())) > CONTRACT_BYTES:
            return f"the contract is over the limit of {CONTRACT_BYTES:,} bytes. Shorten it."
        return None

    def _schema_problem(self) -> str | None:
        if self.input_schema.get("type", "object") != "object":
            return 'input_schema must have "type": "object", since arguments are named.'
        for name in ("input_schema", "output_schema"):
            try:
                validator_for(
                    getattr(self, name) or {},
                    offline=True,
                    validate_formats=False,
                    mask="the value",
                )
            except ValidationError as error:
                place = "/".join(map(str, error.instance_path)) or "its top level"
                return f"{name} is not a valid, self-contained schema at {place}: {error.message}"
            except ValueError as error:
                return f"{name} is not a valid schema: {error}"
        return None


def once_per_contract(derive: Callable[[Contract], T]) -> Callable[[Contract], T]:
    """Caches the function's result on the contract, like a `cached_property`."""
    name = f"{derive.__module__}.{derive.__qualname__}"

    @wraps(derive)
    def kept(contract: Contract) -> T:
        known: dict[str, T] = contract.__dict__
        if name not in known:
            known[name] = derive(contract)
        return known[name]

    return kept


def contract_order(contract: Contract) -> tuple[Version, float, str]:
    """A sort key: oldest version first, and its builds in the order of first registration."""
    return precedence(contract.version), contract.registered_at, contract.version


def predates(contract: Contract, other: Contract) -> bool:
    """Whether `contract` is a copy of `other` with a more trustworthy time of registration.

    The times differ when a process registers again in a Consul that lost its data, and then the
    earlier time is the true one. A missing time counts as the earliest, since the contract was
    registered by a release that stored no times. For a build it counts as the latest: such a
    release cannot have registered the build, and only dropped the time while restoring it.
    """
    unknown = float("inf") if build_of(contract.version) else 0.0
    return contract == other and (
        (contract.registered_at or unknown) < (other.registered_at or unknown)
    )


_FIELD_TYPES: dict[str, Any] = {
    "name": str,
    "version": str,
    "description": str,
    "input_schema": dict[str, Any],
    "output_schema": dict[str, Any] | None,
    "effect": Effect,
    "confirm": bool | None,
    "timeout": float,
    "tags": tuple[str, ...],
    "keywords": tuple[str, ...],
    "examples": tuple[Any, ...],
    "requires": tuple[str, ...],
    "provides": tuple[str, ...],
    "depends_on": dict[str, str],
    "durable": bool,
}


def _unset(default: Any) -> Any:
    return {} if default is MISSING else default


def _problem_details(problems: list[Problem]) -> dict[str, Any]:
    return {"problems": [{"path": found.path, "reason": found.reason} for found in problems]}
