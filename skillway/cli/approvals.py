"""`skillway approvals`."""

from typing import Annotated

import typer

from skillway.cli import options


def approvals(
    approval_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    # No variable sets these two: a yes must be typed.
    approve: Annotated[bool, typer.Option("--approve", help="Run that call.")] = False,
    decline: Annotated[bool, typer.Option("--decline", help="Drop that call.")] = False,
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """List the calls that wait for a yes, or answer one."""
    from urllib.parse import quote

    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts import json_text
    from skillway.contracts.errors import SkillwayError

    if approve + decline != (approval_id is not None):
        raise SkillwayError("To answer, give a call's ID and either --approve or --decline.")
    api = Api(url, user)
    if approval_id is not None:
        result = api.result(
            f"/v1/approvals/{quote(approval_id, safe='')}", {"approve": approve}, {}
        )
        if decline and result["error"]["stage"] == "confirm" and result["status"] == "blocked":
            output.print_json(result) if as_json else output.say(result["error"]["message"])
        else:
            output.print_result(result, as_json, user)
        return
    reply = api.get("/v1/approvals")
    if as_json:
        output.print_json(reply)
    elif not reply["approvals"]:
        output.say("No call waits for approval.")
    else:
        rows = (
            (
                held["id"],
                f"{held['skill']} {held['version']}",
                json_text.legible(json_text.dumps(held["arguments"])),
                output.who(held["caller"], held["user"]),
                output.local_time(held["expires_at"]),
            )
            for held in reply["approvals"]
        )
        output.print_table(("ID", "Skill", "Arguments", "Asked by", "Expires"), rows)
