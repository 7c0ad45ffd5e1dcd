"""`explain` agrees with what a model really gets, changes nothing, and leaks nothing."""

import json
import secrets
import sqlite3
from contextlib import closing

import pytest

from tests.guarantees import scenario
from tests.guarantees.scenario import spec
from tests.support.issuer import Issuer
from tests.support.scripted_model import ScriptedModel, call, calls
from tools.harness.processes import eventually

KEYS = {name: f"{name}-{'k' * 32}" for name in ("root", "desk", "kiosk", "hr")}
CONFIG = """
callers:
  root: {key_env: root, roles: [root]}
  desk: {key_env: desk, roles: [desk]}
  kiosk: {key_env: kiosk, roles: [kiosk]}
  hr: {key_env: hr, roles: [hr]}
roles:
  root: {skills: ["*"], admin: true}
  desk: {skills: ["*"], nested: [payment]}
  kiosk: {skills: [forecast, hr_leave, "train_1*"]}
  hr: {skills: ["hr_*"], admin: true}
oidc: {issuer: "ISSUER", audience: skillway}
"""
TRAINS = [f"train_{number}" for number in range(7)]
SKILLS = [
    spec("forecast", description="Tells the weather.", keywords=["umbrella", "天气"]),
    spec("forecast_cache", description="Stores the weather.", tags=["internal"]),
    spec("hr_leave", description="Grants a holiday.", requires=["employee_id"]),
    spec("people", description="Looks up colleagues.", provides=["employee_id"]),
    spec("payment", description="Charges a card."),
    spec("radar", description="Shows the weather on a map."),
    *(spec(name, description="Books a journey.") for name in TRAINS),
]
TEXTS = [
    "",
    "Hello there",
    "What is the weather?",
    "Book a journey, and do I need an umbrella?",
    "I want a holiday",
    "Charge my card",
    "北京天气怎么样",
    "journey " * 1500 + "weather",
]
SOURCE = '''
from skillway import skill

@skill(version="1.0.0", effect="read", provides=["badge_id"])
def badge_find() -> dict:
    """Finds a badge."""
    return {"badge_id": "7"}

@skill(version="1.0.0", effect="read", requires=["badge_id"])
def door_open(badge_id: str) -> str:
    """Unlocks the entrance."""
    return "open"

@skill(version="1.0.0", effect="read")
def shaky(attempt: int) -> str:
    """Wobbles."""
    raise RuntimeError
'''


