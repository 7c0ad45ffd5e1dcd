import pytest

from tests.upgrade.releases import RELEASES, extract


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.commit)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def released_source(release, tmp_path_factory):
    return extract(release, tmp_path_factory.mktemp(f"release-{release.commit}"))
