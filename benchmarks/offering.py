"""A real small model on 50 requests over 20 skills: offered all of them, or the shortlist.

python -m benchmarks.offering CATALOGUE.jsonl REQUESTS.jsonl [1.7B|360M]
"""

import asyncio
import random
import sys
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from skillway.contracts.contract import Contract
from skillway.gateway.agent.evaluation.cases import Case, read_cases, read_contracts
from skillway.gateway.agent.evaluation.report import evaluate
from skillway.gateway.agent.evaluation.trial import Examiner
from skillway.gateway.agent.model.model import Model
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.search.index import Index
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortlist import shortlist
from tests.support.small_model import SmallModel, small_model

SKILLS, REQUESTS = 20, 50
# A request may be corrected once. More steps would take hours on a CPU.
SETTINGS = ChatSettings(steps=2, model_timeout=1800)


def sample(catalogue: Path, requests: Path) -> tuple[dict[str, Contract], list[Case]]:
    chance = random.Random(0)
    by_skill: dict[str, list[Case]] = {}
    for case in read_cases(requests):
        by_skill.setdefault(case.skill, []).append(case)
    names = chance.sample(sorted(name for name in by_skill if len(by_skill[name]) >= 3), SKILLS)
    cases = chance.sample([case for name in names for case in by_skill[name][:3]], REQUESTS)
    return {c.name: c for c in read_contracts(catalogue) if c.name in names}, cases


async def measure(served: SmallModel, skills: dict[str, Contract], cases: list[Case]) -> None:
    index = Index(list(skills.values()))

    async def everything(_query: str, _context: Collection[str]) -> list[str]:
        return list(skills)

    async def shortlisted(query: str, context: Collection[str]) -> list[str]:
        return shortlist(skills, index.search(query, skills), context, SETTINGS.shortlist)

    options = ModelOptions(served.url)
    server = ModelServer(options, None, SETTINGS)
    model = Model(server, options, SETTINGS.tool_mode)
    now = datetime.now().astimezone()
    for offer in (shortlisted, everything):
        examiner = Examiner(skills, offer, model, served.name, SETTINGS, now)
        before = served.cpu_seconds()
        report = await evaluate(cases, skills, offer, examiner, lambda: print(end=".", flush=True))
        cpu = (served.cpu_seconds() - before) / len(cases)
        print(f"\n{offer.__name__}: recall {report.recall}, {report.model}, CPU seconds {cpu:.1f}")
        print(*report.misses, sep="\n", file=sys.stderr, flush=True)
    await server.close()


if __name__ == "__main__":
    chosen = sample(*map(Path, sys.argv[1:3]))
    with small_model(*sys.argv[3:]) as running:
        asyncio.run(measure(running, *chosen))
