"""`skillway call`."""

import shlex
import sys
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option


def call(
    name: options.Name,
    arguments: Annotated[
        str, typer.Argument(metavar="[JSON]", help="An object, or - to read standard input.")
    ] = "{}",
    version: Annotated[str | None, option("version", "Exact (1.2.0) or major (1).", "V")] = None,
    session: Annotated[str | None, option("session", "Stay on one version.", "ID")] = None,
    key: Annotated[str | None, option("idempotency-key", "Run it at most once.", "KEY")] = None,
    job: Annotated[bool, option("job", "Start it as a job, and print the job's ID.")] = False,
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Call a skill, and print its data."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path
    from skillway.contracts import json_text
    from skillway.contracts.errors import SkillwayError

    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig") if arguments == "-" else arguments
        parsed = json_text.loads_exactly(text)
    except (ValueError, RecursionError) as error:
        example = """'{"city": "Beijing"}'"""
        raise SkillwayError(
            f"The arguments are not JSON ({error}). Write them as {example}."
        ) from None
    body = {"arguments": parsed, "version": version, "session": session}
    path = skill_path(name, "jobs") if job else skill_path(name, "invoke") + "?progress=true"
    reply = Api(url, user).result(path, body, {"Idempotency-Key": key}, output.print_progress)
    if "state" not in reply:
        output.print_result(reply, as_json, user)
    elif as_json:
        output.print_json(reply)
    else:
        print(reply["id"])
        as_user = f" --user {shlex.quote(user)}" if user else ""
        output.print_progress(f"Follow it with: skillway jobs {reply['id']} --wait{as_user}")
