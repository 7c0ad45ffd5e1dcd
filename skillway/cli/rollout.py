"""`skillway rollout`."""

import math
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option
from skillway.cli.signing import Reason, Revision, signed

app = typer.Typer(help="Move calls to a new version as evidence allows.", no_args_is_help=True)

Skills = Annotated[
    str, typer.Argument(metavar="NAME", help="A skill's name, or a pattern such as 'hr_*'.")
]
Canary = Annotated[
    str, typer.Argument(metavar="VERSION", help="The new version, or +ID for a build.")
]
Accept = Annotated[
    list[str] | None,
    option("accept", "A field that is meant to change, such as output.total. Repeatable.", "PATH"),
]
Which = Annotated[str, typer.Argument(metavar="NAME|ID", help="A skill's name, or a rollout's id.")]
Shadow = Annotated[
    bool | None,
    typer.Option(
        "--shadow/--no-shadow",
        help="First send it copies of live reads.",
        envvar="SKILLWAY_SHADOW",
        show_envvar=False,
    ),
]


@app.command()
def start(
    name: Skills,
    version: Canary,
    steps: Annotated[
        str | None, option("steps", "Its weight at each step (5,25,50,100).", "LIST")
    ] = None,
    soak: Annotated[
        float | None, option("soak", "The least time a step lasts (60).", "SECONDS")
    ] = None,
    within: Annotated[str | None, option("within", "Decide by then, such as 7d.", "TIME")] = None,
    replay: Annotated[
        int | None, option("replay", "First replay so many recorded calls of each read.", "N")
    ] = None,
    shadow: Shadow = None,
    accept: Accept = None,
    judge: Annotated[
        str | None, option("judge", "A read skill that scores answers from 0 to 1.", "SKILL")
    ] = None,
    first: Annotated[
        list[str] | None,
        option("first", "role:NAME, user:ID or caller:NAME gets it first. Repeatable.", "WHO"),
    ] = None,
    allow_breaking: options.AllowBreaking = False,
    wait: Annotated[bool, option("wait", "Wait for it; exit 0 only on promotion.")] = False,
    patience: Annotated[
        float, option("patience", "How long --wait waits for instances or a gateway.", "SECONDS")
    ] = 300,
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Start a rollout, which then drives itself.

    An option that is left out comes from `rollouts` in the gateway's config. To switch one of those
    off, give --replay 0, --no-shadow, or an empty --judge, --first or --accept.
    """
    from skillway.cli import arrival, rollout_view, rollout_waiting
    from skillway.cli.api import Api, skill_path

    body = signed(
        reason,
        revision,
        version=version,
        steps=None if steps is None else _steps(steps),
        soak=None if soak is None else _number("--soak", soak),
        within=within,
        replay=replay,
        shadow=shadow,
        accept=_without_empty(accept),
        judge=judge,
        first=_without_empty(first),
        allow_breaking=allow_breaking or None,
    )
    api = Api(url)
    if wait:
        arrival.wait_for(api, name, version, _number("--patience", patience))
    document = api.request("POST", skill_path(name, "rollout"), body)
    if wait:
        document = rollout_view.follow(rollout_waiting.updates(api, document, patience), as_json)
    rollout_view.show(document, as_json)
    if wait and document["state"] != "promoted":
        raise typer.Exit(1)


@app.command("list")
def latest(
    skill: Annotated[str | None, option("skill", "Only those of this skill.", "NAME")] = None,
    limit: Annotated[int, option("limit", "The newest so many.", "N", min=1, max=500)] = 50,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """List rollouts, those that have ended too, newest first."""
    from skillway.cli import rollout_view
    from skillway.cli.api import Api

    rollout_view.show_list(Api(url).get("/v1/rollouts", skill=skill, limit=limit), as_json)


@app.command()
def status(
    which: Which,
    watch: Annotated[bool, option("watch", "Keep the view up to date until it ends.")] = False,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show a rollout's state and its evidence. By id, also each change that it went through."""
    from skillway.cli import rollout_lookup, rollout_view, rollout_waiting
    from skillway.cli.api import Api

    api = Api(url)
    document = rollout_lookup.request(which, api.get)
    if watch:
        document = rollout_view.follow(rollout_waiting.updates(api, document, math.inf), as_json)
    rollout_view.show(document, as_json)


def _add_order(order: str, meaning: str) -> None:
    @app.command(order, help=meaning)
    def give(
        which: Which,
        reason: Reason = "",
        revision: Revision = None,
        url: options.Url = options.DEFAULT_URL,
        as_json: options.AsJson = False,
    ) -> None:
        from skillway.cli import rollout_lookup, rollout_view
        from skillway.cli.api import Api

        api, body = Api(url), signed(reason, revision)
        document = rollout_lookup.request(
            which, lambda path: api.request("POST", f"{path}/{order}", body)
        )
        rollout_view.show(document, as_json)


_add_order("pause", "Stay at this step. A bad canary is still rolled back.")
_add_order("resume", "Go on after a pause, accepting the fields that it was paused for.")
_add_order("promote", "Give the canary all calls now.")
_add_order("abort", "Give the stable version all calls again.")


def _without_empty(values: list[str] | None) -> list[str] | None:
    return [value for value in values if value] if values else None


def _steps(text: str) -> list[float]:
    return [_number("--steps", step.strip().removesuffix("%")) for step in text.split(",")]


def _number(where: str, given: str | float) -> float:
    from skillway.contracts.errors import SkillwayError

    try:
        if math.isfinite(number := float(given)):
            return number
    except ValueError:
        pass
    raise SkillwayError(f"{given!r} in {where} is not a number. Write --steps 5,25,100 --soak 60.")
