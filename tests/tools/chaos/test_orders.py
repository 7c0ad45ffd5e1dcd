from dataclasses import replace

import pytest

from tools.chaos.orders.checker import Entry, Order, violations
from tools.chaos.orders.run import run_orders, schedule
from tools.chaos.orders.shop import ROLES, Kill

SOUND, KILLED = 1, 2
ALL, UNDONE, UNKNOWN = "reserve charge ship", "reserve charge refund release", "outcome_unknown"


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_orders_end_as_reported_whichever_process_is_killed(tmp_path):
    report = run_orders(tmp_path, 60, schedule(1, 60))
    assert report.violations == []
    assert len(report.orders) == 60
    assert {order.ending for order in report.orders} >= {"done", "undone"}
    assert {kill.role for kill in report.kills} == set(ROLES)
    assert any(kill.during_undo for kill in report.kills)


@pytest.mark.slow
def test_the_checker_fails_when_steps_are_made_retryable(tmp_path):
    # A kill may miss the write that it aims at, so there are several.
    report = run_orders(tmp_path, 12, [Kill("step", False), Kill("step", True)] * 2, "idempotent")
    assert any(" 2 times" in violation for violation in report.violations)


def order(outcome, confirmed="", doubted="", **more):
    said = frozenset(confirmed.split()), frozenset(doubted.split())
    return replace(Order(7, False, frozenset("j"), outcome, *said, frozenset([KILLED])), **more)


def ledger(runs):
    """A name that ends in ! ran in the process that was killed."""
    return [Entry(run.rstrip("!"), 7, "j", KILLED if "!" in run else SOUND) for run in runs.split()]


@pytest.mark.parametrize(
    ("told", "runs", "ending"),
    [
        (order("success"), ALL, "done"),
        (order("skill_error", UNDONE), UNDONE, "undone"),
        (order("unavailable"), "", "undone"),
        (order(UNKNOWN, "reserve release", "charge"), "reserve charge! release", "in doubt"),
        (order(UNKNOWN, "reserve release", "charge"), "reserve release", "in doubt"),
        (order("skill_error", "reserve", "release"), "reserve release!", "in doubt"),
    ],
)
def test_a_truthful_ending_passes(told, runs, ending):
    assert list(violations([told], ledger(runs), [("j", "done")], [29.9])) == []
    assert told.ending == ending


@pytest.mark.parametrize(
    ("told", "runs", "found"),
    [
        (order("success"), f"{ALL} charge", "ran charge 2 times"),
        (order("skill_error", UNDONE), f"{UNDONE} refund", "ran refund 2 times"),
        (order("success"), "reserve charge", "reported as done"),
        (order("success"), f"{ALL} refund", "reported as done"),
        (order("success", meant_to_fail=True), ALL, "reported as done"),
        (order("success", jobs=frozenset("jk")), ALL, "has 2 jobs"),
        (order(None), "reserve", "never ended"),
        (order("skill_error", "reserve"), "reserve", "left reserve in effect"),
        (order("timeout", f"{UNDONE} ship"), f"{UNDONE} ship", "left ship in effect"),
        (order("skill_error", "release"), "release", "ran release without reserve"),
        (order(UNKNOWN, "charge", "reserve"), "reserve!", "charge, which is not in the ledger"),
        (order("skill_error", "reserve"), "reserve release", "did not report it"),
        (order(UNKNOWN, UNDONE), UNDONE, "in doubt about no write"),
        (order("timeout", "", "reserve"), "reserve!", "hides a step's unknown outcome"),
        (order(UNKNOWN, "", "reserve"), "reserve", "was not killed"),
        (order(UNKNOWN, "", "reserve", killed=frozenset()), "", "was not killed"),
        (order(UNKNOWN, "reserve", "charge"), "reserve charge!", "left reserve in effect"),
    ],
)
def test_a_wrong_ending_is_a_violation(told, runs, found):
    [said] = violations([told], ledger(runs), [("j", "done")], [])
    assert found in said


@pytest.mark.parametrize(
    ("entries", "stored", "takeovers", "found"),
    [
        ([Entry("ship", 8, "k", SOUND)], [], [], "no caller sent it"),
        ([], [("j", "running")], [], "was left running"),
        ([], [("k", "done")], [], "no caller was told of it"),
        ([], [], [30], "waited 30 s"),
    ],
)
def test_what_no_order_accounts_for_is_a_violation(entries, stored, takeovers, found):
    [said] = violations([order("success")], ledger(ALL) + entries, stored, takeovers)
    assert found in said
