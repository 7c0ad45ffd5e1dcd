"""A job that stops waits for every branch that has yet to register a compensation."""

import pytest

from tests.jobs.conftest import WORKFLOWS, invoke, undo

pytestmark = pytest.mark.slow

# Longer than the gateway waits for a silent function that owes no compensation.
SLOW_SECONDS = 6


def slow_branch(mark):
    return [invoke("reserve", mark), ["wait", mark], undo("release", mark)]


def quick_branch(mark):
    """Its requests reach the gateway after the slow branch has the outcome of its step."""
    return [invoke("charge", mark, until=f"{mark}-quick"), undo("refund", mark)]


def start_both(shop, mark, *quick_end, name="order"):
    job_id = shop.order(["gather", slow_branch(mark), [*quick_branch(mark), *quick_end]], name=name)
    shop.noted(mark, "waits for")
    shop.noted(mark, "charge")
    return job_id


def ask_to_cancel(shop, job_id):
    shop.gateway.request("DELETE", f"/v1/jobs/{job_id}", None, {"X-Timeout": "1.5"})


def finish_slowly(shop, job_id, mark, seconds=SLOW_SECONDS):
    assert shop.job(job_id, wait=seconds)["state"] == "running"
    shop.let_go(mark)
    return shop.job(job_id, wait=30)["result"]["error"]


def undone(error):
    return sorted(each["skill"] for each in error["details"]["undone"])


def test_a_cancelled_job_waits_for_its_slower_branch(shop):
    job_id = start_both(shop, "a", invoke("export", "a"))
    ask_to_cancel(shop, job_id)
    shop.let_go("a-quick")
    error = finish_slowly(shop, job_id, "a")
    assert (error["code"], undone(error)) == ("cancelled", ["refund", "release"])
    assert "Already undone" in error["message"]


def test_a_job_that_times_out_waits_for_its_slower_branch(shop):
    job_id = start_both(shop, "b", ["wait", "never"], name="hurried")
    shop.let_go("b-quick")
    error = finish_slowly(shop, job_id, "b", seconds=8)
    assert (error["code"], undone(error)) == ("timeout", ["refund", "release"])


def test_a_job_that_fails_waits_for_its_slower_branch(shop):
    job_id = start_both(shop, "c", ["fail"])
    shop.let_go("c-quick")
    error = finish_slowly(shop, job_id, "c")
    assert (error["code"], undone(error)) == ("skill_error", ["refund", "release"])


def test_a_job_whose_step_is_declined_waits_for_its_slower_branch(shop):
    job_id = start_both(shop, "d", invoke("pay", "d"))
    shop.let_go("d-quick")
    approval = shop.until(job_id, "waiting")["approval_id"]
    shop.gateway.request("POST", f"/v1/approvals/{approval}", {"approve": False})
    shop.until(job_id, "running")
    assert undone(finish_slowly(shop, job_id, "d")) == ["refund", "release"]


def test_a_job_that_departs_waits_for_its_slower_branch(shop):
    departing = [["random", "charge"], undo("refund", "e"), invoke("pay", "e")]
    job_id = shop.order(["gather", departing, slow_branch("e")])
    approval = shop.until(job_id, "waiting")["approval_id"]
    shop.gateway.request("POST", f"/v1/approvals/{approval}", {"approve": True}, {"X-Timeout": "1"})
    shop.until(job_id, "running")
    error = finish_slowly(shop, job_id, "e")
    assert (error["details"]["departed"], undone(error)) == (True, ["refund", "release"])


def test_a_branch_compensates_for_the_branches_that_it_has_gathered(shop):
    steps = ["gather", [invoke("reserve", "j")], [invoke("charge", "j")]]
    job_id = shop.order(steps, undo("refund", "j"), ["wait", "j"], undo("release", "j"), ["fail"])
    shop.noted("j", "waits for")
    ask_to_cancel(shop, job_id)
    assert undone(finish_slowly(shop, job_id, "j")) == ["refund", "release"]


