"""How long a usage report over a million audit rows takes, and how long calls wait meanwhile."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from random import Random

from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.engine import open_engine
from skillway.gateway.store.tables import audit
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh
from tools.harness.postgres import Postgres

ROWS = 1_000_000
_DAYS = 29
_SKILLS = '''
    from skillway import skill

    @skill(version="1.0.0", effect="read")
    async def read() -> None:
        """Answer at once."""

    @skill(version="1.0.0")
    async def write() -> None:
        """Answer at once."""
'''


def run(folder: Path) -> None:
    with Postgres() as postgres:
        for name, store in (("SQLite", str(folder / "store.db")), ("PostgreSQL", postgres.url)):
            fill(store, ROWS)
            (folder / name).mkdir()
            with Mesh(folder / name) as mesh:
                mesh.serve(mesh.write("skills.py", _SKILLS))
                _measure(name, mesh.gateway(store=store))


def fill(store: str, count: int) -> None:
    """With calls of 200 skills by 50 callers and 10,000 users, and one chat in twenty."""
    random, now, engine = Random(1), time.time(), open_engine(store)
    rows = (_row(n, now - 86_400 * _DAYS * (1 - n / count), random) for n in range(count))
    while batch := [row._asdict() for row in islice(rows, 20_000)]:
        with engine.begin() as sql:
            sql.execute(audit.insert(), batch)
    engine.dispose()


def _row(number: int, at: float, random: Random) -> AuditRow:
    is_chat = number % 20 == 0
    details = {"input_tokens": 900, "output_tokens": 80} if is_chat else {"arguments": "x" * 300}
    return AuditRow(
        id=f"{number:028x}",
        at=at,
        kind="chat" if is_chat else "call",
        caller=f"caller{random.randrange(50)}",
        skill="" if is_chat else f"skill{random.randrange(200)}",
        outcome="success" if random.random() < 0.97 else "timeout",
        trace_id=f"{number:032x}",
        user=f"user{random.randrange(10_000)}",
        version=None if is_chat else f"1.{random.randrange(3)}.0",
        details=json.dumps({"format": 1, **details}),
    )


def _measure(name: str, gateway: Gateway) -> None:
    for skill in ("read", "write"):
        gateway.wait_for(skill)
        _call_ms(gateway, skill)
    requests = {f"by {by}": f"/v1/usage?by={by}" for by in ("caller", "user", "skill", "version")}
    with ThreadPoolExecutor(1) as reporter:
        for what, path in {"no report": None, **requests}.items():
            started, waits = time.monotonic(), []
            report = reporter.submit(gateway.get, path) if path else reporter.submit(time.sleep, 3)
            while not report.done():
                waits += [_call_ms(gateway, skill) for skill in ("read", "write")]
            assert path is None or report.result().json["rows"]
            print(
                f"{name}, {what}: {time.monotonic() - started:.1f} s; "
                f"the slowest of {len(waits)} calls took {max(waits):.0f} ms"
            )


def _call_ms(gateway: Gateway, skill: str) -> float:
    started = time.perf_counter()
    assert gateway.invoke(skill).code == "success"
    return 1000 * (time.perf_counter() - started)