class Site:
    def __init__(self, mesh, model, issuer):
        self.mesh, self.model, self.issuer = mesh, model, issuer
        self._config = mesh.write("gateway.yaml", CONFIG.replace("ISSUER", issuer.url))
        mesh.serve(mesh.write("doors.py", SOURCE), wait=False)
        scenario.start(mesh, *SKILLS)
        # A gateway that first meets a skill in two versions gives it no route.
        self.zithers = [scenario.start(mesh, spec("zither", f"{n}.0.0")) for n in (1, 2)]
        for process in self.zithers:
            process.wait_until(lambda process=process: "Serving " in process.log)
        self.gateway = self.start_gateway("--model-url", model.url)

    def start_gateway(self, *options, **env):
        options = "--config", self._config, *options
        gateway = self.mesh.gateway(*options, key=KEYS["root"], env=KEYS | env)
        for name in ("badge_find", "door_open", "shaky", *(each["name"] for each in SKILLS)):
            gateway.wait_for(name)
        return gateway

    def ask(self, text="weather", by="root", gateway=None, **body):
        body = {"text": text, "limit": 100, **body}
        return (gateway or self.gateway).request("POST", "/v1/explain", body, key=KEYS.get(by, by))

    def rows(self, text, **more):
        reply = self.ask(text, **more)
        assert reply.status == 200, reply.text
        return {row["name"]: row for row in reply.json["skills"]}

    def chat(self, text, *script, key=KEYS["desk"], session=None, gateway=None):
        self.model.script(*script, "Done.")
        messages = [{"role": "user", "content": text}]
        body = {"model": "scripted", "messages": messages, "session": session}
        reply = (gateway or self.gateway).request("POST", "/v1/chat/completions", body, key=key)
        assert reply.status == 200, reply.text
        return reply.json["id"].removeprefix("chatcmpl-")

    def checked(self, text, caller="desk", **more):
        """The rows of an explanation, after a real chat has been offered the same skills."""
        rows = self.rows(text, caller=caller, **more)
        self.chat(text, key=KEYS[caller], **more)
        received = [name for name in self.model.offered() if name != "find_skills"]
        assert [name for name in rows if rows[name]["offered"]] == received
        assert list(rows)[: len(received)] == received
        return rows

    def stored(self):
        with closing(sqlite3.connect(self.mesh.folder / "store.db")) as store:
            tables = "pins", "session_context", "chat_notes", "audit"
            return [store.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


@pytest.fixture(scope="module")
def site(module_mesh):
    with ScriptedModel() as model, Issuer() as issuer:
        yield Site(module_mesh, model, issuer)


@pytest.fixture
def session():
    return secrets.token_hex(6)


def reasons(rows, *names):
    return [rows[name]["reason"] for name in names]


@pytest.mark.parametrize("caller", KEYS)
def test_offered_skills_are_those_that_the_model_receives(site, caller):
    for text in TEXTS:
        site.checked(text, caller)


def test_matches_have_ranks_and_scores_and_the_nearest_misses_follow(site):
    rows = site.checked("Book a journey, and do I need an umbrella?")
    assert list(rows)[:8] == ["forecast", *TRAINS]
    assert [row["rank"] for row in rows.values()][:9] == [*range(1, 9), None]
    assert reasons(rows, "forecast", "train_0", "train_4", "radar") == [
        *("keyword", "shortlisted", "ranked_too_low", "no_match")
    ]
    assert (rows["train_0"]["version"], rows["train_4"]["version"]) == ("1.0.0", None)
    assert rows["train_0"]["score"] > 0
    assert rows["radar"]["score"] is None
    assert "find_skills" in rows["radar"]["message"]
    assert "- radar: " in site.model.requests[0]["messages"][0]["content"]


def test_places_that_no_match_takes_are_explained(site):
    assert reasons(site.checked("Hello"), "badge_find") == ["free_place"]
    assert reasons(site.checked("Hello", "kiosk"), "forecast") == ["small_catalogue"]


def test_roles_and_the_internal_tag_are_explained(site):
    rows = site.checked("Charge my card for the weather")
    assert reasons(rows, "payment", "forecast_cache") == ["nested_only", "internal"]
    assert rows["payment"]["rank"] is None
    assert reasons(site.checked("weather", "kiosk"), "radar") == ["not_allowed"]


def test_skill_is_offered_once_the_session_holds_its_context(site, session):
    rows = site.checked("Unlock the entrance", session=session)
    assert reasons(rows, "badge_find", "door_open") == ["provides_context", "missing_context"]
    assert "badge_id" in rows["door_open"]["message"]
    assert "badge_find" in rows["door_open"]["message"]
    site.chat("Go on", calls(call("badge_find")), session=session)
    rows = site.checked("Unlock the entrance", session=session)
    assert reasons(rows, "badge_find", "door_open") == ["kept_from_session", "shortlisted"]
    for text in TEXTS:
        site.checked(text, session=session)
    of_another_user = site.rows("Unlock", caller="desk", session=session, user="li")
    assert reasons(of_another_user, "door_open") == ["missing_context"]


def test_skill_that_failed_twice_is_resting(site, session):
    site.chat("Wobble", *(calls(call("shaky", {"attempt": n})) for n in (1, 2)), session=session)
    assert reasons(site.checked("Wobble", session=session), "shaky") == ["resting"]
    assert reasons(site.checked("Wobble"), "shaky") == ["shortlisted"]


def test_disabled_skill_is_the_nearest_miss(site):
    assert site.gateway.cli("disable", "radar").returncode == 0
    try:
        eventually(lambda: not site.rows("map")["radar"]["offered"])
        rows = site.checked("Show the map")
    finally:
        site.gateway.cli("enable", "radar")
    assert (list(rows)[5], rows["radar"]["reason"]) == ("radar", "disabled")
    eventually(lambda: site.rows("map")["radar"]["offered"])


def test_skills_without_a_route_or_an_instance_are_explained(site):
    assert reasons(site.checked("zither"), "zither") == ["no_route"]
    scenario.split(site.gateway, "zither", {"1.0.0": 100})
    assert reasons(site.checked("zither"), "zither") == ["shortlisted"]
    for process in site.zithers:
        process.stop()
    eventually(lambda: not site.rows("zither")["zither"]["offered"])
    assert reasons(site.checked("zither"), "zither") == ["no_instance"]


def test_version_in_a_rollout_is_foretold_and_nothing_is_stored(site):
    gateway, sessions = site.gateway, [f"visit-{number}" for number in range(24)]
    scenario.serve_stable(site.mesh, gateway, spec("zoo"))
    scenario.serve(site.mesh, gateway, spec("zoo", "1.1.0", description="A reworded skill."))
    scenario.start_rollout(gateway, "zoo", "1.1.0", steps=[50, 100])
    scenario.wait_for_weights(gateway, "zoo", {"1.0.0": 50, "1.1.0": 50})
    site.model.script()
    gateway.get("/v1/audit")
    before = site.stored()

    foretold = [site.rows("zoo", caller="desk", session=s)["zoo"]["version"] for s in sessions]
    without_session = site.rows("zoo", caller="desk")["zoo"]
    gateway.get("/v1/audit")
    after = site.stored()
    # An earlier test's session may be saved as active meanwhile, which changes only a time.
    assert list(map(len, after)) == list(map(len, before))
    assert site.model.requests == []
    assert (without_session["offered"], without_session["version"]) == (True, None)

    traces = [site.chat("zoo", session=s) for s in sessions]
    records = (gateway.get(f"/v1/audit?trace_id={trace}").json["records"] for trace in traces)
    assert [record["offered"][0]["version"] for (record,) in records] == foretold
    assert set(foretold) == {"1.0.0", "1.1.0"}
    assert len(site.stored()[0]) > len(before[0])


def test_small_context_that_a_chat_found_leaves_no_room(site):
    site.model.ollama_context = 600
    try:
        gateway = site.start_gateway("--model-url", site.model.url, SKILLWAY_CHAT_SHORTLIST="7")
        assert site.ask("journey", gateway=gateway).json["shortlist"] == 7
        assert site.model.loaded == []
        site.chat("Hello", gateway=gateway)
        rows = site.checked("journey", gateway=gateway)
        gateway.process.stop()
    finally:
        site.model.ollama_context = None
    assert reasons(rows, "train_0", "train_6") == ["shortlisted", "no_room"]


def test_caller_who_is_no_admin_asks_as_itself_and_sees_its_own_skills(site):
    reply = site.ask("A holiday, and the weather", by="kiosk", user="li", limit=2).json
    assert (reply["caller"], reply["user"], reply["omitted"]) == ("kiosk", "li", 1)
    assert set(site.rows("weather", by="kiosk")) == {"forecast", "hr_leave", "train_1"}
    assert "people" not in site.ask("holiday", by="kiosk").text
    for body in ({"caller": "desk"}, {"caller": "nobody"}, {"roles": ["root"]}):
        assert site.ask(by="kiosk", **body).code == "forbidden"
    hidden, absent = (site.ask(by="kiosk", skill=n).json["error"] for n in ("radar", "sonar"))
    assert json.dumps(hidden).replace("radar", "sonar") == json.dumps(absent)


def test_admin_of_some_skills_sees_only_those_even_in_messages(site):
    reply = site.ask("I want a holiday", by="hr", caller="desk")
    assert [row["reason"] for row in reply.json["skills"]] == ["missing_context"]
    assert reply.json["omitted"] == 0
    assert "people" not in reply.text
    assert "people" in site.rows("I want a holiday", caller="desk")["hr_leave"]["message"]
    assert site.ask(by="hr", caller="desk", skill="radar").code == "forbidden"


def test_user_who_signs_in_is_explained_by_roles(site, session):
    token = site.issuer.token(roles=["kiosk"])
    site.chat("Go", calls(call("train_1")), key=token, session=session)
    own = site.rows("weather", by=token, session=session)
    assert reasons(own, "forecast", "train_1") == ["shortlisted", "kept_from_session"]
    her = {"caller": "oidc:portal", "user": "ada", "roles": ["kiosk"], "session": session}
    assert own.items() <= site.rows("weather", **her).items()
    assert site.ask(roles=["kiosk"]).json["caller"] == "oidc:skillway"
    for body in ({"user": "bo"}, {"roles": ["root"]}):
        assert site.ask(by=token, **body).code == "forbidden"


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ({"caller": "nobody"}, "invalid_arguments", "no caller 'nobody'"),
        ({"caller": "other:portal", "roles": ["hr"]}, "invalid_arguments", "no caller"),
        ({"roles": ["hr", "chef"]}, "invalid_arguments", "no role 'chef'"),
        ({"caller": "desk", "roles": ["hr"]}, "invalid_arguments", "set by the gateway's config"),
        ({"caller": "oidc:portal"}, "invalid_arguments", "name the roles"),
        ({"skill": "sonar"}, "unknown_skill", "no skill 'sonar'"),
        ({"session": "a\nb"}, "invalid_arguments", "A session"),
        ({"limit": 0}, "invalid_arguments", "limit"),
        ({"as": "desk"}, "invalid_arguments", "unknown field"),
        ({"text": "a" * 16_001}, "too_large", "16,000 characters"),
        ({"text": "a" * 300_000}, "too_large", "limit"),
    ],
)
def test_bad_question_gets_its_cause(site, body, code, words):
    error = site.ask(**body).json["error"]
    assert error["code"] == code
    assert words in error["message"]
    assert "--" not in error["message"]


def test_longest_text_is_accepted_in_any_script(site):
    assert site.ask("😀" * 16_000).status == 200


def test_command_prints_a_table_or_json(site):
    lines = site.gateway.cli(
        "explain", "umbrella", "--as", "desk", "--limit", 6
    ).stdout.splitlines()
    assert lines[0] == "In a chat of desk, a model gets at most 5 skills."
    assert lines[3].split()[:4] == ["forecast", "1.0.0", "yes", "1"]
    assert lines[-1].startswith("Not shown: ")
    roles = "--role", "hr", "--role", "kiosk", "--user", "ada"
    done = site.gateway.cli("explain", "weather", *roles, "--skill", "radar", "--json")
    document = json.loads(done.stdout)
    assert list(document) == ["caller", "user", "shortlist", "skills", "omitted"]
    (row,) = document["skills"]
    assert list(row) == ["name", "version", "offered", "reason", "message", "rank", "score"]
    assert (row["reason"], document["user"], document["omitted"]) == ("not_allowed", "ada", 0)
    refused = site.gateway.cli("explain", "weather", "--as", "nobody")
    assert (refused.returncode, refused.stderr[:27]) == (1, "There is no caller 'nobody'")
