from types import SimpleNamespace

import pytest

from skillway.contracts.limits import KIB, MIB
from skillway.gateway.capacity.memo import FEWEST_KEPT, MOST_BYTES, Memo


def test_value_is_kept_until_the_revision_changes():
    source = SimpleNamespace(revision=0)
    memo = Memo(source)
    first = memo.get("key", list)
    assert memo.get("key", list) is first
    source.revision += 1
    first.append("late")
    assert memo.get("key", list) == []


@pytest.mark.parametrize("filled_later", [False, True])
@pytest.mark.parametrize(
    ("size", "kept"), [(10 * KIB, 500), (MIB, 31), (2 * MOST_BYTES, FEWEST_KEPT)]
)
def test_size_decides_how_many_of_the_latest_values_are_kept(size, kept, filled_later):
    memo = Memo(SimpleNamespace(revision=0), sum)
    for key in range(500):
        if filled_later:
            memo.get(key, list).append(size)
            memo.resize(key)
        else:
            memo.get(key, lambda: [size])
    found = [key for key in reversed(range(500)) if memo.get(key, list)]
    assert found == list(reversed(range(500 - kept, 500)))
