import pytest

from skillway.contracts.errors import Code, Failure, Refusal, Stage
from skillway.gateway.dispatch.admission import Admission
from skillway.gateway.dispatch.failures import blames_instance
from skillway.gateway.dispatch.retry_budget import RetryBudget
from skillway.gateway.upstream.breaker import Breaker


def attempt(breaker, faulty, now=0):
    breaker.end(breaker.begin(now), faulty, now)


def ejected():
    breaker = Breaker()
    for _ in range(5):
        assert breaker.admits(0)
        attempt(breaker, True)
    return breaker


def test_only_five_faults_in_a_row_eject():
    breaker = Breaker()
    for faulty in [True, True, True, True, False] * 10:
        attempt(breaker, faulty)
    assert breaker.admits(0)
    assert not ejected().admits(2.9)


def test_one_probe_at_a_time_and_each_failed_one_ejects_for_longer():
    breaker = ejected()
    assert breaker.begin(3)
    assert not breaker.admits(100)
    breaker.end(True, True, 3)
    assert not breaker.admits(8.9)
    attempt(breaker, False, 9)
    assert breaker.closed


def test_a_cancelled_probe_decides_nothing_and_frees_its_place():
    breaker = ejected()
    attempt(breaker, None, 3)
    assert not breaker.closed
    assert breaker.admits(3)


@pytest.mark.parametrize(
    ("code", "seconds", "blamed"),
    [
        (Code.SKILL_CRASHED, 30, True),
        (Code.OUTCOME_UNKNOWN, 30, True),
        (Code.TIMEOUT, 30, True),
        (Code.TIMEOUT, 1, True),
        (Code.TIMEOUT, 0.1, None),
        (Code.SKILL_ERROR, 30, False),
        (Code.INVALID_ARGUMENTS, 30, None),
        (Code.OVERLOADED, 30, None),
    ],
)
def test_what_counts_against_an_instance(code, seconds, blamed):
    assert blames_instance(Failure(code, Stage.EXECUTE, ""), True, seconds, 30) is blamed


def test_once_the_reserve_is_spent_retries_are_a_fifth_of_calls_and_ten_a_second():
    budget = RetryBudget(0)
    assert sum(budget.spend(0) for _ in range(1000)) == 512
    for _ in range(101):
        budget.note_call()
    assert sum(budget.spend(0) for _ in range(100)) == 20
    assert sum(budget.spend(3) for _ in range(100)) == 30


def test_slow_skills_always_leave_room_for_another():
    admission = Admission()

    def fill(skill):
        before = admission.in_flight
        with pytest.raises(Refusal, match=r"limits\.calls_in_flight"):
            while True:
                admission.enter(skill, 1024)
        return admission.in_flight - before

    assert [fill(skill) for skill in "abc"] == [512, 256, 128]
    for skill in "defghijklmnop":
        fill(skill)
    assert admission.in_flight == 1024
