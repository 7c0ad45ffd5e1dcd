"""A rollout's status, drawn for a terminal."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table

from skillway.cli import output
from skillway.cli.comparison_view import field_name, replay_lines, shadow_lines
from skillway.cli.evidence_view import evidence_table, has_counts
from skillway.terminal import printable

Document = Mapping[str, Any]

_PLACES = {"replay": "in the replay", "shadow": "in the shadow", "first": "for its first users"}


def show(status: Document, as_json: bool) -> None:
    if as_json:
        output.print_json(status)
        return
    output.console().print(_drawn(status))
    if history := status.get("history"):
        output.console().print(Group("", _history_table(status, history)))


def show_list(listing: Document, as_json: bool) -> None:
    if as_json:
        output.print_json(listing)
    elif not listing["rollouts"]:
        output.say("No rollouts yet. Start one with: skillway rollout start NAME VERSION")
    else:
        rows = (
            (
                status["id"],
                output.local_time(status["started_at"]),
                output.listed(status["skills"], 1),
                status["canary"],
                _state(status),
                status["reason"],
            )
            for status in listing["rollouts"]
        )
        output.print_table(("Id", "Started", "Skills", "Canary", "State", "Why"), rows)


def follow(updates: Iterable[Document], as_json: bool) -> Document:
    """Shows progress, and returns the last status. A pipe gets a line for each step and pause."""
    if sys.stdout.isatty() and not as_json:
        with Live(console=output.console(), auto_refresh=False, transient=True) as live:
            for status in updates:
                live.update(Group(_drawn(status), *_pause_notice(status)), refresh=True)
        return status
    told = None
    for status in updates:
        if told != (told := _headline(status)) and _is_active(status):
            lines = [printable(f"{told} {status['reason']}"), *_pause_notice(status)]
            print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout, flush=True)
    return status


def _is_active(status: Document) -> bool:
    return status["state"] in ("running", "paused")


def _source(status: Document) -> str:
    return str(status["sources"][status["step"]])


def _state(status: Document) -> str:
    if not _is_active(status):
        return str(status["state"]).replace("_", " ")
    where = _PLACES.get(_source(status), f"at {status['weight']}%")
    return f"{status['state']} {where}"


def _headline(status: Document) -> str:
    others = len(status["skills"]) - 1
    more = f" and {output.counted(others, 'more skill')}" if others else ""
    step = f", step {status['step'] + 1} of {len(status['steps'])}" if _is_active(status) else ""
    return f"{status['skill']} {status['canary']}{more}: {_state(status)}{step}."


def _pause_notice(status: Document) -> list[str]:
    if status["state"] != "paused":
        return []
    commands = (f"`skillway rollout {order} {status['id']}`" for order in ("resume", "abort"))
    return [printable(f"Still waiting, until someone runs {' or '.join(commands)}.")]


def _drawn(status: Document) -> Group:
    lines = [f"{_headline(status)} {status['reason']}"]
    lines += (f"  {label + ':':<11}{text}" for label, text in _facts(status) if text)
    parts: list[RenderableType] = [printable(line) for line in lines]
    source, many = _source(status), len(status["skills"]) > 1
    # A replay's report says all, unless the canary was rolled back on a signal.
    if has_counts(status["evidence"]) and (source != "replay" or status["state"] == "rolled_back"):
        parts += ["", evidence_table(status, bool(status["needs"]) and source != "first")]
    if replay := status["replay"]:
        parts += ["", *map(printable, replay_lines(replay, many))]
    if (shadow := status["shadow"]) and (shadow["copied"] or shadow["refused"]):
        parts += ["", *map(printable, shadow_lines(shadow, many))]
    return Group(*parts)


def _facts(status: Document) -> Iterator[tuple[str, str | None]]:
    """Each label with its text, which is empty where there is nothing to say."""
    many = len(status["skills"]) > 1
    yield "Id", f"{status['id']} (revision {status['revision']} of {status['skill']})"
    if many:
        yield "Skills", output.listed(status["skills"], 30)
        yield "No call", output.listed(status["uncalled"], 30)
    steps = [_step_name(status, step) for step in range(len(status["steps"]))]
    steps[status["step"]] = f"[{steps[status['step']]}]"
    yield "Steps", ", ".join(steps)
    if deadline := status["deadline"]:
        later = ", plus the length of this pause" if status["state"] == "paused" else ""
        yield "Deadline", output.local_time(deadline) + later
    yield "First", output.listed(status["first"])
    yield "Judge", status["judge"]
    yield "Changed", output.listed([field_name(field, many) for field in status["changed"]], 30)
    yield "Accepted", output.listed(status["accept"])
    if sent_back := (status["evidence"] or {}).get("sent_back"):
        yield "Sent back", f"{output.counted(sent_back, 'session')}, to the stable version"
    if until := status["watched_until"]:
        before = "the version before" if many else status["stable"]
        yield "Watch", f"until {output.local_time(until)}, a read that faults is tried on {before}"


def _step_name(status: Document, step: int) -> str:
    source = status["sources"][step]
    return f"{status['steps'][step]}%" if source == "live" else str(source)


def _history_table(status: Document, history: Sequence[Document]) -> Table:
    rows = (
        (
            output.local_time(change["at"]),
            change["by"],
            change["event"].replace("_", " "),
            _step_name(status, change["step"]),
            change["reason"],
        )
        for change in history
    )
    return output.table(("When", "Who", "What", "Step", "Why"), rows)
