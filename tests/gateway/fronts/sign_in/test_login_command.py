"""`skillway login`, and the commands that use what it saved."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from yarl import URL

from tests.support.openid_server import CONSOLE_CLIENT, OpenIdServer
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


class Terminal:
    """One user's commands, with a home folder of its own."""

    def __init__(self, mesh, gateway, issuer, home):
        self.mesh, self.gateway, self.issuer, self.home = mesh, gateway, issuer, home
        self.env = {"HOME": str(home), "XDG_CONFIG_HOME": str(home), "BROWSER": "true"}

    def begin(self, *options):
        """The waiting command, and the page that it printed."""
        process = self.mesh.skillway("login", "--url", self.gateway.url, *options, env=self.env)
        return process, process.wait_until(lambda: re.search(r"  (http\S+)\n", process.log))[1]

    def login(self, user, status=0):
        process, page = self.begin()
        visit(self.issuer.authorize(page, user))
        assert process.popen.wait(90) == status, process.log
        return process.log

    def run(self, *arguments, key=""):
        return self.gateway.cli(*arguments, key=key, env=self.env)

    def whoami(self, *options, key=""):
        done = self.run("call", "whoami", *options, key=key)
        return done.stdout + done.stderr

    def files(self):
        return list(self.home.rglob("logins/*.json"))

    def tokens(self):
        return json.loads(self.files()[0].read_text())["tokens"]


def visit(url):
    return httpx2.get(str(url), trust_env=False).status_code


@pytest.fixture
def terminal(module_mesh, gateway, issuer, tmp_path):
    return Terminal(module_mesh, gateway, issuer, tmp_path)


def test_commands_act_as_the_user_from_login_to_logout(terminal, gateway, issuer, model):
    assert "run `skillway login`" in terminal.whoami()
    said = terminal.login("ada")
    assert f"Signed in to {gateway.url} as ada. Roles: staff." in said
    (file,) = terminal.files()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    tokens = terminal.tokens()
    assert tokens["access_token"] not in said
    assert "resource" not in issuer.requests("authorization")[-1]

    assert f"oidc:{CONSOLE_CLIENT} ada" in terminal.whoami("--url", f"{gateway.http}/")
    assert "ops None" in terminal.whoami(key="ops-key")
    model.script("Hello.")
    assert terminal.run("chat", "Hi").stdout == "Hello.\n"

    out = terminal.run("logout")
    assert (out.stdout, out.stderr) == (f"Signed out of {gateway.url}.\n", "")
    assert terminal.files() == []
    revoked = issuer.requests("revocation")[-1]
    assert (revoked["token"], revoked["status"]) == (tokens["refresh_token"], 200)
    assert "not signed in" in terminal.run("logout").stdout


def test_a_token_is_not_sent_to_another_address(terminal, gateway):
    terminal.login("ada")
    # The same process would accept the token, so its refusal shows that none was sent.
    assert "Send a key" in terminal.whoami("--url", gateway.url.replace("127.0.0.1", "localhost"))


def test_the_browser_is_opened_at_the_printed_page(terminal, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    terminal.env["BROWSER"] = str(browser)
    _, page = terminal.begin()
    eventually(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text() == page)
    assert URL(page).query["code_challenge_method"] == "S256"


def test_a_redirect_with_another_state_is_ignored(terminal, issuer):
    process, page = terminal.begin()
    planted = URL(issuer.authorize(page, "bob"))
    assert {visit(planted.update_query(state=state)) for state in ("guess", "", "é")} == {400}
    assert visit(issuer.authorize(page, "ada")) == 200
    assert (process.popen.wait(90), " as ada." in process.log) == (0, True)


def test_a_code_from_another_issuer_is_not_redeemed(terminal, issuer):
    process, page = terminal.begin()
    before = issuer.requests("token")
    visit(URL(issuer.authorize(page, "ada")).update_query(iss="https://other.example.com"))
    assert (process.popen.wait(90), "and not from" in process.log) == (1, True)
    assert issuer.requests("token") == before


def test_a_refusal_by_the_issuer_or_the_gateway_saves_nothing(terminal, issuer):
    assert "access_denied: Nobody signed in" in terminal.login("stranger", status=1)
    issuer.configure(audience="other")
    assert "Audience doesn't match" in terminal.login("ada", status=1)
    assert terminal.files() == []


def test_commands_at_the_same_time_renew_the_token_once(terminal, issuer):
    issuer.configure(lifetime=29)
    terminal.login("ada")
    issuer.configure(lifetime=600)
    before = len(issuer.requests("token"))
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: terminal.whoami(), range(3)))
    assert [" ada" in answer for answer in answers] == [True] * 3, answers
    assert [r["grant_type"] for r in issuer.requests("token")[before:]] == ["refresh_token"]


def expire(terminal):
    (file,) = terminal.files()
    saved = json.loads(file.read_text())
    saved["tokens"] |= {"renew_at": 0, "expires_at": 0}
    file.write_text(json.dumps(saved))


def test_a_sign_in_that_cannot_be_renewed_says_that_it_has_expired(terminal, issuer):
    terminal.login("ada")
    form = {"client_id": CONSOLE_CLIENT, "token": terminal.tokens()["refresh_token"]}
    httpx2.post(f"{issuer.url}/token/revocation", data=form, trust_env=False)
    expire(terminal)
    assert "has expired (invalid_grant" in terminal.whoami()

    issuer.configure(refresh_tokens=False)
    terminal.login("ada")
    expire(terminal)
    assert "has expired. Run `skillway login` again" in terminal.whoami()

    terminal.files()[0].write_text("{")
    assert "Cannot read" in terminal.whoami()
    assert (terminal.run("logout").returncode, terminal.files()) == (0, [])


def test_an_issuer_that_is_down_is_not_taken_for_an_expiry(mesh, tmp_path):
    with OpenIdServer(tmp_path) as issuer:
        oidc = {"issuer": issuer.url, "audience": "skillway", "client_id": CONSOLE_CLIENT}
        gateway = mesh.gateway("--config", mesh.write("config.yaml", json.dumps({"oidc": oidc})))
        terminal = Terminal(mesh, gateway, issuer, tmp_path)
        terminal.login("ada")
    expire(terminal)
    assert "Cannot reach the issuer" in terminal.run("skills").stderr
    assert "Cannot reach the issuer" in terminal.run("login").stderr
    assert "was not revoked" in terminal.run("logout").stderr
    assert terminal.files() == []


def test_an_audience_that_is_a_url_is_asked_for_as_the_resource(terminal, issuer, url_audience):
    terminal.login("ada")
    expire(terminal)
    assert " ada" in terminal.whoami()
    assert issuer.claims(terminal.tokens()["access_token"], url_audience)["sub"] == "ada"
