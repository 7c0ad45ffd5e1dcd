"""`skillway trace`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from skillway.cli import options


def trace(
    trace_id: Annotated[str, typer.Argument(metavar="ID", help="The trace_id of a result.")],
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show one request's calls as a tree, with times."""
    from rich.tree import Tree

    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError
    from skillway.terminal import printable

    wanted = trace_id.strip().lower()
    records = Api(url).pages("/v1/audit", "records", trace_id=wanted, limit=1000)
    found = list(records)[::-1] if wanted else []
    if not found:
        raise SkillwayError(f"The audit log has no trace {trace_id!r} among the skills you run.")
    if as_json:
        output.print_json({"records": found})
        return
    root = Tree(f"Trace {wanted}, {output.local_time(found[0]['at'])}")
    branches: dict[str | None, Tree] = {}
    for record in found:
        parent = branches.get(record.get("parent"), root)
        branch = branches[record["id"]] = parent.add(printable(_line(record, found[0]["at"])))
        if len(attempts := record.get("attempts", ())) > 1:
            for attempt in attempts:
                outcome = attempt["code"] or "success"
                branch.add(printable(f"attempt on {attempt['instance']}: {outcome}"))
    output.console().print(root)
    if hidden := Api(url).get("/v1/audit", trace_id=wanted, limit=1)["hidden"]:
        output.say(f"Not shown: {hidden} more, of skills that you are not an admin of.")


def _line(record: dict[str, Any], start: str) -> str:
    offset = (datetime.fromisoformat(record["at"]) - datetime.fromisoformat(start)).total_seconds()
    name = " ".join(filter(None, (record["skill"], record["version"]))) or record.get("request", "")
    marks = ["compensation"] if record.get("purpose") == "compensation" else []
    if record.get("resumed"):
        marks.append("resumed from its record" if record.get("replayed") else "resumed")
    name += f" ({', '.join(marks)})" if marks else ""
    line = f"{name}  +{offset * 1000:.0f} ms"
    if "seconds" in record:
        line += f", took {record['seconds'] * 1000:.1f} ms"
    line += f"  {record['outcome']}"
    return f"{line} at {record['stage']}: {record['message']}" if "stage" in record else line
