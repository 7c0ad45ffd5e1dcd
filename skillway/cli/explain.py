"""`skillway explain`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from skillway.cli import options
from skillway.cli.options import option


def explain(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What the user says.")],
    caller: Annotated[
        str | None, option("as", "The caller whose chat it is; by default you.", "CALLER")
    ] = None,
    user: options.User = None,
    session: Annotated[str | None, option("session", "A session of that user.", "ID")] = None,
    roles: Annotated[
        list[str] | None, option("role", "A role of a user who signs in; may be repeated.", "NAME")
    ] = None,
    skill: Annotated[str | None, option("skill", "Only this skill.", "NAME")] = None,
    limit: Annotated[int, option("limit", "Show so many skills.", "N", min=1, max=1000)] = 20,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Tell why a model is or is not offered each skill."""
    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    body = {"text": text, "caller": caller, "user": user, "session": session}
    try:
        "".join(filter(None, [*body.values(), skill, *(roles or ())])).encode()
    except UnicodeError:
        raise SkillwayError("An argument is not UTF-8 text. Check the shell's encoding.") from None
    asked = {**body, "roles": roles, "skill": skill, "limit": limit}
    found = Api(url).request("POST", "/v1/explain", asked)
    if as_json:
        output.print_json(found)
        return
    if not found["skills"]:
        output.say("There is no skill that you may call or are an admin of.")
        return
    who = output.who(found["caller"], found["user"])
    output.say(
        f"In a chat of {who}, a model gets at most {output.counted(found['shortlist'], 'skill')}."
    )
    output.print_table(("Skill", "Offered", "Rank", "Score", "Why"), map(_row, found["skills"]))
    if omitted := found["omitted"]:
        output.say(f"Not shown: {omitted:,} more. Raise --limit, or name one with --skill.")


def _row(skill: Mapping[str, Any]) -> tuple[object, ...]:
    name = f"{skill['name']} {skill['version']}" if skill["version"] else skill["name"]
    score = None if skill["score"] is None else f"{skill['score']:.2f}"
    return name, "yes" if skill["offered"] else "no", skill["rank"], score, skill["message"]
