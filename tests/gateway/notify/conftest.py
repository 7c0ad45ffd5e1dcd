import pytest

from tests.gateway.notify.receiver import Receiver


@pytest.fixture
def hook():
    with Receiver() as started:
        yield started


@pytest.fixture
def other_hook():
    with Receiver() as started:
        yield started
