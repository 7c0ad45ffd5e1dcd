"""The JSON form of a contract. `Contract.from_dict` checks it, with its own messages."""

from dataclasses import MISSING, Field, fields
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from skillway.contracts.contract import Contract, Effect
from skillway.gateway.fronts.http.openapi.spec import SkillName, Version, documented_as

# These say more than the annotations of `Contract` do.
_TYPES: dict[str, Any] = {
    "name": SkillName,
    "version": Version,
    "effect": Effect,
    "timeout": Annotated[float, Meta(description="Seconds.")],
    "depends_on": Annotated[dict[str, str], Meta(description="Each skill's major version.")],
    "durable": Annotated[
        bool, Meta(description="It always runs as a job, and is run again after a crash.")
    ],
}


def _default(spec: Field[Any]) -> Any:
    if spec.default_factory is not MISSING:
        return spec.default_factory()
    return msgspec.NODEFAULT if spec.default is MISSING else spec.default


_DOCUMENT = msgspec.defstruct(
    "Contract",
    [(spec.name, _TYPES.get(spec.name, spec.type), _default(spec)) for spec in fields(Contract)],
)

ContractJson = Annotated[dict[str, Any], documented_as(_DOCUMENT)]
