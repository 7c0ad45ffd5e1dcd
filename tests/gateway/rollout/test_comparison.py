import json
import random
from collections import Counter

import pytest

from skillway.contracts.contract import Contract
from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.rollout.changed_fields import clearly_changed, not_accepted
from skillway.gateway.rollout.comparison import (
    compare,
    differing_fields,
)


@pytest.mark.parametrize(
    ("live", "copy", "paths"),
    [
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, set()),
        ({"a": 1}, {"a": True}, {"output.a"}),
        ({"a": None}, {"b": None}, {"output.a", "output.b"}),
        (
            {"days": [{"high": 1}, {"high": 2}]},
            {"days": [{"high": 1}, {"high": 3}]},
            {"output.days[].high"},
        ),
        ({"days": [1]}, {"days": [1, 2]}, {"output.days"}),
        ({"ann@example.com": 1}, {"ann@example.com": 2}, {"output.*"}),
        ("yes", "no", {"output"}),
    ],
)
def test_differences_are_named_by_field_and_never_by_value(live, copy, paths):
    assert differing_fields(json.dumps(live), json.dumps(copy)) == paths


def answer(value):
    if isinstance(value, Code):
        return Result("tool", "", error=Failure(value, Stage.EXECUTE, ""))
    return Result("tool", "", json.dumps({"a": value}))


@pytest.mark.parametrize(
    ("answers", "odd_canary", "odd_stable"),
    [
        ((1, 1, 1), [], []),
        ((1, 2, 1), ["tool output.a"], []),
        ((2, 1, 1), [], ["tool output.a"]),
        ((1, 1, 2), [], ["tool output.a"]),
        ((1, 2, 3), [], []),
        ((1, Code.SKILL_ERROR, 1), ["tool error"], []),
        ((1, 2, Code.SKILL_CRASHED), [], ["tool error"]),
        ((Code.SKILL_ERROR,) * 3, [], []),
    ],
)
def test_a_field_counts_against_the_answer_that_is_the_odd_one_out(answers, odd_canary, odd_stable):
    found = compare(*map(answer, answers))
    assert (sorted(found.odd_canary), sorted(found.odd_stable)) == (odd_canary, odd_stable)


@pytest.mark.parametrize(
    ("odd_canary", "odd_stable", "stable_answers", "noisy_fields", "changed"),
    [
        (3, 0, 2, 0, False),
        (7, 0, 2, 0, True),
        (7, 0, 2, 100, False),
        (7, 0, 1, 0, False),
        (20, 0, 2, 999, True),
        (50, 100, 2, 0, False),
        (100, 100, 2, 0, True),
        (100, 100, 1, 0, False),
    ],
)
def test_a_field_has_changed_if_the_canary_is_odd_clearly_more_often(
    odd_canary, odd_stable, stable_answers, noisy_fields, changed
):
    noise = {f"tool output.f{n}": 1 for n in range(noisy_fields)} | {"tool output.a": odd_stable}
    found = clearly_changed({"tool output.a": odd_canary}, noise, stable_answers, [])
    assert found == ["tool output.a"] * changed


@pytest.mark.parametrize(
    ("accept", "name", "accepted"),
    [
        ("output.total", "tool output.total", True),
        ("output.total", "tool output.totals", False),
        ("output.total", "tool output", False),
        ("output.days", "tool output.days[].high", True),
        ("output", "tool output.total", True),
        ("output", "tool error", False),
        ("tool output.total", "tool output.total", True),
        ("tool output.total", "other output.total", False),
    ],
)
def test_accepting_a_field_accepts_what_it_holds_and_nothing_else(accept, name, accepted):
    assert not_accepted([name], [accept]) == ([] if accepted else [name])


def replayed(seed, wrong):
    """The fields that 200 calls show to have changed. Each seed has its own kind of noise."""
    draw, odd_canary, odd_stable, clock = random.Random(seed), Counter(), Counter(), 0
    pace, varies = draw.random(), draw.random() / 2
    for call in range(200):
        answers = []
        for turn in range(3):
            clock += draw.random() * pace
            data = {"at": int(clock), "id": draw.random(), "cached": draw.random() < varies}
            answers.append(answer(data | {"total": wrong and turn == 1 and call % 10 == 0}))
        found = compare(*answers)
        odd_canary.update(found.odd_canary)
        odd_stable.update(found.odd_stable)
    return clearly_changed(odd_canary, odd_stable, 2, [])


@pytest.mark.parametrize(("wrong", "fields"), [(True, ["tool output.a.total"]), (False, [])])
def test_a_replay_names_a_field_that_is_wrong_in_one_of_ten_answers_and_no_noise(wrong, fields):
    assert sum(replayed(seed, wrong) == fields for seed in range(50)) >= 49


def test_the_keys_of_a_map_are_never_named_and_its_values_count_together():
    owed = {"type": "object", "additionalProperties": {"type": "integer"}}
    contract = Contract("s", "1.0.0", "S.", {}, {"properties": {"owed": owed}})
    first, wrong = (Result("s", "", json.dumps({"owed": {"alice": n}})) for n in (1, 2))
    assert compare(first, wrong, first, contract).odd_canary == {"s output.owed.*"}


def test_noise_in_one_key_of_a_typed_answer_hides_no_change_in_another():
    contract = Contract("s", "1.0.0", "S.", {}, {"additionalProperties": {"type": "number"}})
    answers = (Result("s", "", json.dumps({"id": n, "total": n % 2})) for n in range(3))
    assert compare(*answers, contract).odd_canary == {"s output.total"}
