"""`@skill`: a skill whose contract comes from its function."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack

from skillway.authoring.callables import Function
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
    durable: bool


class FunctionSkill(Skill, Generic[P, R]):
    """A function made into a skill. It stays callable, so its author's tests need no mesh."""

    def __init__(
        self, function: Callable[P, R], fields: ContractFields, namespace: Mapping[str, Any]
    ) -> None:
        if isinstance(function, FunctionSkill):
            function = function._function
        elif isinstance(function, staticmethod):
            function = function.__func__
        read = Function(function, namespace)
        if read.name == "<lambda>" and "name" not in fields:
            raise ContractError('A lambda has no name, so pass name="..." to skill().')
        # Do not copy a callable object's attributes: they are its state, and would go stale.
        update_wrapper(self, function, updated=["__dict__"] if inspect.isroutine(function) else [])
        self._function: Callable[P, R] = function
        self._signature = Signature(read)
        derived = {
            "name": read.name,
            "description": self._signature.description,
            "input_schema": self._signature.input_schema,
            "output_schema": self._signature.result.schema or None,
        }
        super().__init__(Contract.from_dict({**derived, **fields}), self._handle)
        self.is_async = is_async(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def bind(self, arguments_json: str, context: Context) -> Callable[[], Any]:
        positional, keywords = self._signature.arguments(arguments_json, context)
        return partial(self._function, *positional, **keywords)

    def render(self, value: Any) -> str:
        return self._signature.result.write(value)

    def _handle(self, arguments: dict[str, Any], context: Context) -> Any:
        return self.bind(json_text.dumps(arguments), context)()


def skill(
    function: None = None, /, **fields: Unpack[ContractFields]
) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]:
    """Make a function a skill. Takes any field of `Contract`; `version` is required."""
    if function is not None or "version" not in fields:
        raise ContractError('A skill needs a version. Write @skill(version="1.0.0").')
    # A hint that is a string may name a class that is local to the function around the skill.
    namespace = dict(sys._getframe(1).f_locals)
    return lambda decorated: FunctionSkill(decorated, fields, namespace)
