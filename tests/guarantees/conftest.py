import pytest


@pytest.fixture(scope="module")
def gateway(module_mesh):
    """Shared by a module's tests, each of which serves skills under names of its own."""
    return module_mesh.gateway()
