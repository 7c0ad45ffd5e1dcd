"""The JSON forms of a rollout, which report.py fills in and /openapi.json publishes.

They are also stored, in routes and in rollout records, and are served again exactly as they were
written. So a field that is added later must be `NotRequired`.
"""

from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta

from skillway.contracts.rollout import RolloutState, Source
from skillway.contracts.route import Action, Percent
from skillway.contracts.times import IsoTime
from skillway.gateway.rollout.evidence import Unit, Verdict
from skillway.gateway.telemetry.signals import Signal

_Uncalled = Annotated[
    list[str], Meta(description="Of several skills, those whose canary has had no call.")
]


class LatencyDocument(TypedDict):
    p50: float | None
    p90: float | None
    p99: float | None


class ArmDocument(TypedDict):
    """The calls of one side. `shown` and `picked` count how often models saw and chose it."""

    count: int
    latency_ms: LatencyDocument
    shown: int
    picked: int
    pick_rate: float | None


class SampleDocument(TypedDict):
    """For the signal `score`, `bad` is the sum of 1 - score, so the mean score is 1 - `rate`."""

    bad: int
    total: int
    rate: float | None


class ReadingDocument(TypedDict):
    """One signal, compared between the two sides."""

    name: Signal
    verdict: Verdict
    canary: SampleDocument
    stable: SampleDocument
    slower_than_ms: NotRequired[
        Annotated[float | None, Meta(description="For a latency signal, what counts as bad.")]
    ]
    needs: int


class EvidenceDocument(TypedDict):
    """The counts of one step, summed over gateways."""

    weight: Percent
    unit: Unit
    canary: ArmDocument
    stable: ArmDocument
    signals: list[ReadingDocument]
    sent_back: NotRequired[
        Annotated[int, Meta(description="Sessions that were taken off the canary in this step.")]
    ]
    uncalled: NotRequired[_Uncalled]


class ChangedField(TypedDict):
    skill: str
    path: str


class DifferingField(TypedDict):
    """A field in which the answers of the two versions differed, in `count` calls."""

    skill: NotRequired[str]
    path: Annotated[str, Meta(examples=["output.days[].high", "error"])]
    count: int
    only_canary: NotRequired[
        Annotated[int, Meta(description="Calls in which the canary's answer was the odd one out.")]
    ]
    only_stable: NotRequired[
        Annotated[int, Meta(description="Calls in which a stable answer was the odd one out.")]
    ]


class ShadowArm(TypedDict):
    failures: int
    latency_ms: LatencyDocument


class ShadowDocument(TypedDict):
    """How the canary did on copies of live reads."""

    copied: int
    skipped: int
    refused: int
    compared: int
    differing: int
    fields: list[DifferingField]
    canary: ShadowArm
    stable: ShadowArm


class LeftOut(TypedDict):
    skill: str
    reason: str
    calls: Annotated[int | None, Meta(description="Null if the whole skill was left out.")]


class ReplayDocument(TypedDict):
    """How the canary did on recorded calls."""

    done: bool
    replayed: int
    differing: int
    fields: list[DifferingField]
    left_out: list[LeftOut]


class ReplayResult(ReplayDocument):
    skills: list[str]
    changed: Annotated[
        list[ChangedField],
        Meta(description="The fields that have clearly changed, and were not accepted."),
    ]


class Figures(TypedDict, total=False):
    """What a rollout's change was based on."""

    evidence: EvidenceDocument
    shadow: ShadowDocument
    replay: ReplayDocument


class Needs(TypedDict):
    """What the step still waits for."""

    more: int
    unit: Unit
    seconds: int


class RolloutMember(TypedDict):
    skill: str
    stable: str
    canary: str


class RolloutEvent(TypedDict):
    at: IsoTime
    event: Annotated[
        str, Meta(description="`started`, `advanced`, `resumed`, `watch_ended` or the new state.")
    ]
    action: Action
    by: str
    state: RolloutState
    step: int
    weight: Percent
    reason: str
    figures: Figures | None


class RolloutDocument(TypedDict):
    """`revision`, `canary` and `stable` are those of `skill`. The evidence covers all `skills`."""

    id: str
    skill: str
    revision: int
    skills: list[str]
    versions: NotRequired[list[RolloutMember]]
    uncalled: _Uncalled
    canary: str
    stable: str
    state: RolloutState
    weight: Percent
    reason: str
    steps: Annotated[list[Percent], Meta(description="The canary's weight at each step.")]
    sources: list[Source]
    step: Annotated[int, Meta(description="An index into `steps` and `sources`.")]
    skipped: NotRequired[
        Annotated[list[int], Meta(description="Steps that a promotion jumped over or cut short.")]
    ]
    shadowing: bool
    breaking: bool
    started_at: IsoTime
    soak: float
    deadline: Annotated[
        IsoTime | None,
        Meta(description="From `within`. Resuming moves it by the length of the pause."),
    ]
    watched_until: Annotated[
        IsoTime | None, Meta(description="The end of the watch after an automatic promotion.")
    ]
    judge: str | None
    first: list[str]
    accept: Annotated[
        list[str],
        Meta(description="Paths. Those that `resume` accepted start with a skill and a space."),
    ]
    changed: Annotated[list[ChangedField], Meta(description="The fields that paused the rollout.")]
    needs: Needs | None
    evidence: EvidenceDocument | None
    shadow: ShadowDocument | None
    replay: ReplayDocument | None
    history: NotRequired[
        Annotated[
            list[RolloutEvent] | None,
            Meta(description="Oldest first. Only in a GET by id, and null if the store is down."),
        ]
    ]
