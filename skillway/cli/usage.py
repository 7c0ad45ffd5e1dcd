"""`skillway usage`."""

from collections.abc import Mapping
from typing import Annotated, Any

from skillway.cli import options
from skillway.cli.audit import moment
from skillway.cli.options import option

_GROUPINGS = ("caller", "user", "skill", "version")


def usage(
    by: Annotated[str, option("by", "caller, user, skill or version.", "WHAT")] = "skill",
    since: Annotated[str, option("since", "Such as 2h, 30d or 2027-01-05.", "TIME")] = "30d",
    until: Annotated[str | None, option("until", "Written like --since.", "TIME")] = None,
    skill: Annotated[str | None, option("skill", "Only calls of this skill.", "NAME")] = None,
    version: Annotated[str | None, option("version", "Only this version.", "VERSION")] = None,
    limit: Annotated[int, option("limit", "The busiest so many.", "N", min=1)] = 1000,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Count calls, errors and model tokens."""
    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    if (by := by.lower()) not in _GROUPINGS:
        raise SkillwayError(f"--by takes one of {', '.join(_GROUPINGS)}.")
    period = {"since": moment(since), "until": moment(until)}
    report = Api(url).get("/v1/usage", by=by, skill=skill, version=version, limit=limit, **period)
    if as_json:
        output.print_json(report)
        return
    start = output.local_time(report["since"])
    if not report["rows"]:
        output.say(f"No calls since {start}.")
        return
    headers = by.title(), "Calls", "Errors", "Chats", "Tokens in", "Tokens out", "Last"
    rows = (
        (_name(row, by), *_figures(row), output.local_time(row["last_at"]))
        for row in report["rows"]
    )
    output.print_table(headers, rows)
    left_out = f" --limit left out {report['omitted']:,} rows." if report["omitted"] else ""
    output.say(f"Since {start}.{left_out}")


def _name(row: Mapping[str, Any], by: str) -> str:
    if by in ("caller", "user"):
        return str(row[by] or "(none)")
    if row["skill"] is None:
        return "(chat)"
    return f"{row['skill']} {row['version'] or '(none)'}" if by == "version" else str(row["skill"])


def _figures(row: Mapping[str, Any]) -> tuple[str, ...]:
    errors = f"{row['errors']:,} ({row['errors'] / row['calls']:.1%})" if row["errors"] else "0"
    others = (f"{row[name]:,}" for name in ("chats", "input_tokens", "output_tokens"))
    return f"{row['calls']:,}", errors, *others
