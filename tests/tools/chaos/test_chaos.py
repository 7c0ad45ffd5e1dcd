import pytest

from tools.chaos.checker import Observation, violations
from tools.chaos.faults import Rig
from tools.chaos.run import FAULTS, run_faults, run_leader_loss, schedule

pytestmark = pytest.mark.slow


@pytest.mark.timeout(500)
def test_no_read_is_lost_and_no_write_runs_twice(tmp_path):
    report = run_faults(tmp_path, 1, schedule(1, rounds=1))
    assert report.violations == []
    assert {told.fault for told in report.told} >= {fault.__name__ for fault in FAULTS}


def test_losing_consuls_leader_fails_no_call(tmp_path):
    report = run_leader_loss(tmp_path, 1)
    assert report.violations == []
    assert {told.outcome for told in report.told} == {"success"}


def test_the_checker_fails_when_writes_are_made_retryable(tmp_path):
    # A kill may miss the write that it aims at, so it gets several tries.
    for seed in range(5):
        (tmp_path / str(seed)).mkdir()
        report = run_faults(tmp_path / str(seed), seed, [Rig.kill_an_instance], "idempotent")
        if report.violations:
            break
    assert "ran 2 times" in report.violations[0]


@pytest.mark.parametrize(
    ("is_write", "outcome", "instance", "runs", "found"),
    [
        (True, "success", "sound", 1, None),
        (True, "outcome_unknown", "broken", 1, None),
        (True, "success", "sound", 0, "not in the ledger"),
        (True, "unavailable", None, 1, "reported as not run"),
        (True, "unavailable", None, 0, "was lost"),
        (True, "outcome_unknown", "sound", 1, "on a sound instance"),
        (False, "timeout", "broken", 0, "was lost"),
    ],
)
def test_what_the_checker_counts_as_a_violation(is_write, outcome, instance, runs, found):
    said = list(
        violations([Observation("c", is_write, outcome, instance, "f")], ["c"] * runs, {"broken"})
    )
    assert [found in line for line in said] == ([True] if found else [])
