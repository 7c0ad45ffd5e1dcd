"""Builds what `skillway eval` measures, from files or from a running gateway."""

import asyncio
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from skillway.cli.api import Api, skill_path
from skillway.contracts.contract import Contract
from skillway.contracts.errors import SkillwayError
from skillway.contracts.versions import oldest_first
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.evaluation.cases import Case, read_cases, read_contracts
from skillway.gateway.agent.evaluation.report import Report, evaluate
from skillway.gateway.agent.evaluation.trial import Examiner, Shortlister
from skillway.gateway.agent.model.model import Model
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.search.embeddings import Embedder
from skillway.gateway.agent.search.index import Index
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.shortlist import shortlist
from skillway.skill_services.loading import load_services

# What fits in a request line, once it is percent-encoded.
_LONGEST_QUERY_BYTES = 2000


@dataclass(frozen=True, slots=True)
class Evaluation:
    file: Path
    # Without any, the gateway's skills are measured.
    sources: Sequence[str]
    url: str
    offer: int
    embeddings: str | None
    model: ModelOptions | None

    def run(self) -> Report:
        cases = read_cases(self.file)
        skills = _from_files(self.sources) if self.sources else _from_gateway(Api(self.url))
        if unknown := sorted({case.skill for case in cases} - skills.keys()):
            where = ", ".join(self.sources) or f"the gateway at {self.url}"
            names = ", ".join(unknown[:5]) + (" and more" if unknown[5:] else "")
            raise SkillwayError(f"{self.file} expects {names}, which {where} does not offer.")
        try:
            return asyncio.run(self._report(cases, skills))
        except ChatError as error:
            raise SkillwayError(str(error)) from None

    async def _report(self, cases: list[Case], skills: Mapping[str, Contract]) -> Report:
        shortlister, examiner = self._shortlister(skills), None
        async with AsyncExitStack() as stack:
            if self.model:
                settings = ChatSettings.from_environment(os.environ)
                server = ModelServer(self.model, os.getenv("SKILLWAY_MODEL_API_KEY"), settings)
                stack.push_async_callback(server.close)
                model = Model(server, self.model, settings.tool_mode)
                name, now = await model.name_for(""), datetime.now().astimezone()
                fixed = {} if "temperature" in self.model.defaults else {"temperature": 0}
                examiner = Examiner(skills, shortlister, model, name, settings, now, fixed)
            errors = Console(stderr=True)
            bar = Progress(console=errors, transient=True, disable=not errors.is_terminal)
            task = stack.enter_context(bar).add_task("Replaying", total=len(cases))
            return await evaluate(cases, skills, shortlister, examiner, lambda: bar.advance(task))

    def _shortlister(self, skills: Mapping[str, Contract]) -> Shortlister:
        index = Index(list(skills.values()), Embedder(self.embeddings) if self.embeddings else None)
        api = None if self.sources or self.embeddings else Api(self.url)

        async def shortlisted(query: str, context: Collection[str]) -> list[str]:
            # A gateway cannot be told to pretend that a session holds context.
            if api and not context and len(query.encode()) <= _LONGEST_QUERY_BYTES:
                tools = api.get("/v1/tools", query=query, limit=self.offer)["tools"]
                return [name for tool in tools if (name := tool["function"]["name"]) in skills]
            return shortlist(skills, index.search(query, skills), context, self.offer)

        return shortlisted


def _from_files(sources: Sequence[str]) -> dict[str, Contract]:
    """Of several versions of a skill, the newest."""
    listed = [source for source in sources if source.lower().endswith(".jsonl")]
    contracts = [contract for source in listed for contract in read_contracts(Path(source))]
    if modules := [source for source in sources if source not in listed]:
        contracts += [skill.contract for found in load_services(modules) for skill in found.skills]
    age = {version: at for at, version in enumerate(oldest_first({c.version for c in contracts}))}
    newest = {c.name: c for c in sorted(contracts, key=lambda c: (c.name, age[c.version]))}
    return {name: contract for name, contract in newest.items() if not contract.internal}


def _from_gateway(api: Api) -> dict[str, Contract]:
    offered = {tool["function"]["name"] for tool in api.get("/v1/tools")["tools"]}
    return {
        name: Contract.from_dict(api.get(skill_path(name, "versions", version["version"])))
        for skill in api.get("/v1/skills")["skills"]
        for version in skill["versions"]
        if (name := skill["name"]) in offered and version["stable"]
    }
