"""`skillway jobs`."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from skillway.cli import options

if TYPE_CHECKING:
    from skillway.cli.api import Api

Document = Mapping[str, Any]

_State = Literal["running", "waiting", "done", "cancelled"]

_LISTED = 100
# `--wait` asks again for this long, since a job outlives its gateway.
_OUTAGE_SECONDS = 120


def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    # No variable sets these, since each acts on one job.
    wait: Annotated[bool, typer.Option("--wait", help="Follow it, and print its data.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel it.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Give it your fresh token.")] = False,
    state: Annotated[_State | None, typer.Option(help="List only those in this state.")] = None,
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """List your jobs, or show, follow, cancel or resume one."""
    from urllib.parse import quote

    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    if (job_id is None and (wait or cancel or resume)) or (cancel and resume):
        raise SkillwayError("Give a job's ID, and with it --wait, --cancel or --resume.")
    api = Api(url, user)
    if job_id is None:
        found = api.get("/v1/jobs", state=state, limit=_LISTED)
        output.print_json(found) if as_json else _print_list(found["jobs"])
        return
    path = f"/v1/jobs/{quote(job_id, safe='')}"
    if resume:
        job = api.request("POST", f"{path}/resume")
    else:
        job = api.request("DELETE" if cancel else "GET", path)
    if wait:
        output.print_result(_followed(api, path, job)["result"], as_json, user)
    elif as_json:
        output.print_json(job)
    else:
        output.say(f"{job['skill']} {job['version']}: {_state(job)}. {_news(job)}".rstrip())
        if job["result"] and not job["result"]["error"]:
            output.print_json(job["result"]["data"])


def _followed(api: "Api", path: str, job: Document) -> Document:
    from skillway.cli import output
    from skillway.cli.api import ApiError
    from skillway.contracts.errors import SkillwayError

    told, answered_at = "", time.monotonic()
    while not job["result"]:
        if _news(job) not in (told, ""):
            output.print_progress(told := _news(job))
            if job["approval_id"]:
                output.print_progress(f"See it with: skillway approvals {job['approval_id']}")
        try:
            job, answered_at = api.get(path, wait=1), time.monotonic()
        except SkillwayError as error:
            refused = isinstance(error, ApiError) and error.code != "unavailable"
            if refused or time.monotonic() - answered_at > _OUTAGE_SECONDS:
                raise
            time.sleep(1)
    return job


def _print_list(found: list[Document]) -> None:
    from skillway.cli import output

    if not found:
        output.say("You have no such jobs. One is kept for seven days after its end.")
        return
    rows = (
        (job["id"], job["skill"], job["state"], output.local_time(job["created_at"]), _news(job))
        for job in found
    )
    output.print_table(("ID", "Skill", "State", "Started", "Latest"), rows)
    if len(found) == _LISTED:
        output.say(f"These are the newest {_LISTED}. Narrow the list with --state.")


def _state(job: Document) -> str:
    error = job["result"] and job["result"]["error"]
    return f"ended in {error['code']}" if error and job["state"] == "done" else str(job["state"])


def _news(job: Document) -> str:
    from skillway.contracts.job import Progress

    if job["result"]:
        return str((job["result"]["error"] or {}).get("message", ""))
    if job["message"] or not (progress := job["progress"]):
        return str(job["message"])
    # A reply's numbers are read as decimals, which would print 2 as 2.0.
    done, total = (None if progress[n] is None else float(progress[n]) for n in ("done", "total"))
    return str(Progress(progress["message"], done, total))
