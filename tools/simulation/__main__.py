import argparse
import gc
import os
import sys
import time
from collections import Counter
from multiprocessing import Pool

from tools.simulation.invariants import violations
from tools.simulation.report import report
from tools.simulation.scenario import simulate

_MOST_REPORTS = 3


def run(seed: int) -> tuple[str | None, Counter[str]]:
    history = simulate(seed)
    found = violations(history)
    seen = Counter(histories=1, calls=len(history.requests), attempts=len(history.attempts))
    seen.update(jobs=len(history.jobs))
    seen.update({violation.invariant for violation in found})
    return report(history, found[0]) if found else None, seen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make simulate ARGS=...")
    parser.add_argument("--histories", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=1, help="the seed of the first history")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.histories)
    started, total, failed = time.monotonic(), Counter(), []
    gc.freeze()
    gc.set_threshold(50_000)
    with Pool(options.processes) as pool:
        for seed, (text, seen) in zip(seeds, pool.imap(run, seeds, 20), strict=True):
            total += seen
            if text:
                failed.append(seed)
                print(text if len(failed) <= _MOST_REPORTS else text.partition("\n")[0], flush=True)
            if total["histories"] % 10_000 == 0:
                print(f"{total['histories']:,} histories so far", flush=True)
    counted = ", ".join(f"{count:,} {what}" for what, count in total.items())
    verdict = f"{len(failed):,} broke an invariant" if failed else "No invariant was broken"
    print(f"{counted}, in {time.monotonic() - started:.0f} s. {verdict}.")
    sys.exit(bool(failed))
