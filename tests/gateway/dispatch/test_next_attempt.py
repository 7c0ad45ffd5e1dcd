import pytest

from skillway import Contract
from skillway.gateway.calls.outcome import AttemptOutcome, Blame, Ending
from skillway.gateway.calls.plan import Draw, Plan
from skillway.gateway.dispatch.next_attempt import Finish, Try, UnderWay, Wait, next_attempt


def versions(canary, stable):
    return [Contract("s", v, "S.", {}, effect=e) for v, e in (("1.1.0", canary), ("1.0.0", stable))]


CANARY, STABLE = versions("read", "read")


def ended(ending, contract=CANARY):
    ran = ending not in (Ending.REFUSED, Ending.BUSY)
    return AttemptOutcome(contract, "instance", 0, 1, ending, Blame.NOBODY, ran)


def decide(outcomes=(), under_way=(), order=(CANARY, STABLE), budget=512, now=1):
    plan = Plan(order[0], tuple(order), Draw(1), "1.0.0")
    step = next_attempt(plan, outcomes, under_way, budget, 30, now)
    return [contract.version for contract in step.versions] if isinstance(step, Try) else step


@pytest.mark.parametrize("ending", [Ending.CRASHED, Ending.LOST, Ending.IN_DOUBT, Ending.TIMED_OUT])
@pytest.mark.parametrize(
    ("canary", "stable", "expected"),
    [
        ("read", "write", ["1.0.0", "1.1.0"]),
        ("idempotent", "idempotent", ["1.0.0", "1.1.0"]),
        ("idempotent", "write", ["1.1.0"]),
        ("write", "read", Finish()),
    ],
)
def test_what_may_follow_a_version_that_has_started(ending, canary, stable, expected):
    order = versions(canary, stable)
    assert decide([ended(ending, order[0])], order=order) == expected


@pytest.mark.parametrize("ending", [Ending.REFUSED, Ending.BUSY])
def test_a_write_that_never_started_goes_on_while_the_budget_lasts(ending):
    order = versions("write", "write")
    assert decide([ended(ending, order[0])] * 5, order=order) == ["1.1.0", "1.0.0"]
    assert decide([ended(ending, order[0])], order=order, budget=0.9) == Finish()
    assert decide(order=order, budget=0) == ["1.1.0", "1.0.0"]


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        ([Ending.SUCCEEDED], Finish()),
        ([Ending.ANSWERED], Finish()),
        ([Ending.REJECTED], Finish()),
        ([Ending.TOO_LARGE], Finish()),
        ([Ending.INVALID_OUTPUT], ["1.0.0"]),
        ([Ending.LOST, Ending.CRASHED], ["1.0.0", "1.1.0"]),
        ([Ending.LOST, Ending.LOST], Finish()),
        ([Ending.CRASHED] * 3, Finish()),
    ],
)
def test_what_follows_a_read(endings, expected):
    assert decide([ended(ending) for ending in endings]) == expected


def test_nothing_starts_after_the_deadline():
    assert decide(now=30) == decide([ended(Ending.CRASHED)], now=30) == Finish()
    assert decide(under_way=[UnderWay(CANARY, 0)], now=30) == Wait()


def test_a_slow_read_is_also_sent_elsewhere_after_half_its_time_but_never_onto_a_canary():
    assert decide(under_way=[UnderWay(CANARY, 0)], now=14) == Wait(15)
    assert decide(under_way=[UnderWay(CANARY, 0)], now=15) == ["1.0.0", "1.1.0"]
    assert decide(under_way=[UnderWay(STABLE, 0)], order=(STABLE, CANARY), now=15) == ["1.0.0"]


@pytest.mark.parametrize(
    "situation",
    [
        {"budget": 255},
        {"outcomes": [ended(Ending.LOST)]},
        {"under_way": [UnderWay(CANARY, 0), UnderWay(STABLE, 15)]},
        {"under_way": [UnderWay(versions("idempotent", "read")[0], 0)]},
    ],
    ids=["little budget", "one process died", "already twice", "not a read"],
)
def test_when_a_slow_call_is_not_sent_elsewhere(situation):
    assert decide(**{"under_way": [UnderWay(CANARY, 0)], **situation}, now=29) == Wait()
