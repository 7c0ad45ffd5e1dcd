"""Scores what the shortlist and the model did with each request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from skillway.contracts.contract import Contract
from skillway.gateway.agent.evaluation.cases import Case
from skillway.gateway.agent.evaluation.trial import Examiner, Shortlister, Trial


@dataclass(frozen=True, slots=True)
class Miss:
    """A request that the shortlist or the model got wrong."""

    text: str
    skill: str
    problem: str


@dataclass(frozen=True, slots=True)
class ModelScores:
    """How a model did.

    `right_skill` is a share of all requests, and the two scores on arguments are shares of the
    requests that give arguments. The other fields are means per request.
    """

    right_skill: float
    right_arguments: float | None
    invented_arguments: float | None
    invalid_calls: float
    steps: float
    prompt_tokens: float
    completion_tokens: float
    seconds: float


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `skillway eval`. `recall` is the share of shortlists with the right skill."""

    requests: int
    skills: int
    recall: float
    model: ModelScores | None
    misses: list[Miss]


@dataclass(frozen=True, slots=True)
class _Verdict:
    right_skill: bool
    # Names of arguments.
    wrong: list[str]
    invented: list[str]


async def evaluate(
    cases: Sequence[Case],
    skills: Mapping[str, Contract],
    shortlister: Shortlister,
    examiner: Examiner | None = None,
    on_case: Callable[[], None] = lambda: None,
) -> Report:
    misses: list[Miss] = []
    recalled = 0
    judged: list[tuple[Case, Trial, _Verdict]] = []
    for case in cases:
        offered = await shortlister(case.text, skills[case.skill].requires)
        recalled += case.skill in offered
        problems = [] if case.skill in offered else [f"offered {', '.join(offered)}"]
        if examiner:
            trial = await examiner.put(case, offered)
            judged.append((case, trial, _judged(case, trial, skills[case.skill])))
            problems += _problems(trial, judged[-1][2])
        if problems:
            misses.append(Miss(case.text, case.skill, "; ".join(problems)))
        on_case()
    scores = _scores(judged) if judged else None
    return Report(len(cases), len(skills), recalled / len(cases), scores, misses)


def _judged(case: Case, trial: Trial, contract: Contract) -> _Verdict:
    attempts = [arguments for name, arguments in trial.calls if name == case.skill]
    sent = next((arguments for arguments in attempts if arguments is not None), None)
    if sent is None or case.arguments is None:
        refused = bool(attempts) and sent is None
        return _Verdict(bool(attempts), ["(refused)"] * refused, [])
    # Sending a default is the same as leaving the field out.
    defaults = {
        name: field["default"]
        for name, field in contract.input_schema.get("properties", {}).items()
        if isinstance(field, dict) and "default" in field
    }
    sent, expected = _plain(defaults | sent), _plain(defaults | case.arguments)
    differing = sorted(name for name in sent | expected if sent.get(name) != expected.get(name))
    wrong = [name for name in differing if name in case.arguments]
    return _Verdict(True, wrong, [name for name in differing if name not in wrong])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(child) for name, child in value.items()}
    if isinstance(value, list):
        return [_plain(child) for child in value]
    return value.strip().casefold() if isinstance(value, str) else value


def _problems(trial: Trial, verdict: _Verdict) -> list[str]:
    if not verdict.right_skill:
        return [f"called {', '.join(name for name, _ in trial.calls) or 'nothing'}"]
    faults = {"wrong arguments": verdict.wrong, "invented": verdict.invented}
    return [f"{fault}: {', '.join(names)}" for fault, names in faults.items() if names]


def _scores(judged: list[tuple[Case, Trial, _Verdict]]) -> ModelScores:
    trials = [trial for _, trial, _ in judged]
    labelled = [verdict for case, _, verdict in judged if case.arguments is not None]
    right = [v.right_skill and not v.wrong and not v.invented for v in labelled]
    return ModelScores(
        right_skill=fmean(verdict.right_skill for _, _, verdict in judged),
        right_arguments=fmean(right) if labelled else None,
        invented_arguments=fmean(bool(v.invented) for v in labelled) if labelled else None,
        invalid_calls=fmean(trial.invalid_calls for trial in trials),
        steps=fmean(trial.steps for trial in trials),
        prompt_tokens=fmean(trial.prompt_tokens for trial in trials),
        completion_tokens=fmean(trial.completion_tokens for trial in trials),
        seconds=fmean(trial.seconds for trial in trials),
    )
