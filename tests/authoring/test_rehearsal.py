"""`crash_after` tells a durable skill that replays from one that does not."""

import asyncio
import time
import uuid

import pytest

from skillway import CallError, Context, SkillError, skill
from skillway.contracts import replay
from skillway.testing import invoke

durable = skill(version="1.0.0", durable=True, depends_on={"note": "1"}, description="A workflow.")
CRASHES = [1, 2, 3, "every"]


@skill(version="1.0.0")
async def note(text: str, context: Context) -> int:
    """Write a line, and return its number."""
    context.state.append(text)
    context.progress("Noted")
    if text.startswith("bad"):
        raise SkillError("It is bad.")
    return len(context.state)


def rehearse(workflow, crash_after, **more):
    notes = []
    return invoke(workflow, {}, others=[note], crash_after=crash_after, state=notes, **more), notes


@pytest.fixture
def impatient(monkeypatch):
    """For skills that do depart, so that waiting longer would change nothing."""
    monkeypatch.setattr(replay, "_LEAST_PATIENCE_SECONDS", 0)


@pytest.mark.parametrize(("crash_after", "runs"), [(None, 1), (1, 2), (2, 2), (3, 2), ("every", 4)])
def test_the_function_runs_again_and_each_step_once(crash_after, runs):
    job_ids = []

    @durable
    async def thrice(context: Context) -> list[int]:
        job_ids.append(context.job_id)
        return [await context.invoke("note", {"text": context.job_id}) for _ in range(3)]

    result, notes = rehearse(thrice, crash_after)
    assert result.unwrap() == [1, 2, 3]
    assert (job_ids, notes) == ([notes[0]] * runs, [notes[0]] * 3)


@pytest.mark.parametrize("crash_after", CRASHES)
def test_a_plain_def_is_run_again_too(crash_after):
    runs = []

    @durable
    def threaded(context: Context) -> list[int]:
        runs.append(1)
        context.compensate("note", {"text": "undo"})
        return [context.invoke("note", {"text": text}) for text in "abc"]

    result, notes = rehearse(threaded, crash_after)
    assert (result.unwrap(), notes) == ([1, 2, 3], ["a", "b", "c"])
    assert len(runs) == (4 if crash_after == "every" else 2)


@pytest.mark.parametrize("crash_after", [*CRASHES, 4])
def test_branches_may_ask_in_another_order(crash_after):
    names = ["a", "b"]

    @durable
    async def branching(context: Context) -> None:
        async def branch(name):
            number = await context.invoke("note", {"text": name})
            await context.invoke("note", {"text": f"{name} was {number}"})

        names.reverse()
        await asyncio.gather(*map(branch, names))

    result, notes = rehearse(branching, crash_after)
    assert result.error is None
    assert sorted(notes) == ["a", "a was 2", "b", "b was 1"]


def test_a_steps_error_is_on_record_too():
    @durable
    async def falling_back(context: Context) -> int:
        try:
            return await context.invoke("note", {"text": "bad"})
        except CallError:
            return await context.invoke("note", {"text": "good"})

    result, notes = rehearse(falling_back, "every")
    assert (result.unwrap(), notes) == (2, ["bad", "good"])


@pytest.mark.parametrize("crash_after", [None, *CRASHES])
def test_each_compensation_runs_once_and_the_latest_first(crash_after):
    @durable
    async def failing(context: Context) -> None:
        for text, undo in (("a", "undo a"), ("b", "bad undo"), ("bad", "never")):
            await context.invoke("note", {"text": text})
            context.compensate("note", {"text": undo})

    result, notes = rehearse(failing, crash_after)
    details = result.error.details
    assert notes == ["a", "b", "bad", "bad undo", "undo a"]
    assert [step["outcome"] for step in details["steps"]] == ["success", "success", "skill_error"]
    assert details["undone"] == [{"skill": "note"}]
    assert [each["error"]["code"] for each in details["not_undone"]] == ["skill_error"]


def test_a_recorded_error_waits_for_the_branch_that_was_ahead_of_it():
    charged = asyncio.Event()

    @skill(version="1.0.0")
    async def late_failure() -> None:
        """Fail once the other branch has made its last step."""
        await charged.wait()
        raise SkillError("It is too late.")

    @skill(version="1.0.0")
    async def charge() -> None:
        """Let the other branch fail."""
        charged.set()

    steps = [late_failure, note, charge]

    @skill(version="1.0.0", durable=True, depends_on={s.contract.name: "1" for s in steps})
    async def racing(context: Context) -> None:
        """Fail in one branch while the other pays."""

        async def pay():
            await context.invoke("note", {"text": "a"})
            await context.invoke("charge", {})
            context.compensate("note", {"text": "refund"})

        await asyncio.gather(context.invoke("late_failure", {}), pay())

    notes = []
    assert invoke(racing, {}, others=steps, crash_after=3, state=notes).error.code == "skill_error"
    assert notes == ["a", "refund"]


@pytest.mark.parametrize("crash_after", [None, "every"])
def test_a_failure_waits_for_a_branch_that_is_slow_to_compensate(crash_after):
    @durable
    async def racing(context: Context) -> None:
        async def slow():
            await context.invoke("note", {"text": "a"})
            await asyncio.sleep(0.2)
            context.compensate("note", {"text": "undo a"})

        await asyncio.gather(slow(), context.invoke("note", {"text": "bad"}))

    assert rehearse(racing, crash_after)[1][-1] == "undo a"


@pytest.mark.parametrize("unstable", [uuid.uuid4, time.perf_counter_ns])
def test_a_random_id_or_a_clock_departs_and_only_the_first_run_is_undone(unstable, impatient):
    @durable
    async def careless(context: Context) -> None:
        text = str(unstable())
        context.compensate("note", {"text": f"undo {text}"})
        await context.invoke("note", {"text": text})

    assert rehearse(careless, None)[0].error is None
    result, notes = rehearse(careless, 1)
    assert (result.error.code, result.error.details["departed"]) == ("outcome_unknown", True)
    assert "a new call of note, which was not sent" in result.error.message
    assert notes == [notes[0], f"undo {notes[0]}"]


def test_a_run_that_leaves_out_a_step_departs():
    @durable
    async def forgetful(context: Context) -> None:
        if not context.state:
            await context.invoke("note", {"text": "a"})

    assert "did not repeat its call of note" in rehearse(forgetful, 1)[0].error.message


def test_a_durable_step_is_a_job_of_its_own():
    @durable
    async def inner(context: Context) -> str:
        return context.job_id

    @skill(version="1.0.0", depends_on={"inner": "1"})
    async def outer(context: Context) -> list[str]:
        """Call it twice."""
        return [await context.invoke("inner", {}) for _ in range(2)]

    assert len(set(invoke(outer, {}, others=[inner]).unwrap())) == 2


def test_only_the_skills_own_progress_is_heard():
    @durable
    async def reporting(context: Context) -> None:
        context.progress("Noting", 0, 1)
        await context.invoke("note", {"text": "a"})

    heard = []
    rehearse(reporting, None, on_progress=heard.append)
    assert list(map(str, heard)) == ["Noting (0 of 1)"]


def test_a_crash_needs_a_durable_skill():
    with pytest.raises(TypeError, match="note is not one"):
        invoke(note, {"text": "a"}, crash_after=1)


@pytest.mark.parametrize("crash_after", [0, -1, True, 1.0, "all"])
def test_a_crash_needs_the_number_of_a_step(crash_after):
    @durable
    async def idle() -> None: ...

    with pytest.raises(TypeError, match="the number of a step"):
        rehearse(idle, crash_after)
