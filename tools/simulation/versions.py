"""The skills of a history: `pay`, the workflow `order` that calls it, the undo `refund`, and a
judge.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from random import Random

from skillway.contracts.contract import Contract, Effect

TIMEOUT_SECONDS = 2
JUDGE = "judge"


class Conduct(StrEnum):
    """What a process does with one attempt."""

    ANSWER = "answers"
    SLOW = "answers slowly"
    SKILL_ERROR = "raises SkillError"
    CRASH = "crashes"
    DIE = "dies"
    HANG = "hangs"
    INVALID_OUTPUT = "breaks its contract"
    TOO_LARGE = "answers too much"
    REPLY_LOST = "loses its reply"
    # With these, the handler never starts.
    REJECT = "rejects the arguments"
    NOT_READY = "is not ready"
    BUSY = "is busy"
    UNAUTHENTICATED = "refuses the token"
    REQUEST_LOST = "never gets it"


FAULTS = tuple(Conduct)[2:]


@dataclass(frozen=True, slots=True)
class Version:
    """What the checks know of a version, apart from the product's own idea of compatibility."""

    contract: Contract
    # It counts money in this unit. A caller that knows another unit is misled, although its
    # arguments are valid.
    unit: str
    takes_note: bool
    fault_rate: float
    faults: tuple[Conduct, ...]

    def conduct(self, random: Random) -> Conduct:
        return random.choice(self.faults) if random.random() < self.fault_rate else Conduct.ANSWER


def draw_versions(random: Random, faulty: bool, first: Effect) -> dict[str, list[Version]]:
    """`first` is the effect of the first version of `pay`."""

    def version(
        name: str, major: int, minor: int, effect: Effect, note: bool, build: str = ""
    ) -> Version:
        confirm = name == "pay" and random.random() < 0.04
        contract = _contract(name, major, minor, build, effect, note, confirm)
        rate = random.choice((0, 0, 0.1, 0.3, 1)) if faulty else 0
        faults = tuple(random.sample(FAULTS, random.choice((1, 2, len(FAULTS)))))
        return Version(contract, f"unit{major}", note, rate, faults)

    effects = list(Effect)
    effect = first
    pay, major = [], 1
    for minor in range(random.randint(2, 4)):
        before = pay[-1].contract.version if pay else ""
        if before.startswith(f"{major}.") and "+" not in before and random.random() < 0.25:
            pay.append(version("pay", major, minor - 1, effect, pay[-1].takes_note, "+fix"))
        else:
            pay.append(version("pay", major, minor, effect, random.random() < 0.5))
        major += random.random() < 0.25
        effect = random.choice(effects) if random.random() < (0.7 if faulty else 0.2) else effect
    workflow = first if random.random() < 0.7 else random.choice(effects)
    return {
        "pay": pay,
        "order": [version("order", 1, minor, workflow, False) for minor in range(2)],
        "refund": [version("refund", 1, 0, random.choice(effects[1:]), False)],
        JUDGE: [version(JUDGE, 1, 0, Effect.READ, False)],
    }


@cache
def _contract(
    name: str, major: int, minor: int, build: str, effect: Effect, note: bool, confirm: bool
) -> Contract:
    fields = {"amount": {"type": "integer"}, "provokes": {"type": "string"}}
    if name == JUDGE:
        fields = {"skill": {}, "arguments": {}, "data": {}}
    if note:
        fields["note"] = {"type": "string"}
    unit = f"unit{major}"
    return Contract(
        name,
        f"{major}.{minor}.0{build}",
        "Moves money.",
        {"type": "object", "properties": fields},
        {"type": "object", "properties": {unit: {"type": "integer"}}, "required": [unit]},
        effect,
        confirm or None,
        TIMEOUT_SECONDS,
        depends_on={"pay": "1", "refund": "1"} if name == "order" else {},
    )
