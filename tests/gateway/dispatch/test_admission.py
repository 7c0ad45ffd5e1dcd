import pytest

from skillway.contracts.errors import Refusal
from skillway.gateway.dispatch.admission import Admission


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
