"""Wrong answers, as a judge or the callers' feedback finds them."""

import json

import pytest

from tests.canaries.scenario import (
    NEW,
    OLD,
    announced,
    deploy_pairs,
    in_turn,
    key_of,
    pair,
    post,
    send,
    send_while_running,
    spec,
    start,
    status,
    wait_for,
)
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

WITH_SECRET = {
    "type": "object",
    "properties": {"number": {}, "card": {"type": "string", "writeOnly": True}},
}


@pytest.fixture(scope="module", autouse=True)
def skills(module_mesh, gateways):
    specs = [
        spec("judge", "judge_price"),
        spec("failing_judge", "crash"),
        spec("writing_judge", "judge_price", "write"),
        *pair("discount", "tenth_off", "tenth_left", effect="write"),
        *pair("sound", "tenth_off", "tenth_off_sooner", effect="write"),
        *pair("card", "tenth_off", "tenth_off", input_schema=WITH_SECRET),
    ]
    for name in ("unjudged", "owned", "scored_twice", "disliked", "hated_by_one", "private"):
        specs += pair(name, "answer_slowly")
    deploy_pairs(module_mesh, gateways, specs)


def scores(gateway, name):
    """For the canary and the stable version, how many were bad and how many there were."""
    for signal in status(gateway, name)["evidence"]["signals"]:
        if signal["name"] == "score":
            return [(signal[arm]["bad"], signal[arm]["total"]) for arm in ("canary", "stable")]
    return None


def give(gateway, reply, score, by="app0", user=None):
    body = {"trace_id": reply.json["trace_id"], "score": score}
    return gateway.request(
        "POST", "/v1/feedback", body, {"X-User-Id": user} if user else {}, key=key_of(by)
    )


def test_a_write_that_gives_the_wrong_discount_is_rolled_back(gateways, hook):
    rollout = start(gateways, "discount", soak=0, judge="judge")
    ended, _ = send_while_running(gateways, "discount", 8)
    assert (ended["state"], ended["step"]) == ("rolled_back", 0)
    assert "lower score" in announced(hook, rollout, "rolled_back")["reason"]


def test_a_sound_canary_passes_once_its_judge_has_scored_enough(gateways):
    start(gateways, "sound", steps=[50, 75, 100], soak=0, judge="judge")

    def advanced():
        send(gateways, "sound", 20)
        return status(gateways[0], "sound")["step"] == 1

    eventually(advanced, 120)
    passed = gateways[0].get("/v1/skills/sound/history").json["history"][-1]["figures"]
    score = passed["evidence"]["signals"][-1]
    assert (score["name"], score["verdict"], score["canary"]["bad"]) == ("score", "passed", 0)


def test_a_judge_sees_no_version_or_secret_and_is_audited_without_arguments(gateways, module_mesh):
    start(gateways, "card", steps=[50, 100], judge="judge")
    assert gateways[1].invoke("card", {"number": 7, "card": "4111-1111"}).code == "success"
    seen = module_mesh.folder / "judged-card"
    asked = json.loads(eventually(lambda: seen.exists() and seen.read_text()))
    assert asked.pop("arguments").keys() == {"number", "card"}
    assert asked == {"skill": "card", "data": {"price": 90}}
    assert "4111-1111" not in seen.read_text()
    rows = eventually(lambda: gateways[0].get("/v1/audit?skill=judge&kind=call").json["records"])
    assert "price" not in json.dumps(rows)


def test_a_judge_that_fails_holds_the_rollout(gateways):
    start(gateways, "unjudged", steps=[50, 100], soak=0, judge="failing_judge")

    def only_the_score_is_missing():
        send(gateways, "unjudged", 40)
        signals = status(gateways[0], "unjudged")["evidence"]["signals"]
        return [each["name"] for each in signals if each["verdict"] == "undecided"] == ["score"]

    eventually(only_the_score_is_missing, 120)
    assert (
        "the judge failing_judge fails" in wait_for(gateways, "unjudged", state="running")["reason"]
    )


@pytest.mark.parametrize(
    ("judge", "by", "code", "words"),
    [
        ("missing", "ops", "conflict", "There is no skill 'missing'"),
        ("writing_judge", "ops", "conflict", "must be a read skill"),
        ("judge", "owner", "forbidden", "may not call judge"),
        ("owned", "owner", "conflict", "cannot judge its own rollout"),
    ],
)
def test_an_unfit_judge_is_refused_at_start(gateways, judge, by, code, words):
    reply = post(gateways[0], "/v1/skills/owned/rollout", by, version="+new", judge=judge)
    assert (reply.code, words in reply.text) == (code, True), reply.text
    assert gateways[0].weights("owned") == {OLD: 100}


def test_feedback_counts_once_whichever_gateway_gets_it(gateways):
    start(gateways, "scored_twice", steps=[50, 100], soak=3600)
    reply = gateways[0].invoke("scored_twice", key=key_of("app0"))
    for gateway in (gateways[1], *gateways):
        assert give(gateway, reply, 0).json == {"calls": 1, "counted": 1}
    expected = [(1, 1), (0, 0)] if reply.json["version"] == NEW else [(0, 0), (1, 1)]
    eventually(lambda: all(scores(gateway, "scored_twice") == expected for gateway in gateways))


def thumbs(gateways, name, user_of):
    """Sixty calls. Each of the canary's answers gets a thumb down, and each other one a
    thumb up.
    """

    def call(gateway, number):
        return gateway.invoke(name, {}, {"X-User-Id": user_of(number)}, key=key_of("app0"))

    def score(gateway, number):
        reply = replies[number]
        return give(gateway, reply, int(reply.json["version"] == OLD), user=user_of(number)).status

    replies = in_turn(gateways, 60, call)
    assert set(in_turn(gateways[::-1], 60, score)) == {200}


def test_the_thumbs_of_many_users_roll_a_canary_back(gateways):
    start(gateways, "disliked", steps=[25, 100], soak=3600)
    for batch in range(2):
        thumbs(gateways, "disliked", f"user{batch}-{{}}".format)
    assert "lower score" in wait_for(gateways, "disliked", state="rolled_back")["reason"]


def test_the_thumbs_of_one_user_count_once(gateways):
    start(gateways, "hated_by_one", steps=[50, 100], soak=3600)
    thumbs(gateways, "hated_by_one", lambda _: "ann")
    eventually(lambda: scores(gateways[0], "hated_by_one") == [(1, 1), (0, 1)])
    assert status(gateways[0], "hated_by_one")["state"] == "running"


def test_a_score_out_of_range_or_for_another_callers_trace_is_refused(gateways):
    start(gateways, "private", steps=[50, 100], soak=3600)
    reply = gateways[0].invoke("private", {}, {"X-User-Id": "ann"}, key=key_of("app0"))
    for score in (-0.1, 1.1, "1", True, None):
        assert give(gateways[1], reply, score, user="ann").code == "invalid_arguments"
    for by, user in (("app1", "ann"), ("app0", "bob"), ("app0", None), ("owner", None)):
        assert give(gateways[1], reply, 0, by, user).code == "not_found"
    assert scores(gateways[1], "private") is None
    assert give(gateways[1], reply, 0, "ops").json == {"calls": 1, "counted": 1}
