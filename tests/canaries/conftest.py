import json

import pytest

from tests.canaries.scenario import CALLERS, ROLES, key_of


@pytest.fixture(scope="module")
def policies():
    """The config file's `rollouts`."""
    return []


@pytest.fixture(scope="module")
def gateways(postgres, hook, module_mesh, policies):
    """Shared by a module's tests, each of which has skills of its own. Requests go as `ops`."""
    callers = {name: {"key_env": f"KEY_{name}", "roles": [role]} for name, role in CALLERS.items()}
    config = {
        "callers": callers,
        "roles": ROLES,
        "rollouts": policies,
        "notify": [{"url": hook.url}],
    }
    options = "--config", module_mesh.write("gateway.yaml", json.dumps(config))
    keys = {f"KEY_{name}": key_of(name) for name in CALLERS}
    pair = [
        module_mesh.gateway(*options, store=postgres.url, key=key_of("ops"), env=keys, wait=False)
        for _ in range(2)
    ]
    for gateway in pair:
        gateway.wait_until_ready()
    yield pair
    assert not [gateway.process.log for gateway in pair if "Traceback" in gateway.process.log]
