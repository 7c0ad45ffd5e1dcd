"""The short-lived tokens with which a gateway authenticates to a skill."""

import hashlib
import time

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

LIFETIME_SECONDS = 300
_CLOCK_SKEW_SECONDS = 60


class Signer:
    """Signs a token for one skill, so that a skill cannot reuse its token on another."""

    def __init__(self, private_key: bytes, mesh: str) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(private_key)
        self._mesh = mesh
        self.public_key = self._key.public_key().public_bytes_raw()

    def sign(self, skill: str) -> str:
        claims = {"iss": self._mesh, "aud": skill, "exp": int(time.time()) + LIFETIME_SECONDS}
        return jwt.encode(claims, self._key, "EdDSA", {"kid": key_id(self.public_key)})


def new_private_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes_raw()


def key_id(public_key: bytes) -> str:
    return hashlib.sha256(public_key).hexdigest()[:24]


def signer_of(token: str) -> str | None:
    """The id of the key that the token claims to be signed with."""
    try:
        return jwt.get_unverified_header(token).get("kid")
    except jwt.InvalidTokenError:
        return None


def valid_until(token: str, public_key: bytes, mesh: str, skill: str) -> float:
    """Unix time until which the token is valid for this skill, or 0 if it is not valid."""
    try:
        claims = jwt.decode(
            token,
            Ed25519PublicKey.from_public_bytes(public_key),
            ["EdDSA"],
            {"require": ["exp"]},
            audience=skill,
            issuer=mesh,
            leeway=_CLOCK_SKEW_SECONDS,
        )
    except (jwt.InvalidTokenError, ValueError):
        return 0
    return float(claims["exp"]) + _CLOCK_SKEW_SECONDS
