"""Today's gateway takes over the store, the Consul and the running skills of a release."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.upgrade import scenario
from tests.upgrade.scenario import NAMES, ask, history, keyed, rollout, route, runs, start_gateway
from tests.upgrade.stores import PostgresStore, SqliteStore
from tools.harness.mesh import Mesh
from tools.harness.ports import reserved_port
from tools.harness.postgres import Postgres
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

# No test changes the routes of these.
UNTOUCHED = [name for name in NAMES if name not in ("undone", "finishing", "switched_off")]


@dataclass(frozen=True)
class Upgrade:
    mesh: Mesh
    before: scenario.Before
    store: SqliteStore | PostgresStore
    # As the release left it. Tests copy it again, so that no gateway opens it.
    old_store: SqliteStore | PostgresStore


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def store(request, released_source, tmp_path_factory):
    """An empty store for each release."""
    if request.param == "sqlite":
        yield SqliteStore(tmp_path_factory.mktemp("store") / "store.db")
    else:
        with Postgres() as postgres:
            yield PostgresStore(postgres.url)


@pytest.fixture(scope="module")
def upgrade(released_source, store, consul, tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("mesh"), f"test{secrets.token_hex(4)}", consul) as mesh:
        try:
            before = scenario.use_release(mesh, released_source, store)
            yield Upgrade(mesh, before, store, store.copy())
        finally:
            for process in mesh.processes:
                print(f"--- {' '.join(process.command[2:])}\n{process.log[-3000:]}")


@pytest.fixture(scope="module")
def before(upgrade):
    return upgrade.before


@pytest.fixture(scope="module")
def gateway(upgrade):
    """Today's."""
    started = start_gateway(upgrade.mesh, upgrade.store.address)
    for name in NAMES:
        started.wait_for(name)
    return started


