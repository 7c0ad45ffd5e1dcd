"""A real OpenID server, npm's oidc-provider, on loopback. Tests that use it are slow ones.

with OpenIdServer(folder, {"ada": {"roles": ["staff"], "tenant": "north"}}) as issuer:
    config = f"oidc: {{issuer: '{issuer.url}', audience: skillway}}"
    token = issuer.token("ada")

Its access tokens are JWTs with the user's name in `sub`, the client in `azp`, and the user's
claims. The gateway's client may exchange one (RFC 8693) for a token with any other audience.
"""

import base64
import hashlib
import json
import secrets
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import jwt

from tests.support.npm import node, node_modules
from tools.harness.ports import reserved_port
from tools.harness.processes import Process, clean_environment

AUDIENCE = "skillway"
# Public clients. Each may redirect to `/` or `/callback` on any port of 127.0.0.1 or localhost.
CONSOLE_CLIENT, MCP_CLIENT = "skillway-console", "mcp-client"
GATEWAY_CLIENT, GATEWAY_SECRET = "gateway", "gateway-secret"
USERS = {
    "ada": {"roles": ["staff"], "tenant": "north", "email": "ada@example.com"},
    "bob": {"roles": ["staff"], "tenant": "south", "email": "bob@example.com"},
    "meg": {"roles": ["manager"], "tenant": "north", "email": "meg@example.com"},
}
DEFAULTS = {
    # Both in seconds.
    "lifetime": 600,
    "exchanged_lifetime": 600,
    "refresh_tokens": True,
    # With None, a token's audience is the `resource` that its client asked for.
    "audience": AUDIENCE,
    # An exchange for one of these gets `invalid_target`.
    "refused_audiences": [],
}


class OpenIdServer:
    def __init__(self, folder, users=USERS):
        self._folder, self._users, self._port = folder, users, reserved_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.token_url = f"{self.url}/token"

    def __enter__(self):
        settings = DEFAULTS | {
            "users": self._users,
            "public_clients": [CONSOLE_CLIENT, MCP_CLIENT],
            "confidential_clients": {GATEWAY_CLIENT: GATEWAY_SECRET},
        }
        command = [node(), Path(__file__).with_suffix(".js"), self._port, json.dumps(settings)]
        modules = {"NODE_PATH": str(node_modules("oidc-provider@9.16.1"))}
        log = self._folder / f"openid-{self._port}.log"
        self.process = Process(command, log, clean_environment() | modules, self._folder)
        try:
            self.process.wait_until(lambda: "Listening on " in self.process.log)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()

    def configure(self, **settings):
        """Changes `users`, or any of `DEFAULTS`, for the tokens that are issued from now on."""
        self._control(settings)

    def requests(self, route):
        """Each request to "authorization", "token" or "revocation": its parameters and `status`."""
        return [request for request in self._control({}) if request["route"] == route]

    def exchanges(self):
        return [r for r in self.requests("token") if r["grant_type"].endswith("token-exchange")]

    def authorize(self, url, user):
        """Acts as the user's browser. Returns the URL to which the issuer sends it back."""
        with httpx2.Client(timeout=60, trust_env=False) as browser:
            while url.startswith(f"{self.url}/"):
                reply = browser.get(url)
                if reply.status_code == 200:
                    reply = browser.post(url, data={"user": user})
                assert reply.is_redirect, reply.text
                url = str(reply.url.join(reply.headers["location"]))
        return url

    def token(self, user, client=CONSOLE_CLIENT):
        """Signs the user in, by the authorization code flow with PKCE."""
        verifier = secrets.token_urlsafe(32)
        digest = hashlib.sha256(verifier.encode()).digest()
        common = {"client_id": client, "redirect_uri": "http://127.0.0.1/callback"}
        query = common | {
            "response_type": "code",
            "scope": "openid",
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        back = self.authorize(f"{self.url}/auth?{urlencode(query)}", user)
        answer = dict(parse_qsl(urlsplit(back).query))
        assert "code" in answer, answer
        grant = {"grant_type": "authorization_code", "code": answer["code"]}
        form = common | grant | {"code_verifier": verifier}
        reply = httpx2.post(self.token_url, data=form, timeout=60, trust_env=False)
        assert reply.status_code == 200, reply.text
        return reply.json()["access_token"]

    def claims(self, token, audience=AUDIENCE):
        """Raises unless this server signed the token for that audience, and it is still live."""
        keys = httpx2.get(f"{self.url}/jwks", timeout=60, trust_env=False).json()["keys"]
        return jwt.decode(token, jwt.PyJWK(keys[0]), audience=audience, issuer=self.url)

    def _control(self, settings):
        return httpx2.post(f"{self.url}/control", json=settings, timeout=60, trust_env=False).json()
