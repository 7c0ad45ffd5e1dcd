from skillway.gateway.upstream.breaker import Breaker


def attempt(breaker, faulty, now=0):
    probe = breaker.begin(now)
    if faulty is None:
        breaker.undecided(probe)
    elif faulty:
        breaker.faulted(probe, now)
    else:
        breaker.succeeded()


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
    breaker.faulted(True, 3)
    assert not breaker.admits(8.9)
    attempt(breaker, False, 9)
    assert breaker.closed


def test_a_cancelled_probe_decides_nothing_and_frees_its_place():
    breaker = ejected()
    attempt(breaker, None, 3)
    assert not breaker.closed
    assert breaker.admits(3)


def test_an_instance_that_has_been_well_for_a_minute_starts_anew():
    for now, back_at in ((30, 36), (100, 103)):
        breaker = ejected()
        attempt(breaker, False, 3)
        for _ in range(5):
            attempt(breaker, True, now)
        assert (breaker.admits(back_at - 0.1), breaker.admits(back_at)) == (False, True)
