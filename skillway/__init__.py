"""A service mesh for LLM skills."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillway.authoring.context import Context
    from skillway.authoring.decorator import skill
    from skillway.authoring.definition import Skill
    from skillway.client import AsyncClient, Client
    from skillway.contracts.compatibility import breaking_changes
    from skillway.contracts.contract import Contract, Effect
    from skillway.contracts.errors import ContractError, SkillError
    from skillway.contracts.job import Job
    from skillway.contracts.result import CallError, Result

__all__ = [
    "AsyncClient",
    "CallError",
    "Client",
    "Context",
    "Contract",
    "ContractError",
    "Effect",
    "Job",
    "Result",
    "Skill",
    "SkillError",
    "breaking_changes",
    "skill",
]

# Loaded on first use, so that `skillway --help` pays for neither pydantic nor gRPC.
_HOMES = {
    "AsyncClient": "client",
    "CallError": "contracts.result",
    "Client": "client",
    "Context": "authoring.context",
    "Contract": "contracts.contract",
    "ContractError": "contracts.errors",
    "Effect": "contracts.contract",
    "Job": "contracts.job",
    "Result": "contracts.result",
    "Skill": "authoring.definition",
    "SkillError": "contracts.errors",
    "breaking_changes": "contracts.compatibility",
    "skill": "authoring.decorator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skillway' has no attribute {name!r}")
    return getattr(import_module(f"skillway.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
