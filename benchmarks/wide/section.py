"""Every kind of request, through every interface, here and at another commit."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import uvloop

from benchmarks import scale
from benchmarks.options import Options
from benchmarks.servers import wide_skills
from benchmarks.wide import catalogue, table, trees
from benchmarks.wide.closed_loop import WrongReply
from benchmarks.wide.deployment import Deployment, deploy
from benchmarks.wide.rounds import SECONDS, measure
from benchmarks.wide.rows import Row, rows
from tools.harness.mesh import Mesh


def run(folder: Path, options: Options) -> None:
    every = rows(wide_skills.NAMES, [])
    for pattern in options.rows:
        if not _chosen(every, [pattern]):
            names = "; ".join(row.name for row in every)
            sys.exit(f"No row matches {pattern!r}. There are: {names}.")
    compared = [trees.this_tree()]
    if options.against:
        compared.append(trees.extracted(options.against, folder / "source"))
    if failures := uvloop.run(_run_sizes(folder, compared, options)):
        sys.exit(f"Rows that failed: {failures}.")


async def _run_sizes(folder: Path, compared: Sequence[trees.Tree], options: Options) -> int:
    """Returns how many rows failed."""
    failures = 0
    for size in options.skills:
        if size == catalogue.LARGE and not scale.CATALOGUE.exists():
            print(f"\nSkipped {size:,} skills: ../shared/data/catalogue.jsonl is absent.")
            continue
        contracts = catalogue.contracts(size)
        names = [*wide_skills.NAMES, *(contract["name"] for contract in contracts)]
        with ExitStack() as stack:
            targets = [
                deploy(stack.enter_context(Mesh(folder / f"{size}-{number}")), tree, contracts)
                for number, tree in enumerate(compared)
            ]
            print("", *(_describe(target, len(contracts)) for target in targets), sep="\n")
            chosen = _chosen(rows(names, targets[0].called), options.rows)
            for in_flight in options.in_flight:
                print(f"\n{size:,} skills, {in_flight} in flight")
                failures += await _run_table(chosen, targets, in_flight, options)
    return failures


async def _run_table(
    chosen: Sequence[Row], targets: Sequence[Deployment], in_flight: int, options: Options
) -> int:
    print(table.heading([target.name for target in targets]), flush=True)
    failures, seconds = 0, options.seconds or SECONDS
    for row in chosen:
        try:
            costs = await measure(row, targets, in_flight, options.rounds, seconds)
        except WrongReply as error:
            failures += 1
            print(table.failure(row.name, error), flush=True)
        else:
            print(table.line(row.name, costs), flush=True)
    return failures


def _chosen(every: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    return [row for row in every if any(fnmatchcase(row.name.lower(), p.lower()) for p in patterns)]


def _describe(target: Deployment, contracts: int) -> str:
    """The process ids are for attaching a profiler."""
    return (
        f"{target.name}: the gateway is process {target.gateway.process.pid}, and the timed skills"
        f" run in {target.skills[0].pid}.\n  Another {contracts:,} skills fill the catalogue. Each"
        f" was called once to give it metrics, and {len(target.called):,} of those calls succeeded."
    )
