"""What listing, searching and scraping 1,088 skills cost, here and at another commit."""

import json
import statistics
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks import contenders, scale
from benchmarks.load import cpu_seconds
from skillway.cli.output import print_table
from tools.harness.gateway import Gateway, Reply
from tools.harness.mesh import Mesh

_ROUNDS, _REQUESTS = 5, 100
_MCP_LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
_QUERIES = [f"the+{word}+of+a+city+today" for word in ("weather", "population", "area", "history")]

Ask = Callable[[Gateway, int], Reply]
ROWS: dict[str, Ask] = {
    "MCP tool list": lambda g, _: g.request("POST", "/mcp", _MCP_LIST, contenders.MCP_HEADERS),
    "/v1/tools": lambda g, _: g.get("/v1/tools"),
    "/v1/skills": lambda g, _: g.get("/v1/skills"),
    "Search": lambda g, n: g.get(f"/v1/tools?query={_QUERIES[n % len(_QUERIES)]}"),
    "/metrics": lambda g, _: g.get("/metrics"),
}


def run(folder: Path, against: str | None = None) -> None:
    if not scale.CATALOGUE.exists():
        print("Skipped: the public file ../shared/data/catalogue.jsonl is absent.")
        return
    lines = scale.CATALOGUE.read_text(encoding="utf-8").splitlines()
    with ExitStack() as stack:
        meshes = {"This": stack.enter_context(Mesh(folder / "this"))}
        if against:
            other = meshes[against] = stack.enter_context(Mesh(folder / "other"))
            other.environment["PYTHONPATH"] = str(_extract(against, folder / "source"))
        gateways = [scale.serve(mesh, lines)[0] for mesh in meshes.values()]
        rows = [(name, *_costs(gateways, ask)) for name, ask in ROWS.items()]
    ratio = ["Times cheaper"] if against else []
    print_table(("CPU a request", *(f"{name}, ms" for name in meshes), *ratio), rows)


def _costs(gateways: list[Gateway], ask: Ask) -> list[str]:
    """They take turns, and each figure is the median of the rounds."""
    assert len({_count(ask(gateway, 0)) for gateway in gateways}) == 1
    rounds = [[_cost(gateway, ask) for gateway in gateways] for _ in range(_ROUNDS)]
    figures = [f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)]
    ratios = [other / this for this, *others in rounds for other in others]
    return [*figures, f"{statistics.median(ratios):.1f}"] if ratios else figures


def _cost(gateway: Gateway, ask: Ask) -> float:
    before = cpu_seconds(gateway.process.pid)
    assert all(ask(gateway, number).status == 200 for number in range(_REQUESTS))
    return (cpu_seconds(gateway.process.pid) - before) / _REQUESTS * 1000


def _count(reply: Reply) -> int:
    """How many skills a reply tells of, which must be the same at both commits."""
    if not reply.text.startswith("{"):
        return reply.text.count("\nskillway_skill_up{")
    document = json.loads(reply.text)
    listed = document.get("result", document)
    return len(listed.get("tools") or listed["skills"])


def _extract(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", Path(__file__).parents[1], "archive", commit])
    subprocess.run(["tar", "-x", "-f", "-", "-C", folder], input=archive, check=True)
    return folder.resolve()
