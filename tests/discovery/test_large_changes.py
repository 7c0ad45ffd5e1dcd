from dataclasses import replace

import pytest

from skillway.contracts.route import Action, Change, Route
from skillway.discovery.connection import Connection, ConsulSettings
from skillway.discovery.mesh import Mesh
from skillway.discovery.route_store import RouteStore, in_transactions


@pytest.mark.parametrize(("skills", "builds"), [(30, 300), (200, 0)])
async def test_a_change_too_large_for_a_transaction_is_stored_whole(consul, skills, builds):
    former = tuple(f"1.0.0+{number:040}" for number in range(builds))
    first = Route.first("s", {"1.0.0": 100}, Change(Action.ROLLOUT, "ops", "", 0))
    routes = [replace(first, skill=f"s{number}", former=former) for number in range(skills)]
    names = [route.skill for route in routes]
    async with Connection(ConsulSettings(consul.address), Mesh(f"large{skills}")) as connection:
        store = RouteStore(connection)
        before = await store.read_for_change(names)
        assert await store.change(routes, before)
        assert not await store.change(routes[:1], before)
        assert (await store.read_for_change(names)).batch == routes
        for group in in_transactions((route, 0) for route in routes):
            assert await store.write(group)
