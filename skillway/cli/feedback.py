"""`skillway feedback`."""

from typing import Annotated

import typer

from skillway.cli import options


def feedback(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID", help="From a call's result.")],
    score: Annotated[float, typer.Argument(metavar="SCORE", help="From 0, the worst, to 1.")],
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Score the calls of a trace, as evidence for a rollout."""
    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    # The gateway checks this too, but JSON cannot carry nan or inf to it.
    if not 0 <= score <= 1:
        raise SkillwayError("A score is a number from 0 to 1.")
    body = {"trace_id": trace_id, "score": score}
    receipt = Api(url, user).request("POST", "/v1/feedback", body)
    if as_json:
        output.print_json(receipt)
    else:
        calls = output.counted(receipt["calls"], "call")
        output.say(f"Scored {calls}. Counted in a rollout: {receipt['counted']:,}.")
        if not receipt["counted"]:
            output.say("Only calls that were drawn by a rollout's weights count.")
