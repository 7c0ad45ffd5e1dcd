import pytest

from skillway.contracts.errors import Refusal
from skillway.gateway.capacity.admission import Admission


def fill(admission, skill, caller="app", batched=False):
    before = admission.in_flight
    with pytest.raises(Refusal, match=r"limits\.calls_in_flight"):
        while True:
            admission.enter(skill, caller, (skill, caller, batched), 1024)
    return admission.in_flight - before


def test_calls_of_one_kind_get_half_and_all_kinds_never_pass_the_limit():
    admission = Admission()
    assert fill(admission, "a") == 512
    for number in range(200):
        fill(admission, f"skill{number}", f"caller{number}")
    assert admission.in_flight == 1024


@pytest.mark.parametrize("other", [("b", "app", True), ("a", "ops", True), ("a", "app", False)])
def test_a_call_that_differs_in_any_way_finds_room(other):
    admission = Admission()
    fill(admission, "a", "app", True)
    assert fill(admission, *other) >= 32


def test_many_callers_of_one_skill_leave_room_for_another_skill():
    admission = Admission()
    for number in range(100):
        fill(admission, "slow", f"caller{number}")
    assert fill(admission, "other", "caller0") > 0


def test_one_caller_of_many_skills_leaves_room_for_another_caller():
    admission = Admission()
    for number in range(100):
        fill(admission, f"skill{number}")
    assert fill(admission, "skill99", "ops") >= 32


def test_leaving_gives_every_share_back():
    admission = Admission()
    for _ in range(fill(admission, "a")):
        admission.leave("a", "app", ("a", "app", False))
    assert fill(admission, "a") == 512
