"""Runs a skill's handler once, both in a served process and in its author's tests."""

import asyncio
import contextvars
import inspect
import logging
import sys
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from skillway.authoring.context import Context
from skillway.authoring.definition import Skill
from skillway.authoring.results import collected
from skillway.authoring.token_mask import TokenMask
from skillway.contracts import json_text
from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Refusal, SkillError, Stage
from skillway.contracts.secrets import scrubbed

log = logging.getLogger(__name__)

RunInThread = Callable[[Callable[[], Any]], Awaitable[Any]]


async def run_skill(
    skill: Skill,
    arguments_json: str,
    context: Context,
    timeout: float | None,
    in_thread: RunInThread = asyncio.to_thread,
) -> str | Failure:
    """Returns the skill's data as JSON. On a failure, first undoes the workflow's steps."""
    if not context.access_token:
        return await _run(skill, arguments_json, context, timeout, in_thread)
    mask = TokenMask(context.access_token)
    with mask.on_logs():
        outcome = await _run(skill, arguments_json, context, timeout, in_thread)
    return mask.failure(outcome) if isinstance(outcome, Failure) else outcome


async def _run(
    skill: Skill,
    arguments_json: str,
    context: Context,
    timeout: float | None,
    in_thread: RunInThread,
) -> str | Failure:
    limit = asyncio.timeout(timeout)
    try:
        async with limit:
            work = skill.bind(arguments_json, context)
            if skill.is_async:
                value = work()
            else:
                variables = contextvars.copy_context()
                value = await in_thread(lambda: variables.run(lambda: collected(work())))
            return skill.render(await value if inspect.isawaitable(value) else value)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if _is_cancelled(error):
            context.workflow.cancel()
            raise
        failure = _failure(error, skill.contract, arguments_json, context, limit.expired())
    if report := await context.workflow.undo():
        failure = replace(failure, details={**(failure.details or {}), **report})
    if context.workflow.in_doubt:
        return replace(failure, code=Code.OUTCOME_UNKNOWN)
    return failure


def _is_cancelled(error: BaseException) -> bool:
    """Before Python 3.13, a `TaskGroup` whose child fails leaves its parent marked as cancelled."""
    task = asyncio.current_task()
    from_group = isinstance(error, ExceptionGroup) or isinstance(error.__context__, ExceptionGroup)
    if task and from_group and sys.version_info < (3, 13):
        task.uncancel()
    return bool(task and task.cancelling())


def _failure(
    error: BaseException, contract: Contract, arguments_json: str, context: Context, late: bool
) -> Failure:
    if late:
        return Failure(Code.TIMEOUT, Stage.EXECUTE, f"{contract.name} ran out of time.")
    if isinstance(error, Refusal):
        return error.failure
    # A TaskGroup wraps its steps' errors in an ExceptionGroup.
    if isinstance(error, ExceptionGroup) and error.split(SkillError)[1] is None:
        return _failure(error.exceptions[0], contract, arguments_json, context, late)
    if isinstance(error, SkillError):
        details = to_jsonable_python(dict(error.details or {}), fallback=str)
        return Failure(Code.SKILL_ERROR, Stage.EXECUTE, str(error), details=details or None)
    # Mask the token first. Masking a secret that is part of the token would leave the rest visible.
    text = TokenMask(context.access_token).text("".join(traceback.format_exception(error)))
    if contract.has_secrets:
        arguments = json_text.loads(arguments_json)
        text = scrubbed(text, arguments, contract.input_schema)
    log.error("%s crashed\n%s", contract, text, extra={"trace_id": context.trace_id})
    return Failure(Code.SKILL_CRASHED, Stage.EXECUTE, f"{contract.name} crashed.")
