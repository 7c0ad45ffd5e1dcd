"""A skill in its explicit form: a contract and the handler that fulfils it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from skillway.authoring.context import Context
from skillway.authoring.results import ResultWriter
from skillway.contracts import json_text
from skillway.contracts.contract import Contract

Handler = Callable[[dict[str, Any], Context], Any]

_UNTYPED = ResultWriter(Any)


class Skill:
    """A contract and its handler, `handler(arguments, context)`.

    The handler may be `async def`, or plain `def` to run in a thread. `ready`, if given, says
    whether this skill can serve now, and may be async too.
    """

    def __init__(
        self, contract: Contract, handler: Handler, *, ready: Callable[[], Any] | None = None
    ) -> None:
        self.contract = contract
        self.handler = handler
        self.ready = ready
        self.is_async = is_async(handler)

    def __repr__(self) -> str:
        return f"<Skill {self.contract}>"

    def bind(self, arguments_json: str, context: Context) -> Callable[[], Any]:
        """Parses the arguments, and returns a function that runs the handler with them."""
        return partial(self.handler, json_text.loads(arguments_json), context)

    def render(self, value: Any) -> str:
        return _UNTYPED.write(value)


def is_async(function: Callable[..., Any]) -> bool:
    while isinstance(function, partial):
        function = function.func
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
