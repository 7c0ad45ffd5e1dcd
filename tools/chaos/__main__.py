import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from skillway.cli.output import print_table
from tools.chaos.run import run_faults, run_leader_loss, schedule

parser = argparse.ArgumentParser(prog="make chaos ARGS=...")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rounds", type=int, default=3, help="how often each fault is injected")
parser.add_argument(
    "--retryable-writes", action="store_true", help="mislabel the write, to see the checker fail"
)
options = parser.parse_args()

faults = schedule(options.seed, options.rounds)
print(f"Seed {options.seed}: {len(faults)} faults, then the loss of Consul's leader.", flush=True)
with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
    effect = "idempotent" if options.retryable_writes else "write"
    reports = (
        run_faults(Path(first), options.seed, faults, effect),
        run_leader_loss(Path(second), options.seed),
    )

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
sys.exit(bool(found))
