from skillway.contracts.route import Action, Change, Route
from skillway.gateway.control import changes

CHANGE = Change(Action.SPLIT, "ops", "", 0)


def test_a_version_that_gets_its_weight_back_is_no_longer_withdrawn():
    moved = changes.split(Route.first("pay", {"1.0.0": 100}, CHANGE), {"1.1.0": 100}, CHANGE)
    assert moved.withdrawn == {"1.0.0"}
    for back in (changes.split(moved, {"1.0.0": 100}, CHANGE), changes.undo(moved, CHANGE)):
        assert back.withdrawn == {"1.1.0"}
        assert "1.0.0" not in back.abandoned
