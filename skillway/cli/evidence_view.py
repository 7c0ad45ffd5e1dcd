"""A step's evidence, as a table."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table

from skillway.cli import output

Document = Mapping[str, Any]

_SIGNALS = {
    "faults": "Faults",
    "invalid_output": "Invalid output",
    "skill_errors": "Skill errors",
    "invalid_arguments": "Model's invalid arguments",
    "latency_p50": "Latency p50",
    "latency_p90": "Latency p90",
    "latency_p99": "Latency p99",
    "score": "Mean score",
}
_ARMS = ("canary", "stable")


def evidence_table(status: Document, waiting: bool) -> Table:
    """`waiting` says that the step passes once each signal has the calls that it needs."""
    evidence, alone = status["evidence"], len(status["skills"]) == 1
    headers = (
        f"At {float(evidence['weight']):g}%, in {evidence['unit']}",
        *(f"{arm.title()} {status[arm]}" if alone else arm.title() for arm in _ARMS),
        "Verdict",
    )
    rows = [_signal_row(signal, waiting) for signal in evidence["signals"]]
    arms = [evidence[arm] for arm in _ARMS]
    rows.append(("Latency p50 / p90 / p99", *(latency(arm) for arm in arms), ""))
    rows.append(("Picked when shown", *(share(arm["picked"], arm["shown"]) for arm in arms), ""))
    return output.table(headers, rows)


def has_counts(evidence: Document | None) -> bool:
    if not evidence:
        return False
    # A score can come long after its call, and so in a step that has had none.
    return any(
        evidence[arm]["count"] or any(signal[arm]["total"] for signal in evidence["signals"])
        for arm in _ARMS
    )


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "-"


def latency(arm: Document) -> str:
    figures = arm["latency_ms"].values()
    return "-" if None in figures else " / ".join(f"{ms:,.0f}" for ms in figures) + " ms"


def _signal_row(signal: Document, waiting: bool) -> tuple[str, ...]:
    name, samples = str(signal["name"]), [signal[arm] for arm in _ARMS]
    threshold = signal.get("slower_than_ms")
    return (
        _SIGNALS.get(name, name) + (f": calls over {threshold:,.0f} ms" if threshold else ""),
        *(_mean(s) if name == "score" else share(s["bad"], s["total"]) for s in samples),
        f"needs {signal['needs']:,} more" if waiting and signal["needs"] else signal["verdict"],
    )


def _mean(sample: Document) -> str:
    return f"{1 - sample['rate']:.2f} over {sample['total']:,}" if sample["total"] else "-"
