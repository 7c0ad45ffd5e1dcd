"""`@skill`: a skill whose contract comes from its function."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill, is_async
from skillway.authoring.signature import Signature
from skillway.contracts import json_text
from skillway.contracts.contract import Contract, EffectName
from skillway.contracts.errors import ContractError

P = ParamSpec("P")
R = TypeVar("R")


class ContractFields(TypedDict, total=False):
    name: str
    version: str
    description: str
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any] | None
    effect: EffectName
    confirm: bool | None
    timeout: float
    tags: Sequence[str]
    keywords: Sequence[str]
    examples: Sequence[Any]
    requires: Sequence[str]
    provides: Sequence[str]
    depends_on: Mapping[str, str]


class FunctionSkill(Skill, Generic[P, R]):
    """Calling it calls the function, so its author's tests need no mesh."""

    def __init__(self, function: Callable[P, R], fields: ContractFields) -> None:
        self._function = function
        self._signature = Signature(function)
        derived = {
            "name": function.__name__,
            "description": self._signature.description,
            "input_schema": self._signature.input_schema,
            "output_schema": self._signature.output_schema,
        }
        super().__init__(Contract.from_dict({**derived, **fields}), self._handle)
        self.is_async = is_async(function)
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def bind(self, arguments_json: str, context: Context) -> Callable[[], Any]:
        return partial(self._function, **self._signature.keywords(arguments_json, context))

    def render(self, value: Any) -> str:
        return self._signature.render(value)

    def _handle(self, arguments: dict[str, Any], context: Context) -> Any:
        return self.bind(json_text.dumps(arguments), context)()


def skill(
    function: None = None, /, **fields: Unpack[ContractFields]
) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]:
    """Make a function a skill. Takes any field of `Contract`; `version` is required."""
    if function is not None or "version" not in fields:
        raise ContractError('A skill needs a version. Write @skill(version="1.0.0").')
    return lambda decorated: FunctionSkill(decorated, fields)
