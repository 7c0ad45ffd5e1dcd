"""Searching and adding up the audit log, in both databases."""

import time

import pytest

from skillway.contracts import json_text
from skillway.gateway.store import audit, usage
from skillway.gateway.store.audit_query import AuditQuery
from skillway.gateway.store.audit_rows import AuditRow
from skillway.gateway.store.scores import Score
from skillway.gateway.store.store import open_store
from skillway.gateway.store.tables import audit as audit_table
from skillway.gateway.store.usage import Grouping

NOW = time.time()
DAY = 86_400


@pytest.fixture(params=["sqlite", "postgresql"])
async def store(request, tmp_path):
    where = request.getfixturevalue("postgres").url if request.param == "postgresql" else None
    async with open_store(where or str(tmp_path / "db"), 90) as opened:
        await opened.database.write(lambda sql: sql.execute(audit_table.delete()).close())
        yield opened


def add(store, name, outcome="success", *, at=NOW, kind="call", skill="pay", user=None, **details):
    version, text = "1.0.0" if skill else None, json_text.dumps({"format": 1, **details})
    store.audit.write_soon(
        AuditRow(name, at, kind, "app", skill, outcome, "t", user, version, text)
    )


def attempt(version, code=None, seconds=0.01):
    return {"version": version, "seconds": seconds, "code": code}


def counted(side, signal=None):
    return {"rollout": "r1", "side": side, "signal": signal}


async def test_filters_match_a_call_or_one_of_its_attempts_and_never_its_arguments(store):
    crash, answer = attempt("1.1.0", "skill_crashed"), attempt("1.0.0")
    add(store, "rescued", attempts=[crash, answer], counted=counted("canary", "faults"))
    add(store, "plain", attempts=[answer], counted=counted("stable"))
    add(store, "slow", attempts=[attempt("1.0.0", seconds=2)], counted=counted("stable"))
    add(store, "refused", "forbidden", attempts=[])
    add(store, "chat", "model_timeout", kind="chat", skill="")
    add(store, "held", "approval_required", attempts=[])
    add(store, "lookalike", arguments=[crash, counted("canary", "faults")], attempts=[answer])
    given = [
        Score("r1", call, "pay", 0, False, call, s) for call, s in (("plain", 0.5), ("slow", 1))
    ]
    await store.scores.add(given, replacing=True)
    for filters, expected in [
        ({"failed": True}, {"rescued", "refused", "chat"}),
        ({"version": "1.1.0"}, {"rescued"}),
        ({"version": "1.1.0", "outcome": "skill_crashed"}, {"rescued"}),
        ({"version": "1.0.0", "outcome": "skill_crashed"}, set()),
        ({"version": "1.1.0", "outcome": "success"}, set()),
        ({"version": "1.0.0", "failed": True}, {"refused"}),
        ({"version": "1._.0"}, set()),
        ({"rollout": "r1"}, {"rescued", "plain", "slow"}),
        ({"rollout": "r1", "side": "canary", "signal": "faults"}, {"rescued"}),
        ({"rollout": "r1", "side": "stable", "signal": "faults"}, set()),
        ({"rollout": "r1", "side": "stable", "slower_than": 1}, {"slow"}),
        ({"rollout": "r1", "side": "stable", "signal": "score"}, {"plain"}),
    ]:
        found, _ = await store.audit.find(AuditQuery(["*"], **filters))
        assert {row.id for row in found} == expected, filters


async def test_a_search_that_rejects_many_rows_goes_on_in_the_next_page(store, monkeypatch):
    monkeypatch.setattr(audit, "_MOST_EXAMINED", 10)
    for number in range(25):
        add(store, f"{number:02}", at=NOW - number, attempts=[attempt("1.0.0", seconds=number)])
    pages, before = [], None
    while before or not pages:
        found, before = await store.audit.find(AuditQuery(["*"], slower_than=23, before=before))
        pages.append([row.id for row in found])
    assert pages == [[], [], ["23", "24"]]


@pytest.mark.parametrize("rows_per_slice", [3, 1000])
async def test_usage_counts_each_row_once_however_it_is_sliced(store, monkeypatch, rows_per_slice):
    monkeypatch.setattr(usage, "_ROWS_PER_SLICE", rows_per_slice)
    for number in range(20):
        outcome = ("success", "timeout", "approval_required", "started")[number % 4]
        # Many rows have the same time, also at the edge of a slice.
        add(store, f"c{number}", outcome, at=NOW - number // 7, user="ada", arguments="\x00")
    add(store, "old", at=NOW - 40 * DAY, user="ada")
    add(store, "replayed", kind="replay", user="ada")
    add(store, "other", skill="mail", input_tokens=5)
    for name in ("chat1", "chat2"):
        add(store, name, kind="chat", skill="", user="ada", input_tokens=900, output_tokens=80)

    await store.audit.flush()

    async def figures(by, skills=("*",), until=None):
        found = await store.usage.totals(by, skills, NOW - 30 * DAY, until)
        return {
            key: (t.calls, t.errors, t.chats, t.input_tokens, t.output_tokens)
            for key, t in found.items()
        }

    assert await figures(Grouping.USER) == {
        ("ada",): (20, 5, 2, 1800, 160),
        (None,): (1, 0, 0, 0, 0),
    }
    assert await figures(Grouping.VERSION, ["p*"]) == {("pay", "1.0.0"): (20, 5, 0, 0, 0)}
    assert await figures(Grouping.CALLER, until=NOW - 1) == {("app",): (6, 1, 0, 0, 0)}
