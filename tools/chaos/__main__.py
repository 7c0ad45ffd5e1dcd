import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from skillway.cli.output import print_table
from tools.chaos.orders import run as orders
from tools.chaos.run import run_faults, run_leader_loss, schedule


def check_calls(seed: int, rounds: int, effect: str) -> list[str]:
    faults = schedule(seed, rounds)
    print(f"Seed {seed}: {len(faults)} faults, then the loss of Consul's leader.", flush=True)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        reports = run_faults(Path(first), seed, faults, effect), run_leader_loss(Path(second), seed)
    counts = defaultdict(Counter)
    for told in (told for report in reports for told in report.told):
        counts[told.fault][told.is_write, told.outcome == "success"] += 1
    print_table(
        ("Fault", "Reads done", "Reads failed", "Writes done", "Writes not confirmed"),
        (
            (fault, n[False, True], n[False, False], n[True, True], n[True, False])
            for fault, n in counts.items()
        ),
    )
    found = [violation for report in reports for violation in report.violations]
    print("\n".join(found) or "No read was lost, no write ran twice, and every report was true.")
    return found


def check_orders(seed: int, number: int, effect: str, keep: Path | None) -> list[str]:
    kills = orders.schedule(seed, number)
    print(f"Seed {seed}: {number:,} durable orders and {len(kills)} kills.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        report = orders.run_orders(keep or Path(folder), number, kills, effect)
    print(*report.summary(), sep="\n")
    passed = "Every order ended as it was reported, no write ran twice, and no job is left."
    print("\n".join(report.violations) or passed)
    return report.violations


parser = argparse.ArgumentParser(prog="make chaos ARGS=...")
parser.add_argument("--only", choices=("calls", "orders"), help="run one of the two parts")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rounds", type=int, default=3, help="how often each fault is injected")
parser.add_argument("--orders", type=int, default=1000, help="how many durable orders are placed")
parser.add_argument("--keep", type=Path, help="a new folder for the orders' logs and ledgers")
parser.add_argument(
    "--retryable-writes", action="store_true", help="mislabel the writes, to see the checkers fail"
)
options = parser.parse_args()
if options.orders < 1:
    parser.error("--orders must be at least 1")
if options.keep:
    if options.keep.exists():
        parser.error(f"{options.keep} exists. Give --keep a new folder.")
    options.keep = options.keep.resolve()
    options.keep.mkdir(parents=True)

write_effect = "idempotent" if options.retryable_writes else "write"
violations = []
if options.only != "orders":
    violations += check_calls(options.seed, options.rounds, write_effect)
if options.only != "calls":
    violations += check_orders(options.seed, options.orders, write_effect, options.keep)
sys.exit(bool(violations))
