import pytest

from tests.docs.reader import Reader


@pytest.fixture
def reader(mesh):
    reader = Reader(mesh)
    yield reader
    reader.close()
