import time
from datetime import UTC, datetime
from types import SimpleNamespace

from skillway import Contract
from skillway.gateway.agent.ledger import SessionState
from skillway.gateway.agent.search.index import Index
from skillway.gateway.agent.settings import ChatSettings
from skillway.gateway.agent.toolset import Toolset
from skillway.gateway.routing.router import Offered

WEATHER = [f"weather_{number}" for number in range(7)]
SKILLS = {name: Contract(name, "1.0.0", "Looks it up.", {}) for name in ["accounts", *WEATHER]}


class Finder:
    """A skill's view is its contract."""

    def __init__(self):
        self.index = SimpleNamespace(search=None)

    def offered(self, _):
        return Offered(SKILLS, SKILLS, needs_context=False)

    async def rank(self, _, query, among):
        return Index(list(SKILLS.values())).rank(query)

    async def context(self, *_):
        return set()

    async def show(self, _, views):
        return views


async def test_next_match_replaces_a_skill_that_starts_to_rest_during_an_answer():
    state = SessionState()
    toolset = Toolset(Finder(), None, state, (), ChatSettings())
    await toolset.search([{"role": "user", "content": "weather"}])
    for resting in range(3):
        tools = (await toolset.select(datetime.now(UTC), None)).tools
        names = [tool["function"]["name"] for tool in tools]
        assert names == [*WEATHER[resting : resting + 5], "find_skills"]
        state.faults[names[0]], state.faulted_at[names[0]] = 2, time.time()
