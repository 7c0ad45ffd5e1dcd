import asyncio

import pytest

from skillway import CallError, Context, SkillError, skill
from skillway.authoring.running import run_skill
from skillway.authoring.workflow import Workflow
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.testing import invoke


@skill(version="1.2.0")
async def step(name: str, context: Context, seconds: float = 0) -> str:
    """One step."""
    await asyncio.sleep(seconds)
    if name.startswith("bad"):
        raise SkillError(f"{name} refused")
    context.state.append(name)
    return name


def run(body, **fields):
    done = []
    fields = {"name": "flow", "description": "A flow.", "depends_on": {"step": "1"}, **fields}
    return invoke(skill(version="1.0.0", **fields)(body), {}, others=[step], state=done), done


async def do(context, name, undo=None, seconds=0):
    await context.invoke("step", {"name": name, "seconds": seconds})
    context.compensate("step", {"name": undo or f"undo {name}"})


def test_compensations_run_in_reverse_and_the_result_says_what_could_not_be_undone():
    async def body(context: Context):
        await do(context, "a")
        await do(context, "b", undo="bad undo")
        await do(context, "c")
        await do(context, "bad d")

    result, done = run(body)
    assert done == ["a", "b", "c", "undo c", "undo a"]
    assert result.error.code == "skill_error"
    details = result.error.details
    assert [s["outcome"] for s in details["steps"]] == ["success"] * 3 + ["skill_error"]
    assert len(details["undone"]) == 2
    assert details["not_undone"][0]["error"]["message"] == "bad undo refused"


def test_nothing_is_undone_after_a_success_with_a_fallback():
    async def body(context: Context):
        await do(context, "a")
        try:
            return await context.invoke("step", {"name": "bad"})
        except CallError:
            return await context.invoke("step", {"name": "plan b"})

    result, done = run(body)
    assert (result.data, done) == ("plan b", ["a", "plan b"])


def test_a_timeout_undoes_the_finished_steps():
    async def body(context: Context):
        await do(context, "a")
        await asyncio.sleep(60)

    result, done = run(body, timeout=0.5)
    assert (result.error.code, done) == ("timeout", ["a", "undo a"])


def test_a_parallel_step_that_ends_after_the_failure_is_undone_too():
    async def body(context: Context):
        await asyncio.gather(do(context, "slow", seconds=0.2), do(context, "bad"))

    assert run(body)[1] == ["slow", "undo slow"]


def test_a_plain_function_calls_others_without_await():
    def body(context: Context):
        return context.invoke("step", {"name": "a"})

    assert run(body)[0].data == "a"


@pytest.mark.parametrize("fields", [{"depends_on": {}}, {"effect": "read"}])
def test_an_undeclared_or_riskier_call_is_forbidden(fields):
    async def body(context: Context):
        await do(context, "a")

    result, done = run(body, **fields)
    assert "forbidden" in result.error.message
    assert done == []


async def test_a_workflow_whose_step_may_have_run_does_not_pass_for_a_plain_failure():
    async def send(call, deadline):
        return Result(call.skill, "", error=Failure(Code.OUTCOME_UNKNOWN, Stage.EXECUTE, "Lost."))

    @skill(version="1.0.0", description="A flow.", depends_on={"step": "1"})
    async def flow(context: Context):
        await do(context, "a")

    failure = await run_skill(flow, "{}", Context(workflow=Workflow(send)), 30)
    assert failure.code == "outcome_unknown"
