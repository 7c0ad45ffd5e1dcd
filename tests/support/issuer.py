"""An OIDC issuer's discovery document, keys and token exchange, served on loopback."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "skillway"


class Issuer:
    def __init__(self):
        self.keys = {}
        self.rotate()
        # The claims of each token that it was asked to exchange.
        self.exchanges = []
        # A status and a document with which every exchange is answered, if set.
        self.refusal = None
        # While it is clear, exchanges hang.
        self.answering = threading.Event()
        self.answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.issuer = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def rotate(self):
        self.keys[f"key{len(self.keys)}"] = rsa.generate_private_key(65537, 2048)

    def token(self, key=None, algorithm="RS256", **claims):
        name, own = list(self.keys.items())[-1]
        usual = {
            "iss": self.url,
            "aud": AUDIENCE,
            "exp": time.time() + 600,
            "sub": "ada",
            "azp": "portal",
        }
        signing_key = None if algorithm == "none" else key or own
        return jwt.encode(usual | claims, signing_key, algorithm, {"kid": name})

    def exchange(self, form):
        """The status and the document that answer it. The user's token is taken on trust."""
        claims = jwt.decode(form["subject_token"], options={"verify_signature": False})
        refusal = self.refusal
        self.exchanges.append(claims)
        self.answering.wait()
        token = self.token(sub=claims["sub"], aud=form["audience"], azp="gateway")
        return refusal or (200, {"access_token": token, "expires_in": 600})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        keys = [
            jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": name}
            for name, key in issuer.keys.items()
        ]
        discovery = {"jwks_uri": f"{issuer.url}/keys", "token_endpoint": f"{issuer.url}/token"}
        self._send(200, {"keys": keys} if self.path == "/keys" else discovery)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self._send(*self.server.issuer.exchange(form))

    def log_message(self, *_):
        pass

    def _send(self, status, document):
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())
