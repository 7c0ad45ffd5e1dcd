"""`skillway rollout`."""

import math
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option

app = typer.Typer(help="Move calls to a new version as evidence allows.", no_args_is_help=True)

Reason = Annotated[str, option("reason", "Why, for the history.", "TEXT")]


@app.command()
def start(
    name: options.Name,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="The version to roll out.")],
    steps: Annotated[str, option("steps", "Its weight at each step.", "LIST")] = "5,25,50,100",
    soak: Annotated[float, option("soak", "The least time a step lasts.", "SECONDS")] = 60,
    shadow: Annotated[bool, option("shadow", "First send it copies of live reads.")] = False,
    allow_breaking: options.AllowBreaking = False,
    wait: Annotated[bool, option("wait", "Wait for it; exit 0 only on promotion.")] = False,
    patience: Annotated[
        float, option("patience", "How long --wait waits for instances or a gateway.", "SECONDS")
    ] = 300,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Start a rollout, which then drives itself."""
    from skillway.cli import rollout_view, rollout_waiting
    from skillway.cli.api import Api, skill_path

    body = {
        "version": version,
        "steps": [_number("--steps", step.strip().removesuffix("%")) for step in steps.split(",")],
        "soak": _number("--soak", soak),
        "shadow": shadow,
        "allow_breaking": allow_breaking,
    }
    api = Api(url)
    if wait:
        rollout_waiting.for_instances(api, name, version, _number("--patience", patience))
    document = api.request("POST", skill_path(name, "rollout"), body)
    if wait:
        document = rollout_view.follow(rollout_waiting.updates(api, document, patience), as_json)
    rollout_view.show(document, as_json)
    if wait and document["state"] != "promoted":
        raise typer.Exit(1)


@app.command()
def status(
    name: options.Name,
    watch: Annotated[bool, option("watch", "Keep the view up to date until it ends.")] = False,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show a rollout's state and its evidence."""
    from skillway.cli import rollout_view, rollout_waiting
    from skillway.cli.api import Api, skill_path

    api = Api(url)
    document = api.get(skill_path(name, "rollout"))
    if watch:
        document = rollout_view.follow(rollout_waiting.updates(api, document, math.inf), as_json)
    rollout_view.show(document, as_json)


def _add_order(order: str, meaning: str) -> None:
    @app.command(order, help=meaning)
    def give(
        name: options.Name,
        reason: Reason = "",
        url: options.Url = options.DEFAULT_URL,
        as_json: options.AsJson = False,
    ) -> None:
        from skillway.cli import rollout_view
        from skillway.cli.api import Api, skill_path

        path = skill_path(name, "rollout", order)
        rollout_view.show(Api(url).request("POST", path, {"reason": reason}), as_json)


_add_order("pause", "Stay at this step. A bad canary is still rolled back.")
_add_order("resume", "Go on after a pause.")
_add_order("promote", "Give the canary all calls now.")
_add_order("abort", "Give the stable version all calls again.")


def _number(where: str, given: str | float) -> float:
    from skillway.contracts.errors import SkillwayError

    try:
        if math.isfinite(number := float(given)):
            return number
    except ValueError:
        pass
    raise SkillwayError(f"{given!r} in {where} is not a number. Write --steps 5,25,100 --soak 60.")
