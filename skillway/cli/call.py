"""`skillway call`."""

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
    result = Api(url, user).result(skill_path(name, "invoke"), body, {"Idempotency-Key": key})
    output.print_result(result, as_json, user)
