"""What a call costs in skillway, compared with a direct call, bare proxies and other gateways."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks import chart, contenders, peers
from benchmarks.load import Contender, Measure, measure, median
from benchmarks.options import Options
from skillway.cli.output import print_table
from tools.harness.mesh import Mesh

ROUNDS = 7
_SECONDS = 2

Rounds = dict[str, list[Measure]]


def rounds(
    entrants: Sequence[Contender], in_flight: int, times: int = ROUNDS, seconds: float = _SECONDS
) -> Rounds:
    """Measures the entrants in turns, so that a busy moment of the machine hits all alike."""
    pace = {each.name: measure(each, 4 * max(in_flight, 50), in_flight).rate for each in entrants}
    measured = defaultdict(list)
    for _ in range(times):
        for each in entrants:
            calls = max(int(pace[each.name] * seconds), 3 * in_flight)
            measured[each.name].append(measure(each, calls, in_flight))
    return measured


def ratio(measured: Rounds, name: str, to: str, figure: str) -> float:
    pairs = zip(measured[name], measured[to], strict=True)
    return statistics.median(getattr(one, figure) / getattr(other, figure) for one, other in pairs)


def run(folder: Path, options: Options) -> None:
    times, seconds = options.rounds or ROUNDS, options.seconds or _SECONDS
    with Mesh(folder) as mesh:
        gateway, skill = contenders.start_skillway(mesh)
        others = peers.peers(mesh)
        grpc, http, mcp = contenders.fronts(gateway)
        fronts = [grpc, http, mcp, contenders.in_mcp_2026(mcp)]
        entrants = [*contenders.limits(mesh, gateway, skill), *fronts, *others]
        for in_flight in options.in_flight:
            measured = rounds(entrants, in_flight, times, seconds)
            medians = {name: median(measures) for name, measures in measured.items()}
            print(f"\n{in_flight} in flight, the median of {times} rounds")
            _print(medians)
            _print_ratios(measured, max((p.name for p in others), key=lambda n: medians[n].rate))
    chart.draw(
        {name: m.rate for name, m in medians.items()}, f"Calls a second, {in_flight} in flight"
    )


def _print_ratios(measured: Rounds, fastest_peer: str) -> None:
    for front in ("gRPC", "HTTP"):
        cost = ratio(measured, f"skillway, {front}", f"bare relay, {front}", "cpu_us")
        print(f"CPU a call by {front}: {cost:.2f} times the bare relay's")
    peers_by_front = {"HTTP": fastest_peer, "MCP": "FastMCP, MCP", "MCP 2026": "FastMCP, MCP 2026"}
    for front, peer in peers_by_front.items():
        speed = ratio(measured, f"skillway, {front}", peer, "rate")
        print(f"Calls a second by {front}: {speed:.1f} times those of {peer}")


def _print(medians: dict[str, Measure]) -> None:
    print_table(
        ("", "Calls a second", "p50 ms", "p99 ms", "CPU µs a call", "MiB"),
        (
            (
                name,
                f"{m.rate:,.0f}",
                f"{m.p50_ms:.2f}",
                f"{m.p99_ms:.2f}",
                f"{m.cpu_us:,.0f}",
                f"{m.memory_mib:.0f}",
            )
            for name, m in medians.items()
        ),
    )
