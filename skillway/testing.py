"""Call a skill through its contract in a unit test, with no Consul and no gateway."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Self

from pydantic_core import to_json

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.authoring.lifespans import Lifespan, open_lifespan
from skillway.authoring.rehearsal import CrashAfter, rehearse
from skillway.authoring.running import run_skill
from skillway.authoring.workflow import NestedCall, Workflow
from skillway.contracts import json_text
from skillway.contracts.contract import riskier
from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.contracts.limits import Limits
from skillway.contracts.result import Result
from skillway.contracts.versions import major_of

_TRACE_ID = "0" * 31 + "1"


def invoke(
    skill: Skill,
    arguments: Mapping[str, Any],
    *,
    others: Iterable[Skill] = (),
    crash_after: CrashAfter = None,
    **context: Any,
) -> Result:
    """Validate the arguments, run the skill and validate its output, as the mesh would.

    `others` are the skills that it may call. Further keywords are fields of `Context`, such as
    `user`, `roles` or `state`, and `others` get them too. The exception is `access_token`, since
    the mesh gives each skill its own. To give them one, pass a mapping from names to tokens.
    `on_progress` is called with each `Progress` that the skill itself reports.

    A durable skill is stopped and run again after the step numbered `crash_after`, from 1, or with
    "every" after each of them. If it then departs from its record, the result says so.
    """
    return asyncio.run(ainvoke(skill, arguments, others=others, crash_after=crash_after, **context))


async def ainvoke(
    skill: Skill,
    arguments: Mapping[str, Any],
    *,
    others: Iterable[Skill] = (),
    crash_after: CrashAfter = None,
    **context: Any,
) -> Result:
    """`invoke`, for a test that is itself async."""
    if crash_after is not None and not skill.contract.durable:
        raise TypeError(f"crash_after needs a durable skill, and {skill.contract.name} is not one.")
    if crash_after not in (None, "every") and not (type(crash_after) is int and crash_after > 0):
        raise TypeError('crash_after takes the number of a step, from 1, or "every".')
    if skill.contract.durable:
        context.setdefault("job_id", _new_job_id())
    if isinstance(roles := context.get("roles", ()), str):
        raise TypeError(f"roles takes a list, such as roles=[{roles!r}].")
    context["roles"] = tuple(roles)
    if not isinstance(token := context.get("access_token"), Mapping):
        context["access_token"] = {skill.contract.name: token}
    return await _call(skill, to_json(arguments).decode(), tuple(others), context, crash_after)


class Service:
    """Keeps a `lifespan` open, and calls skills with its `state`.

    Use `with` and `invoke` in a plain test, or `async with` and `ainvoke` in an async one. Either
    way the lifespan and the calls share one event loop, as they do when served.
    """

    def __init__(self, lifespan: Lifespan) -> None:
        self.state: Any = None
        self._lifespan = lifespan
        self._stack = AsyncExitStack()
        self._runner: asyncio.Runner | None = None

    async def __aenter__(self) -> Self:
        self.state = await open_lifespan(self._lifespan, self._stack)
        return self

    async def __aexit__(self, *exception: object) -> None:
        # Do not throw a failed assertion into the lifespan, which would then skip its cleanup.
        await self._stack.aclose()

    def __enter__(self) -> Self:
        self._runner = runner = asyncio.Runner()
        opened, self._closing = asyncio.Event(), asyncio.Event()
        self._holder = runner.get_loop().create_task(self._hold(opened))
        runner.run(opened.wait())
        if self._holder.done():
            self.__exit__()
        return self

    def __exit__(self, *exception: object) -> None:
        if runner := self._runner:
            self._runner = None
            self._closing.set()
            with runner:
                runner.get_loop().run_until_complete(self._holder)

    def invoke(self, skill: Skill, arguments: Mapping[str, Any], **options: Any) -> Result:
        """Calls the skill with the lifespan's state. Takes the options of the function `invoke`."""
        if self._runner is None:
            raise RuntimeError("Call `invoke` inside `with`, or await `ainvoke` in `async with`.")
        return self._runner.run(self.ainvoke(skill, arguments, **options))

    async def ainvoke(self, skill: Skill, arguments: Mapping[str, Any], **options: Any) -> Result:
        return await ainvoke(skill, arguments, **{"state": self.state, **options})

    async def _hold(self, opened: asyncio.Event) -> None:
        """Opens and closes the lifespan in one task, as a task group inside it requires."""
        try:
            async with self:
                opened.set()
                await self._closing.wait()
        finally:
            opened.set()


async def _call(
    skill: Skill,
    arguments_json: str,
    others: tuple[Skill, ...],
    fields: dict[str, Any],
    crash_after: CrashAfter = None,
) -> Result:
    contract = skill.contract

    async def send(call: NestedCall, deadline: float) -> Result:
        try:
            other = _dependency(skill, call.skill, others)
            # As in the mesh, a step's progress is dropped, and a durable step is a job of its own.
            own_job = {"job_id": _new_job_id()} if other.contract.durable else {}
            inherited = fields | {"on_progress": None} | own_job
            return await _call(other, call.arguments_json, others, inherited)
        except Refusal as refusal:
            return Result(call.skill, _TRACE_ID, error=refusal.failure)

    defaults: dict[str, Any] = {
        "caller": "test",
        "trace_id": _TRACE_ID,
        "deadline": time.time() + contract.timeout,
    }
    own = {"access_token": fields["access_token"].get(contract.name)}

    def run_once(workflow: Workflow) -> Awaitable[str | Failure]:
        context = Context(**(defaults | fields | own), workflow=workflow)
        return run_skill(skill, arguments_json, context, context.deadline - time.time())

    try:
        contract.check_input(json_text.parse_arguments(arguments_json, Limits()))
        if contract.durable:
            outcome = await rehearse(contract, run_once, send, crash_after)
        else:
            outcome = await run_once(Workflow(send))
        if isinstance(outcome, str):
            contract.check_output(outcome)
    except Refusal as refusal:
        outcome = refusal.failure
    if isinstance(outcome, Failure):
        return Result(contract.name, _TRACE_ID, error=outcome, version=contract.version)
    return Result(contract.name, _TRACE_ID, outcome, version=contract.version)


def _new_job_id() -> str:
    return secrets.token_hex(14)


def _dependency(parent: Skill, name: str, others: tuple[Skill, ...]) -> Skill:
    major = parent.contract.depends_on.get(name)
    if major is None:
        raise Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, f"depends_on does not name {name}.")
    for other in others:
        if (other.contract.name, major_of(other.contract.version)) == (name, major):
            if riskier(other.contract.effect, parent.contract.effect):
                message = f"{name} has a riskier effect than {parent.contract.name}."
                raise Refusal(Code.FORBIDDEN, Stage.AUTHORIZE, message)
            return other
    raise Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, f"Pass {name} {major}.x in `others`.")
