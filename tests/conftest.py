import secrets

import pytest
from hypothesis import HealthCheck, settings

from tests.gateway.notify.receiver import Receiver
from tests.support.scripted_model import ScriptedModel
from tests.support.snippets import Snippets, blocks_under
from tools.harness.mesh import Mesh, local_consul
from tools.harness.postgres import Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def consul(tmp_path_factory):
    """Shared, with a mesh of its own for each user. A test that breaks Consul starts another."""
    with local_consul(tmp_path_factory.mktemp("consul")) as agent:
        yield agent


@pytest.fixture
def mesh(consul, tmp_path):
    yield from _mesh(consul, tmp_path)


@pytest.fixture(scope="module")
def module_mesh(consul, tmp_path_factory):
    yield from _mesh(consul, tmp_path_factory.mktemp("mesh"))


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as started:
        yield started


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="module")
def hook():
    with Receiver() as started:
        yield started


@pytest.fixture
def manual(request):
    """The blocks of the manual that the test's markers claim. It must take every one."""
    markers = reversed(list(request.node.iter_markers("manual")))
    snippets = Snippets([block for marker in markers for block in blocks_under(*marker.args)])
    yield snippets
    assert not snippets.untaken


def _mesh(consul, folder):
    with Mesh(folder, f"test{secrets.token_hex(4)}", consul) as started:
        # Most gateways of the tests serve no MCP, and start a third sooner without its SDK.
        started.environment["SKILLWAY_LAZY_MCP"] = "1"
        yield started
    for process in started.processes:
        print(f"--- {' '.join(process.command[2:])}\n{process.log[-3000:]}")
