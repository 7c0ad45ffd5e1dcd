"""Call a skill through its contract in a unit test, with no Consul and no gateway."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import to_json

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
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
    skill: Skill, arguments: Mapping[str, Any], *, others: Iterable[Skill] = (), **context: Any
) -> Result:
    """Validate the arguments, run the skill and validate its output, as the mesh would.

    `others` are the skills that it may call. Further keywords are fields of `Context`, such as
    `user`, `roles` or `state`, and `others` get them too. The exception is `access_token`, since
    the mesh gives each skill its own. To give them one, pass a mapping from names to tokens.
    """
    return asyncio.run(ainvoke(skill, arguments, others=others, **context))


async def ainvoke(
    skill: Skill, arguments: Mapping[str, Any], *, others: Iterable[Skill] = (), **context: Any
) -> Result:
    """`invoke`, for a test that is itself async."""
    if isinstance(roles := context.get("roles", ()), str):
        raise TypeError(f"roles takes a list, such as roles=[{roles!r}].")
    context["roles"] = tuple(roles)
    if not isinstance(token := context.get("access_token"), Mapping):
        context["access_token"] = {skill.contract.name: token}
    return await _call(skill, to_json(arguments).decode(), tuple(others), context)


async def _call(
    skill: Skill, arguments_json: str, others: tuple[Skill, ...], fields: dict[str, Any]
) -> Result:
    contract = skill.contract

    async def send(call: NestedCall, deadline: float) -> Result:
        try:
            other = _dependency(skill, call.skill, others)
            return await _call(other, call.arguments_json, others, fields)
        except Refusal as refusal:
            return Result(call.skill, _TRACE_ID, error=refusal.failure)

    defaults: dict[str, Any] = {
        "caller": "test",
        "trace_id": _TRACE_ID,
        "deadline": time.time() + contract.timeout,
    }
    own = {"access_token": fields["access_token"].get(contract.name)}
    context = Context(**(defaults | fields | own), workflow=Workflow(send))
    try:
        contract.check_input(json_text.parse_arguments(arguments_json, Limits()))
        outcome = await run_skill(skill, arguments_json, context, context.deadline - time.time())
        if isinstance(outcome, str):
            contract.check_output(outcome)
    except Refusal as refusal:
        outcome = refusal.failure
    if isinstance(outcome, Failure):
        return Result(contract.name, _TRACE_ID, error=outcome, version=contract.version)
    return Result(contract.name, _TRACE_ID, outcome, version=contract.version)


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
