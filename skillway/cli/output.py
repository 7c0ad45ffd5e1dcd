"""Prints for people and for programs. What a skill or a caller wrote stays text."""

import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from skillway.contracts import json_text
from skillway.terminal import printable


def console() -> Console:
    # Output that is piped is not wrapped.
    width = None if sys.stdout.isatty() else 10_000
    return Console(markup=False, highlight=False, emoji=False, width=width)


def say(text: str) -> None:
    print(printable(text))


def print_json(document: Any) -> None:
    say(msgspec.json.format(json_text.dumps(document), indent=2))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    for row in rows:
        made.add_row(*("" if cell is None else printable(cell) for cell in row))
    return made


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    console().print(table(headers, rows))


def local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M:%S}"


def who(caller: str, user: str | None) -> str:
    return f"{caller} for {user}" if user else caller


def listed(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def weights_text(route: Mapping[str, Any]) -> str:
    return " ".join(f"{version}={weight}" for version, weight in route["weights"].items())


def print_route(route: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(route)
        return
    notes = (
        f"; {state}: {', '.join(route[state]).replace('*', 'every version')}"
        for state in ("disabled", "retired")
        if route[state]
    )
    say(f"{route['skill']}: {weights_text(route)} (revision {route['revision']}{''.join(notes)})")


def print_progress(progress: object) -> None:
    """To standard error, so that standard output holds only the result."""
    print(printable(str(progress)), file=sys.stderr, flush=True)


def print_result(result: Mapping[str, Any], as_json: bool, user: str | None) -> None:
    """Exits with 1 unless the call succeeded."""
    error = result["error"]
    if as_json or not error:
        print_json(result if as_json else result["data"])
    else:
        lines = [f"{error['code']} at {error['stage']}: {error['message']}"]
        if approval := error.get("approval_id"):
            as_user = f" --user {shlex.quote(user)}" if user else ""
            if "approvers" in error.get("details", ()):
                lines.append(f"Follow it with: skillway approvals {approval}{as_user}")
            else:
                lines.append(f"Answer with: skillway approvals {approval} --approve{as_user}")
        elif error["code"] != "invalid_arguments" and "details" in error:
            lines.append(json_text.dumps(error["details"]))
        lines.append(f"Trace {result['trace_id']}")
        print(printable("\n".join(lines)), file=sys.stderr)
    if error:
        raise SystemExit(1)
