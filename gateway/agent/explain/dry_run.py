"""Lets the router work out a session's versions as it always does, and keeps nothing of it."""

from collections.abc import Mapping
from random import Random

from skillway.gateway.routing.pinning import Pinning
from skillway.gateway.store.database import Database
from skillway.gateway.store.sent_back import SentBack
from skillway.gateway.store.sessions import Pin, Sessions
from skillway.tasks import Tasks


class _ReadOnlySessions(Sessions):
    """Overrides the two methods with which `Pinning` writes."""

    def touch(self, session: str) -> None:
        pass

    async def set_pins(self, session: str, chosen: Mapping[str, Pin]) -> None:
        pass


def dry_pinning(database: Database, sent_back: SentBack, tasks: Tasks) -> Pinning:
    """Reads a session's pins, but makes none, keeps no session alive and tells no rollout."""
    return Pinning(_ReadOnlySessions(database, tasks), sent_back, lambda _: None, Random())
