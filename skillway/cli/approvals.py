"""`skillway approvals`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from skillway.cli import options

Document = Mapping[str, Any]


def approvals(
    approval_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    # No variable sets these two: a yes must be typed.
    approve: Annotated[bool, typer.Option("--approve", help="Run that call.")] = False,
    decline: Annotated[bool, typer.Option("--decline", help="Drop that call.")] = False,
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """List the calls that wait for a yes, show what became of one, or answer it."""
    from urllib.parse import quote

    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    if approve + decline > (approval_id is not None):
        raise SkillwayError("To answer, give a call's ID and either --approve or --decline.")
    api = Api(url, user)
    path = "/v1/approvals" + ("" if approval_id is None else f"/{quote(approval_id, safe='')}")
    if approve or decline:
        _print_answer(api.result(path, {"approve": approve}, {}), as_json, user)
    elif approval_id is not None:
        held = api.get(path)
        output.print_json(held) if as_json else _print_one(held, user)
    elif as_json:
        output.print_json({"approvals": list(api.pages(path, "approvals"))})
    elif held_calls := list(api.pages(path, "approvals")):
        _print_list(held_calls)
    else:
        output.say("No call waits for approval.")


def _print_answer(reply: Document, as_json: bool, user: str | None) -> None:
    from skillway.cli import output

    error = reply["error"]
    taken = reply.get("state") == "declined" or (error and error["code"] == "approval_required")
    if taken:
        output.print_json(reply) if as_json else output.say(error["message"])
    elif not (error or as_json) and reply["instance"] is None:
        output.say(f"{reply['skill']} was approved. Its result goes to its asker.")
    else:
        output.print_result(reply, as_json, user)


def _print_one(held: Document, user: str | None) -> None:
    from skillway.cli import output

    output.say(f"{held['state']}: {held['message']}")
    if held.get("result"):
        output.print_result(held["result"], False, user)
    else:
        _print_list([held])


def _print_list(held_calls: Sequence[Document]) -> None:
    from skillway.cli import output
    from skillway.contracts import json_text

    rows = (
        (
            held["id"],
            f"{held['skill']} {held['version']}",
            json_text.legible(json_text.dumps(held["arguments"] | held["defaults"])),
            output.who(held["caller"], held["user"]),
            _waits_for(held),
            output.local_time(held["expires_at"]),
        )
        for held in held_calls
    )
    output.print_table(("ID", "Skill", "Arguments", "Asked by", "Waits for", "Expires"), rows)


def _waits_for(held: Document) -> str:
    if held["may_approve"]:
        return "you"
    if held["state"] != "waiting":
        return "its asker's token" if held["may_decline"] else ""
    return ", and ".join(" or ".join(group) for group in held["approvers"]) or "its asker"
