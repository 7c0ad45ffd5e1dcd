"""An OIDC issuer's discovery document and keys, served on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

AUDIENCE = "skillway"


class Issuer:
    def __init__(self):
        self.keys = {}
        self.rotate()
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                keys = [
                    jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
                    | {"kid": name}
                    for name, key in issuer.keys.items()
                ]
                document = (
                    {"keys": keys} if self.path == "/keys" else {"jwks_uri": f"{issuer.url}/keys"}
                )
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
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
