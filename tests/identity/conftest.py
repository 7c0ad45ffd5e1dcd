import pytest

from tests.identity.company import Company
from tests.support.issuer import Issuer


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as started:
        yield started


@pytest.fixture(scope="module")
def company(module_mesh, issuer, model):
    return Company(module_mesh, issuer, "--model-url", model.url, "--model", "scripted")


@pytest.fixture
def reload(company):
    """Changes the company's config until the test ends."""
    yield company.reload
    company.reload()


@pytest.fixture
def exchanges(issuer):
    """The issuer, whose exchanges work again once the test ends."""
    yield issuer
    issuer.refusal = None
    issuer.answering.set()
