import pytest

from tools.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_each_fuzz_target_passes_on_its_seeds(name):
    for seed in TARGETS[name].seeds:
        TARGETS[name].check(seed)