def kept(now, then):
    """`now` without the fields that were added since `then`, which an upgrade may do."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: kept(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [kept(*pair) for pair in zip(now, then, strict=True)]
    return now


def assert_kept(now, then):
    assert kept(now, then) == then


def assert_routes_kept(gateway, before, names):
    assert_kept({n: route(gateway, n) for n in names}, {n: before.routes[n] for n in names})


def assert_no_complaints(gateway):
    log = gateway.process.log
    assert not any(word in log for word in ("Traceback", "ERROR", "Unreadable", "left out")), log


def test_the_store_was_written_by_the_release(release, before):
    assert before.store_revision == release.store_revision


def test_the_old_skill_process_is_served(gateway, released_source):
    answer = gateway.invoke("whoami", headers=scenario.USER).data
    assert Path(answer.pop("package")).is_relative_to(released_source.folder)
    assert answer == {"caller": "ops", "user": "ada"}


def test_an_old_workflow_calls_back_through_todays_gateway(gateway, upgrade):
    assert gateway.invoke("seat_book", {"label": "4A"}).data == "booked"
    assert runs(upgrade.mesh, "4A") == ["held"]


def test_an_old_workflow_is_compensated(gateway, upgrade):
    reply = gateway.invoke("seat_book", {"label": "4B", "declined": True})
    assert reply.code == "skill_error"
    assert reply.json["error"]["details"]["undone"] == [{"skill": "seat_hold"}]
    assert runs(upgrade.mesh, "4B") == ["held", "released"]


def test_the_old_skill_process_serves_a_job(gateway, upgrade):
    def job_of(name, arguments):
        started = gateway.request("POST", f"/v1/skills/{name}/jobs", {"arguments": arguments})
        assert started.status == 202, started.text
        return lambda: gateway.get(f"/v1/jobs/{started.json['id']}").json

    sending = job_of("send", {"label": "job", "until": "job-may-end"})
    eventually(lambda: runs(upgrade.mesh, "job"))
    assert sending()["state"] == "running"
    upgrade.mesh.write("job-may-end", "")
    assert eventually(lambda: sending()["result"])["data"] == "sent job"
    assert runs(upgrade.mesh, "job") == ["sent"]

    booking = job_of("seat_book", {"label": "4C", "declined": True})
    error = eventually(lambda: booking()["result"])["error"]
    assert error["details"]["undone"] == [{"skill": "seat_hold"}]
    assert runs(upgrade.mesh, "4C") == ["held", "released"]


def test_contracts_are_kept(gateway, before):
    assert_kept({name: scenario.contract(gateway, name) for name in NAMES}, before.contracts)


def test_routes_are_kept(gateway, before):
    assert_routes_kept(gateway, before, UNTOUCHED)
    found = route(gateway, "routed")
    assert found["weights"] == {"1.0.0": 62.5, "1.1.0": 37.5}
    assert (found["disabled"], found["retired"]) == (["1.2.0"], ["1.3.0"])


def test_calls_follow_the_split(gateway):
    assert {gateway.invoke("routed").data for _ in range(60)} == {"1.0.0", "1.1.0"}


def test_disabled_and_retired_versions_take_no_calls(gateway):
    assert gateway.invoke("routed", version="1.2.0").code == "unavailable"
    assert gateway.invoke("routed", version="1.3.0").code == "unknown_skill"


def test_a_disabled_skill_stays_off_until_it_is_enabled(gateway):
    assert gateway.invoke("switched_off").code == "unavailable"
    ask(gateway, "POST", "skills/switched_off/enable")
    assert gateway.invoke("switched_off").data == "1.0.0"


def test_history_is_kept(gateway, before):
    for name, earlier in before.histories.items():
        assert earlier
        assert_kept(history(gateway, name)[: len(earlier)], earlier)


def test_undo_walks_back_through_an_old_promotion_and_old_splits(gateway, before):
    assert_kept(rollout(gateway, "undone"), before.rollouts["undone"])
    assert gateway.weights("undone") == {"1.1.0": 100}
    weights = [ask(gateway, "POST", "skills/undone/undo")["weights"] for _ in range(3)]
    assert weights == [{"1.0.0": 100}, {"1.0.0": 80, "1.1.0": 20}, {"1.0.0": 100}]
    actions = [change["action"] for change in history(gateway, "undone")]
    assert actions == [change["action"] for change in before.histories["undone"]] + ["undo"] * 3


def test_a_running_rollout_keeps_its_counts_and_adds_to_them(gateway, before):
    now, then = rollout(gateway, "counted"), before.rollouts["counted"]
    for field in ("state", "canary", "stable", "weight", "steps", "step", "soak", "started_at"):
        assert now[field] == then[field]
    for arm in ("canary", "stable"):
        assert_kept(now["evidence"][arm], then["evidence"][arm])

    # The release has counted this session already, so only the single call adds to the count.
    assert gateway.invoke("counted", session="counted-1").code == "success"
    assert gateway.invoke("counted").code == "success"
    eventually(lambda: scenario.counted(rollout(gateway, "counted")) == scenario.ROLLOUT_CALLS + 1)


def test_a_running_rollout_reaches_promotion(gateway):
    def call_until_it_ends():
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(gateway.invoke, ["finishing"] * 40))
        status = rollout(gateway, "finishing")
        return status["state"] != "running" and status

    ended = eventually(call_until_it_ends, 180, "the rollout's end")
    assert ended["state"] == "promoted", ended["reason"]
    assert gateway.weights("finishing") == {"1.1.0": 100}


def test_a_pinned_session_keeps_its_version(gateway, before):
    assert list(before.pins.values()).count("1.0.0") >= 4
    assert {s: gateway.invoke("pinned", session=s).data for s in before.pins} == before.pins


def test_a_held_call_can_be_approved_and_runs_once(gateway, before, upgrade):
    assert_kept(ask(gateway, "GET", "approvals")["approvals"], before.approvals)
    assert runs(upgrade.mesh, "bill") == []
    [held] = before.approvals
    first, second = (
        gateway.request("POST", f"/v1/approvals/{held['id']}", {"approve": True}, scenario.USER)
        for _ in range(2)
    )
    assert (first.data, second.code) == ("paid bill", "not_found")
    assert keyed(gateway, "pay", scenario.PAYMENT).data == "paid bill"
    assert runs(upgrade.mesh, "bill") == ["paid by ada with hunter2"]


def test_a_keyed_repeat_replays_the_old_result(gateway, before, upgrade):
    assert_kept(keyed(gateway, "send", {"label": "finished"}).json, before.sent.json)
    assert runs(upgrade.mesh, "finished") == ["sent"]


def test_a_keyed_repeat_replays_the_old_failure(gateway, before, upgrade):
    assert_kept(keyed(gateway, "seat_book", scenario.DECLINED).json, before.declined.json)
    assert runs(upgrade.mesh, "declined") == ["held", "released"]


def test_an_old_key_refuses_other_arguments(gateway):
    reply = keyed(gateway, "send", {"label": "finished", "until": "."})
    assert reply.code == "idempotency_conflict"


def test_a_write_whose_gateway_was_killed_never_runs_again(gateway, upgrade):
    def repeat():
        return keyed(gateway, "send", scenario.CUT_SHORT).code

    # The key counts as in use until the dead gateway's lease runs out.
    eventually(lambda: repeat() != "idempotency_conflict", what="the lease to run out")
    assert [repeat(), repeat()] == ["outcome_unknown"] * 2
    assert runs(upgrade.mesh, "cut") == ["sent"]


def test_audit_rows_are_kept(gateway, before):
    assert {"success", "skill_error", "approval_required", "started"} <= {
        row["outcome"] for row in before.audit
    }
    # Only up to the last old row, or the rollout's calls would push the old rows off the page.
    until = max(datetime.fromisoformat(row["at"]) for row in before.audit) + timedelta(seconds=0.01)
    query = urlencode({"until": until.isoformat(), "limit": 1000})
    rows = ask(gateway, "GET", f"audit?{query}")["records"]
    assert_kept({row["id"]: row for row in rows}, {row["id"]: row for row in before.audit})


def test_a_gateway_starts_from_the_old_snapshot_with_consul_down(upgrade, before):
    no_consul = {"CONSUL_HTTP_ADDR": f"127.0.0.1:{reserved_port()}"}
    alone = start_gateway(upgrade.mesh, upgrade.old_store.copy().address, no_consul)
    assert_routes_kept(alone, before, NAMES)
    assert_kept({name: scenario.contract(alone, name) for name in NAMES}, before.contracts)
    assert alone.invoke("routed").data in ("1.0.0", "1.1.0")
    assert alone.invoke("seat_book", {"label": "offline"}).data == "booked"
    alone.process.kill()


def test_a_gateway_without_a_snapshot_reads_the_old_documents_from_consul(gateway, upgrade, before):
    gateway.process.stop()
    # The saved snapshot could hide that a document in Consul is unreadable.
    store = upgrade.old_store.copy()
    store.clear("saved_routes")
    store.clear("saved_skills")
    fresh = start_gateway(upgrade.mesh, store.address)
    assert_routes_kept(fresh, before, UNTOUCHED)
    assert_kept({name: scenario.contract(fresh, name) for name in NAMES}, before.contracts)
    assert_no_complaints(fresh)
    assert fresh.process.stop() == 0
    gateway.process.start()
    gateway.wait_until_ready()


def test_the_unchanged_file_registers_again_under_todays_code(gateway, upgrade):
    process = upgrade.mesh.serve(scenario.SKILLS, "--only", "send")
    gateway.wait_for("send", instances=2)
    assert process.stop() == 0


def test_todays_gateway_logs_no_error(gateway):
    assert_no_complaints(gateway)