def test_a_failed_job_keeps_its_error_when_the_slower_branch_ends_with_no_compensation(shop):
    slow = [invoke("reserve", "k"), ["wait", "k"]]
    job_id = shop.order(["gather", slow, [*quick_branch("k"), ["fail"]]])
    shop.noted("k", "waits for")
    shop.let_go("k-quick")
    assert finish_slowly(shop, job_id, "k")["message"].startswith("Declined.")


def test_a_branch_that_has_only_read_does_not_delay_the_undo(shop):
    reading = [invoke("export", "l"), ["wait", "l"]]
    job_id = shop.order(invoke("reserve", "l"), undo("release", "l"), ["gather", reading])
    shop.noted("l", "waits for")
    assert undone(shop.cancel(job_id)["result"]["error"]) == ["release"]


def test_a_branch_that_has_ended_or_is_held_does_not_delay_the_undo(shop):
    ended, held = [invoke("reserve", "g")], [invoke("charge", "g"), invoke("pay", "g")]
    job_id = shop.order(invoke("reserve", "g"), ["gather", ended, held])
    shop.until(job_id, "waiting")
    assert "Still in effect" in shop.cancel(job_id)["result"]["error"]["message"]


def test_a_branch_that_never_compensates_is_not_hidden_by_another_with_two_compensations(shop):
    job_id = start_both(shop, "h", undo("refund", "h-more"), ["fail"], name="hurried")
    shop.let_go("h-quick")
    message = shop.result(job_id)["error"]["message"]
    assert message.startswith("Declined.")
    assert "may still be in effect" in message


def test_the_slower_branch_is_waited_for_again_after_its_process_dies(own_shop):
    shop = own_shop
    job_id = start_both(shop, "i", invoke("export", "i"))
    ask_to_cancel(shop, job_id)
    shop.let_go("i-quick")
    shop.workflows.kill()
    shop.serve(WORKFLOWS)
    assert undone(finish_slowly(shop, job_id, "i", seconds=10)) == ["refund", "release"]


def test_a_cancelled_job_waits_for_its_slower_thread(shop):
    job_id = shop.start("pooled", {"mark": "m"})
    shop.noted("m", "reserve")
    shop.noted("m", "charge")
    ask_to_cancel(shop, job_id)
    shop.let_go("m-quick")
    assert undone(finish_slowly(shop, job_id, "m")) == ["refund", "release"]


@pytest.mark.parametrize(
    ("mark", "script"),
    [
        ("n", [["gather", [invoke("export", "n"), ["wait", "n"]], slow_branch("n")[::2]]]),
        (
            "o",
            [["gather", [invoke("reserve", "o")], [invoke("export", "o")]], undo("release", "o")],
        ),
        ("p", [["in_thread", "reserve", {"mark": "p"}], undo("release", "p")]),
        ("q", [*slow_branch("q")[::2], invoke("charge", "q"), invoke("export", "q")]),
    ],
)
def test_a_job_that_owes_no_compensation_is_undone_without_waiting_for_its_timeout(
    shop, mark, script
):
    job_id = shop.order(*script, ["wait", mark])
    shop.noted(mark, "waits for")
    shop.noted(mark, "reserve")
    ask_to_cancel(shop, job_id)
    error = shop.job(job_id, wait=40)["result"]["error"]
    assert undone(error) == ["release"]
    # Only the last script has a step with no compensation.
    assert ("may still be in effect" in error["message"]) is (mark == "q")


def test_a_failed_job_gives_a_thread_a_moment_to_register_its_compensation(shop):
    job_id = shop.order(["gather", [["late_undo_in_thread", "r"]], [["wait", "r"], ["fail"]]])
    shop.noted("r", "reserve")
    shop.let_go("r")
    assert shop.job(job_id, wait=1)["state"] == "running"
    shop.let_go("r-go")
    assert undone(shop.result(job_id)["error"]) == ["release"]


@pytest.mark.parametrize("name", ["order", "plain"])
def test_an_error_in_a_task_group_is_the_workflows_own(shop, name):
    script = [["group", [["sleep", 60]], [["sleep", 0.1], ["fail"]]]]
    error = shop.gateway.invoke(name, {"script": script}).json["error"]
    assert (error["code"], error["message"]) == ("skill_error", "Declined.")
