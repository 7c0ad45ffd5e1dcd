"""What a command shows a gateway: the key in SKILLWAY_API_KEY, or else the saved sign-in."""

import os

from skillway.cli.sign_in.saved import SavedLogin


class Credential:
    def __init__(self, url: str) -> None:
        self.key = os.getenv("SKILLWAY_API_KEY", "").strip()
        self._saved = SavedLogin(url)

    def headers(self) -> dict[str, str]:
        """Ask for each request, since a command can outlast a token."""
        secret = self.key or self._saved.token()
        return {"Authorization": f"Bearer {secret}"} if secret else {}

    @property
    def hint(self) -> str:
        """The way out of a 401."""
        if self.key:
            return " (Set SKILLWAY_API_KEY to another key, or unset it and run `skillway login`.)"
        if self._saved.exists:
            return " (Run `skillway login` again.)"
        return " (Set SKILLWAY_API_KEY, or run `skillway login`.)"
