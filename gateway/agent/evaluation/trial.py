"""One request put to a model as chat would put it, up to the model's first valid call."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import Limits
from skillway.contracts.openai_forms import tool_message
from skillway.contracts.result import Result
from skillway.gateway.agent import find_skills
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.evaluation.cases import Case
from skillway.gateway.agent.model.model import Model, Prompt
from skillway.gateway.agent.model.reply import Message, Reply, ToolCall
from skillway.gateway.agent.prompt import (
    as_tool,
    found_skills,
    system_prompt,
)
from skillway.gateway.agent.request import MOST_TOOLS
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.arguments import clean_arguments

# Takes a request and the session's context, and gives the shortlist.
Shortlister = Callable[[str, Collection[str]], Awaitable[list[str]]]


@dataclass(slots=True)
class Trial:
    """What a model did with one request."""

    # The name and arguments of each call in the last step. Refused arguments are None.
    calls: list[tuple[str, dict[str, Any] | None]] = field(default_factory=list)
    invalid_calls: int = 0
    steps: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Examiner:
    """Puts requests to a model, and checks its calls without running them."""

    skills: Mapping[str, Contract]
    shortlister: Shortlister
    model: Model
    model_name: str
    settings: ChatSettings
    now: datetime
    parameters: dict[str, Any] = field(default_factory=lambda: {"temperature": 0})

    async def put(self, case: Case, offered: Sequence[str]) -> Trial:
        trial, started = Trial(), time.monotonic()
        offered = list(offered)
        # Assume that the session already holds what the expected skill requires.
        context = self.skills[case.skill].requires
        messages: list[Message] = [{"role": "user", "content": case.text}]
        while trial.steps < self.settings.steps:
            reply = await self._ask(self._prompt(messages, offered, context))
            trial.steps += 1
            trial.prompt_tokens += reply.usage.get("prompt_tokens") or 0
            trial.completion_tokens += reply.usage.get("completion_tokens") or 0
            if not reply.calls:
                break
            trial.calls.clear()
            messages.append(reply.to_message())
            for call in reply.calls:
                content = await self._answer(call, trial, offered, context)
                messages.append(tool_message(call.id, content))
            if any(arguments is not None for _, arguments in trial.calls):
                break
        trial.seconds = time.monotonic() - started
        return trial

    async def _ask(self, prompt: Prompt) -> Reply:
        try:
            return await self.model.ask(prompt)
        except ChatError as error:
            if "temperature" not in prompt.parameters or "temperature" not in str(error):
                raise
        # Reasoning models refuse a temperature. It is only our default, so stop sending it.
        self.parameters.clear()
        return await self.model.ask(replace(prompt, parameters={}))

    def _prompt(
        self, messages: list[Message], offered: list[str], context: Sequence[str]
    ) -> Prompt:
        contracts = [self.skills[name] for name in dict.fromkeys(offered)]
        if len(self.skills) > MOST_TOOLS:
            del contracts[MOST_TOOLS - 1 :]
        if len(contracts) < len(self.skills):
            contracts.append(find_skills.CONTRACT)
        rules = system_prompt(
            self.skills, offered, context, self.now, self.settings.small_catalogue
        )
        return Prompt(
            self.model_name,
            [{"role": "system", "content": rules}, *messages],
            [as_tool(contract) for contract in contracts],
            dict(self.parameters),
        )

    async def _answer(
        self, call: ToolCall, trial: Trial, offered: list[str], context: Sequence[str]
    ) -> str:
        contract = (
            find_skills.CONTRACT if call.name == find_skills.NAME else self.skills.get(call.name)
        )
        offered += [call.name] * (call.name in self.skills)
        try:
            if contract is None:
                raise Refusal(Code.UNKNOWN_SKILL, Stage.ROUTE, f"There is no skill {call.name}.")
            arguments, _ = clean_arguments(call.arguments, contract, Limits(), self.now)
            contract.check_input(arguments)
        except Refusal as refusal:
            trial.invalid_calls += 1
            trial.calls.append((call.name, None))
            return Result(call.name, "", error=refusal.failure).to_tool_content()
        if contract is not find_skills.CONTRACT:
            trial.calls.append((call.name, arguments))
            return ""
        found = await self.shortlister(arguments["query"], context)
        offered += found
        return found_skills(found, self.skills, context)
