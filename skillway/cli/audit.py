"""`skillway audit`."""

import re
import sys
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice
from typing import Annotated, Any

from skillway.cli import options
from skillway.cli.options import option

_PAGE = 1000
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_COLUMNS = (
    *("at", "kind", "caller", "user", "skill", "version", "outcome", "stage", "message"),
    *("arguments", "seconds", "trace_id", "id", "parent"),
    *("model", "input_tokens", "output_tokens"),
)


def audit(
    skill: Annotated[str | None, option("skill", "Only this skill.", "NAME")] = None,
    version: Annotated[str | None, option("version", "Only this version.", "VERSION")] = None,
    caller: Annotated[str | None, option("caller", "Only this caller.", "NAME")] = None,
    user: Annotated[str | None, option("user", "Only this end user.", "ID")] = None,
    kind: Annotated[
        str | None, option("kind", "call, chat, replay, refusal, approval or route.", "KIND")
    ] = None,
    outcome: Annotated[
        str | None, option("outcome", "success, or an error's code.", "CODE")
    ] = None,
    failed: Annotated[
        bool, option("failed", "Only failures, also those that a retry hid.")
    ] = False,
    rollout: Annotated[str | None, option("rollout", "Only this rollout's evidence.", "ID")] = None,
    since: Annotated[str | None, option("since", "Such as 2h, 7d or 2026-01-05.", "TIME")] = None,
    until: Annotated[str | None, option("until", "Written like --since.", "TIME")] = None,
    limit: Annotated[int, option("limit", "The newest so many; 0 is all.", "N", min=0)] = 50,
    as_csv: Annotated[bool, option("csv", "Print CSV.")] = False,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show or export the audit log, newest first."""
    from skillway.cli import output
    from skillway.cli.api import Api

    filters = {"skill": skill, "caller": caller, "user": user, "kind": kind, "outcome": outcome}
    filters |= {"version": version, "failed": "true" if failed else None, "rollout": rollout}
    filters |= {"since": moment(since), "until": moment(until)}
    records = Api(url).pages("/v1/audit", "records", **filters, limit=min(limit or _PAGE, _PAGE))
    found = islice(records, limit or None)
    if as_csv:
        _print_csv(found)
    elif as_json:
        output.print_json({"records": list(found)})
    else:
        rows = [
            (
                output.local_time(record["at"]),
                record["kind"],
                output.who(record["caller"], record["user"]),
                _subject(record),
                _outcome(record),
                record["trace_id"],
            )
            for record in found
        ]
        if rows:
            output.print_table(("When", "Kind", "Who", "Skill", "Outcome", "Trace"), rows)
        else:
            output.say("No records. Filters match whole values, such as --outcome skill_error.")


def _outcome(record: dict[str, Any]) -> str:
    """Names the failed attempts of a call that succeeded, which the outcome alone would hide."""
    failed = [f"{a['code']} on {a['version']}" for a in record.get("attempts", ()) if a["code"]]
    is_rescued = failed and record["outcome"] == "success"
    return f"success after {', '.join(failed)}" if is_rescued else str(record["outcome"])


def _subject(record: dict[str, Any]) -> str:
    """A chat belongs to no skill, so its row shows its model and tokens in that column."""
    if record["kind"] != "chat":
        return f"{record['skill']} {record['version'] or ''}"
    tokens = f"{record['input_tokens'] + record['output_tokens']:,} tokens"
    return f"({', '.join(filter(None, (record['model'], tokens)))})"


def moment(text: str | None) -> str | None:
    from skillway.contracts.errors import SkillwayError

    if text is None:
        return None
    try:
        if ago := re.fullmatch(r"([0-9]+) ?([smhd])", text.lower()):
            when = datetime.now() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        else:
            when = datetime.fromisoformat(text)
        return when.astimezone().isoformat()
    except (ValueError, OverflowError):
        raise SkillwayError(f"{text!r} is not a time. Write 2h, 7d or 2026-01-05T15:00.") from None


def _print_csv(found: Iterable[dict[str, Any]]) -> None:
    import csv

    from skillway.contracts import json_text
    from skillway.terminal import printable

    writer = csv.writer(sys.stdout)
    writer.writerow(_COLUMNS)
    for record in found:
        values = (record.get(column) for column in _COLUMNS)
        cells = (
            "" if v is None else v if isinstance(v, str) else json_text.dumps(v) for v in values
        )
        # A spreadsheet would run a cell that starts like a formula.
        writer.writerow(re.sub(r"^(?=\s*[=+\-@])", "'", printable(cell)) for cell in cells)
