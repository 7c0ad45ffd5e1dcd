"""`skillway eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillway.cli import options
from skillway.cli.options import option

if TYPE_CHECKING:
    from skillway.gateway.agent.evaluation.report import Report

_MISSES_SHOWN = 20


def _share(name: str, of: str) -> Any:
    return option(name, f"Fail below this share of {of}.", "0..1", min=0, max=1)


def evaluate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Requests, one JSON object a line.")],
    skills: Annotated[
        list[str] | None,
        option("skills", "Skills as for `serve`, or contracts in a .jsonl; no gateway.", "PATH"),
    ] = None,
    offer: Annotated[int, option("offer", "How many skills to shortlist.", "N", min=1)] = 5,
    embeddings: options.Embeddings = None,
    model_url: options.ModelUrl = None,
    model: options.Model = None,
    model_api: options.ModelApi = None,
    model_params: options.ModelParams = None,
    min_recall: Annotated[float, _share("min-recall", "skills shortlisted")] = 0.8,
    min_right_skill: Annotated[float, _share("min-right-skill", "right skills")] = 0,
    min_right_arguments: Annotated[float, _share("min-right-arguments", "right arguments")] = 0,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Measure how well requests find their skills."""
    from skillway.cli.extras import require_extra

    require_extra("gateway", "skillway eval")

    from skillway.cli import output
    from skillway.cli.evaluation import Evaluation
    from skillway.contracts.errors import SkillwayError
    from skillway.gateway.agent.model.options import ModelOptions

    if (min_right_skill or min_right_arguments) and not model_url:
        raise SkillwayError("A threshold on the model's choices needs --model-url.")
    chosen = ModelOptions.parse(model_url, model, model_api, model_params) if model_url else None
    report = Evaluation(file, skills or (), url, offer, embeddings, chosen).run()
    if as_json:
        output.print_json(report)
    else:
        _print(report, offer)
    scores = report.model
    if min_right_arguments and scores and scores.right_arguments is None:
        raise SkillwayError(f'--min-right-arguments needs requests with "arguments" in {file}.')
    thresholds = {
        "recall": (report.recall, min_recall),
        "right-skill": (scores and scores.right_skill, min_right_skill),
        "right-arguments": (scores and scores.right_arguments, min_right_arguments),
    }
    below = [
        f"{share or 0:.1%} is below --min-{name} {least:g}."
        for name, (share, least) in thresholds.items()
        if (share or 0) < least
    ]
    if below:
        raise SkillwayError(" ".join(below))


def _print(report: "Report", offer: int) -> None:
    from skillway.cli import output

    if report.misses:
        shown = report.misses[:_MISSES_SHOWN]
        rows = [(" ".join(miss.text.split())[:80], miss.skill, miss.problem) for miss in shown]
        output.print_table(["Request", "Expected", "Problem"], rows)
        more = len(report.misses) - len(shown)
        output.say(f"{more} more; --json lists all.\n" if more else "")
    output.say(f"{report.requests} requests over {report.skills} skills")
    output.say(f"In the shortlist of {offer}: {report.recall:.1%}")
    if scores := report.model:
        output.say(f"Right skill: {scores.right_skill:.1%}")
        if scores.right_arguments is not None:
            output.say(f"Right arguments: {scores.right_arguments:.1%}")
            output.say(f"Invented arguments: {scores.invented_arguments:.1%}")
        output.say(
            f"A request took {scores.steps:.2f} steps, {scores.invalid_calls:.2f} invalid calls, "
            f"{scores.prompt_tokens:.0f} prompt and {scores.completion_tokens:.0f} completion "
            f"tokens, and {scores.seconds:.1f} s"
        )
