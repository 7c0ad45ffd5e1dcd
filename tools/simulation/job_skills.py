"""The skills that run as jobs: the durable `checkout`, its steps, and their undo `release`."""

import asyncio
from dataclasses import dataclass
from functools import cache
from random import Random

from skillway.authoring.context import Context
from skillway.contracts.contract import Contract, Effect
from skillway.contracts.errors import SkillError
from tools.simulation.versions import FAULTS, TIMEOUT_SECONDS, Version

CHECKOUT, UNDO = "checkout", "release"
# A call of it is held for approval.
HELD = "wire"
STEPS = {
    "reserve": Effect.WRITE,
    "tag": Effect.IDEMPOTENT,
    "export": Effect.READ,
    HELD: Effect.WRITE,
}
JOB_SKILLS = (CHECKOUT, UNDO, *STEPS)
CHECKOUT_SECONDS = 40


@dataclass(frozen=True, slots=True)
class Script:
    """What one checkout does, on every run."""

    # Each step's number and skill. The steps of a stage run side by side.
    stages: tuple[tuple[tuple[int, str], ...], ...]
    # The function's own time after each stage.
    pause: float
    fails: bool
    # The seconds between each odd-numbered step and its `compensate`.
    lag: float

    @property
    def steps(self) -> dict[int, str]:
        return dict(step for stage in self.stages for step in stage)

    async def follow(self, amount: int, context: Context) -> None:
        async def make(number: int, skill: str) -> None:
            await context.invoke(skill, {"amount": amount, "step": number})
            if STEPS[skill] is not Effect.READ:
                if self.lag and number % 2:
                    await asyncio.sleep(self.lag)
                context.compensate(UNDO, {"amount": amount, "step": number})

        for stage in self.stages:
            await asyncio.gather(*(make(*step) for step in stage))
            await asyncio.sleep(self.pause)
        if self.fails:
            raise SkillError("No.")


def draw_script(random: Random) -> Script:
    numbers = iter(range(1, 10))
    stages = tuple(
        tuple(
            (next(numbers), skill)
            for skill in random.choices(list(STEPS), (6, 1, 1, 1.5), k=random.choice((1, 1, 2, 3)))
        )
        for _ in range(random.randint(1, 3))
    )
    pause, fails = random.choice((0, 0, 0.02, 0.3)), random.random() < 0.25
    return Script(stages, pause, fails, random.choice((0, 0, 0, 0.3, 6)))


def draw_job_versions(random: Random, faulty: bool) -> dict[str, list[Version]]:
    def version(name: str, effect: Effect, minor: int = 0) -> Version:
        rate = random.choice((0, 0, 0, 0.1, 0.3)) if faulty else 0
        faults = tuple(random.sample(FAULTS, random.choice((1, 2, len(FAULTS)))))
        return Version(_contract(name, minor, effect), "unit1", False, rate, faults)

    return {
        CHECKOUT: [version(CHECKOUT, Effect.WRITE, minor) for minor in range(2)],
        UNDO: [version(UNDO, random.choice((Effect.IDEMPOTENT, Effect.WRITE)))],
        **{name: [version(name, effect)] for name, effect in STEPS.items()},
    }


@cache
def _contract(name: str, minor: int, effect: Effect) -> Contract:
    durable, integer = name == CHECKOUT, {"type": "integer"}
    return Contract(
        name,
        f"1.{minor}.0",
        "Moves goods.",
        {"type": "object", "properties": {"amount": integer, "step": integer}},
        {"type": "object", "properties": {"unit1": integer}, "required": ["unit1"]},
        effect,
        name == HELD,
        CHECKOUT_SECONDS if durable else TIMEOUT_SECONDS,
        depends_on=dict.fromkeys((UNDO, *STEPS), "1") if durable else {},
        durable=durable,
    )
