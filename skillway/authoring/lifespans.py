"""Opens a service's `lifespan`, both in a served process and in its author's tests."""

import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any

from skillway.contracts.errors import SkillwayError

# A function without arguments that is a generator or returns a context manager, sync or async.
Lifespan = Callable[[], Any]


async def open_lifespan(lifespan: Lifespan, stack: AsyncExitStack) -> Any:
    """Enters the lifespan on the stack, and returns the state that it yields."""
    made = lifespan()
    if inspect.isasyncgen(made):
        return await stack.enter_async_context(asynccontextmanager(lambda: made)())
    if inspect.isgenerator(made):
        return stack.enter_context(contextmanager(lambda: made)())
    if isinstance(made, AbstractAsyncContextManager):
        return await stack.enter_async_context(made)
    if isinstance(made, AbstractContextManager):
        return stack.enter_context(made)
    if inspect.iscoroutine(made):
        made.close()
    raise SkillwayError("A lifespan must yield its state, not return it.")
