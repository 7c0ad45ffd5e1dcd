"""A rollout's status, drawn for a terminal."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live

from skillway.cli import output
from skillway.terminal import printable

Document = Mapping[str, Any]

_SIGNALS = {
    "faults": "Faults",
    "invalid_output": "Invalid output",
    "skill_errors": "Skill errors",
    "invalid_arguments": "Model's invalid arguments",
    "latency_p50": "Slower than stable p50",
    "latency_p90": "Slower than stable p90",
    "latency_p99": "Slower than stable p99",
}
_MOST_FIELDS = 20


def show(status: Document, as_json: bool) -> None:
    if as_json:
        output.print_json(status)
    else:
        output.console().print(_drawn(status))


def follow(updates: Iterable[Document], as_json: bool) -> Document:
    """Shows progress, and returns the last status. A pipe gets a line for each step."""
    if sys.stdout.isatty() and not as_json:
        with Live(console=output.console(), auto_refresh=False, transient=True) as live:
            for status in updates:
                live.update(_drawn(status), refresh=True)
        return status
    told = None
    for status in updates:
        if told != (told := _headline(status)) and status["state"] in ("running", "paused"):
            line = printable(f"{told} {status['reason']}")
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    return status


def _headline(status: Document) -> str:
    line = f"{status['skill']} {status['canary']}: {status['state'].replace('_', ' ')}"
    if status["state"] not in ("running", "paused"):
        return f"{line}."
    where = "in the shadow" if status["shadowing"] else f"at {status['weight']}%"
    return f"{line} {where}, step {status['step'] + 1} of {len(status['steps'])}."


def _drawn(status: Document) -> Group:
    parts: list[RenderableType] = [printable(f"{_headline(status)} {status['reason']}")]
    evidence, shadow = status["evidence"], status["shadow"]
    if evidence and evidence["canary"]["count"] + evidence["stable"]["count"]:
        headers = (
            f"At {float(evidence['weight']):g}%, in {evidence['unit']}",
            f"Canary {status['canary']}",
            f"Stable {status['stable']}",
            "Verdict",
        )
        parts += ["", output.table(headers, _evidence_rows(evidence, bool(status["needs"])))]
    if shadow and (shadow["copied"] or shadow["refused"]):
        parts += ["", *_shadow_parts(shadow)]
    return Group(*parts)


def _evidence_rows(evidence: Document, waiting: bool) -> list[tuple[str, ...]]:
    arms = evidence["canary"], evidence["stable"]
    rows: list[tuple[str, ...]] = [
        (
            _SIGNALS.get(signal["name"], signal["name"]),
            *(_share(signal[arm]["bad"], signal[arm]["total"]) for arm in ("canary", "stable")),
            f"needs {signal['needs']:,} more" if waiting and signal["needs"] else signal["verdict"],
        )
        for signal in evidence["signals"]
    ]
    return [
        *rows,
        ("Latency p50 / p90 / p99", *(_latency(arm) for arm in arms), ""),
        ("Picked when shown", *(_share(arm["picked"], arm["shown"]) for arm in arms), ""),
    ]


def _shadow_parts(shadow: Document) -> list[RenderableType]:
    lines = [
        f"Shadow: {shadow['copied']:,} calls copied, {shadow['refused']:,} refused by the canary's "
        f"contract, {shadow['skipped']:,} skipped while it was busy.",
        *(
            f"  {arm.title()}: {shadow[arm]['failures']:,} failed; latency {_latency(shadow[arm])}."
            for arm in ("canary", "stable")
        ),
        f"  Answers that differ: {_share(shadow['differing'], shadow['compared'])}.",
        *(f"    {found['path']}: {found['count']:,}" for found in shadow["fields"][:_MOST_FIELDS]),
    ]
    return [printable(line) for line in lines]


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "-"


def _latency(arm: Document) -> str:
    figures = arm["latency_ms"].values()
    return "-" if None in figures else " / ".join(f"{ms:,.0f}" for ms in figures) + " ms"
