import pytest

from skillway import Contract
from skillway.gateway.calls.outcome import Blame, Ending
from skillway.gateway.dispatch.blame import blame_for
from skillway.gateway.dispatch.deadlines import deadlines_of

CONTRACT = Contract("s", "1.0.0", "S.", {}, timeout=30)


@pytest.mark.parametrize(
    ("ending", "allowed", "started", "ended", "blame"),
    [
        (Ending.SUCCEEDED, 1, 0, 20, Blame.NOBODY),
        (Ending.ANSWERED, None, 0, 1, Blame.NOBODY),
        (Ending.CRASHED, None, 0, 29.9, Blame.INSTANCE),
        (Ending.CRASHED, 10, 0, 1, Blame.INSTANCE),
        (Ending.LOST, 1, 0, 0.99, Blame.INSTANCE),
        (Ending.INVALID_OUTPUT, None, 0, 1, Blame.VERSION),
        (Ending.BUSY, None, 0, 0, Blame.VERSION),
        (Ending.TIMED_OUT, None, 0, 30, Blame.INSTANCE),
        (Ending.TIMED_OUT, 60, 0, 30, Blame.INSTANCE),
        pytest.param(Ending.TIMED_OUT, 0.6, 0, 0.6, Blame.CALLER, id="short deadline"),
        pytest.param(Ending.TIMED_OUT, 20, 0, 20, Blame.CALLER, id="any shorter deadline"),
        pytest.param(Ending.TIMED_OUT, 0.6, 0, 30, Blame.INSTANCE, id="a write that ran on"),
        pytest.param(Ending.TIMED_OUT, None, 20, 30, Blame.NOBODY, id="a late retry"),
        pytest.param(Ending.CRASHED, 1, 0, 0.95, Blame.CALLER, id="it watched the deadline"),
        pytest.param(Ending.ANSWERED, 1, 0, 0.95, Blame.CALLER, id="its step ran out of time"),
        (Ending.CANCELLED, None, 0, 29, Blame.CALLER),
        (Ending.OVERTAKEN, None, 0, 15.1, Blame.INSTANCE),
        (Ending.OVERTAKEN, None, 15, 16, Blame.NOBODY),
        (Ending.OVERTAKEN, 2, 0, 1.1, Blame.CALLER),
    ],
)
def test_whose_fault_an_ending_is(ending, allowed, started, ended, blame):
    deadlines = deadlines_of(CONTRACT, allowed, 0)
    assert blame_for(ending, CONTRACT, deadlines, ended - started, ended) is blame
