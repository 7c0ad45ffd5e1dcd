import pytest

from tests.support.office import Person, open_office


@pytest.fixture(scope="module")
def office(module_mesh):
    with open_office(module_mesh) as opened:
        yield opened


@pytest.fixture
def model(office):
    return office.model


@pytest.fixture(params=["plain", "streamed"])
def person(office, request):
    return Person(office, stream=request.param == "streamed")
