"""Keeps a sign-in for each gateway URL, in a file that only its user can read."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import platformdirs

from skillway.cli.sign_in.issuer import Issuer, IssuerRefusal, Tokens
from skillway.contracts.errors import SkillwayError


@dataclass(frozen=True, slots=True)
class Login:
    gateway: str
    issuer: Issuer
    # `client_id`, `scope` and perhaps `resource`, as the gateway's metadata gave them.
    parameters: dict[str, str]
    tokens: Tokens


def canonical_url(url: str) -> str:
    """One spelling of a gateway's URL. Another scheme, host, port or path is another gateway."""
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
    except ValueError:
        return url
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


class SavedLogin:
    """The sign-in at one gateway, which may not exist."""

    def __init__(self, url: str) -> None:
        self.gateway = canonical_url(url)
        self._folder = platformdirs.user_config_path("skillway") / "logins"
        name = hashlib.sha256(os.fsencode(self.gateway)).hexdigest()[:32]
        self.path = self._folder / f"{name}.json"

    @property
    def exists(self) -> bool:
        # Unlike `Path.exists`, this does not raise for a home folder that cannot be read.
        return os.access(self.path, os.F_OK)

    def token(self) -> str | None:
        """The access token, renewed if it is about to expire."""
        login = self._read()
        if login and time.time() >= login.tokens.renew_at:
            # An issuer may end the sign-in if two commands spend the same refresh token.
            with self._locked():
                login = self._read()
                if login and time.time() >= login.tokens.renew_at:
                    login = self._renewed(login)
        return login.tokens.access_token if login else None

    def save(self, login: Login) -> None:
        with self._locked():
            self._write(login)

    def forget(self) -> Login | None:
        """Returns what was saved, unless that was damaged."""
        with self._locked():
            try:
                return self._read()
            except SkillwayError:
                return None
            finally:
                self.path.unlink(missing_ok=True)

    def _renewed(self, login: Login) -> Login:
        failure = self._expired("")
        if refresh_token := login.tokens.refresh_token:
            grant = {"grant_type": "refresh_token", "refresh_token": refresh_token}
            # Without `scope`, the issuer grants what it did before, which may be less than asked.
            client = {name: value for name, value in login.parameters.items() if name != "scope"}
            try:
                login = replace(login, tokens=login.issuer.tokens(client | grant))
            except IssuerRefusal as refusal:
                failure = self._expired(f" ({refusal.reason})")
            except SkillwayError as outage:
                failure = SkillwayError(f"Cannot renew your sign-in at {self.gateway}. {outage}")
            else:
                self._write(login)
                return login
        if time.time() >= login.tokens.expires_at:
            raise failure
        return login

    def _expired(self, cause: str) -> SkillwayError:
        return SkillwayError(
            f"Your sign-in at {self.gateway} has expired{cause}. Run `skillway login` again, or "
            "`skillway logout` to forget it."
        )

    def _read(self) -> Login | None:
        if not self.exists:
            return None
        try:
            login = msgspec.json.decode(self.path.read_bytes(), type=Login)
        except (OSError, ValueError):
            raise SkillwayError(f"Cannot read {self.path}. Run `skillway login` again.") from None
        return login if login.gateway == self.gateway else None

    def _write(self, login: Login) -> None:
        # The file has mode 0600 from the start, and no reader sees half of it.
        descriptor, name = tempfile.mkstemp(dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(msgspec.json.encode(login))
            Path(name).replace(self.path)
        finally:
            Path(name).unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with self.path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise SkillwayError(
                f"Cannot keep a sign-in in {self._folder} ({error.strerror}). Make that folder "
                "writable, or set SKILLWAY_API_KEY."
            ) from None
