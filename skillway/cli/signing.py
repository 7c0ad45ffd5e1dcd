"""What every command that changes a route may say: why, and which revision it has seen."""

from typing import Annotated

from skillway.cli.options import option

Reason = Annotated[str, option("reason", "Why, for the history.", "TEXT")]
Revision = Annotated[
    int | None, option("revision", "Refuse if the route is no longer at this one.", "N", min=0)
]


def signed(reason: str, revision: int | None, **fields: object) -> dict[str, object]:
    """A request's fields. Those that were not given are left out, so the gateway chooses."""
    fields |= {"reason": reason or None, "revision": revision}
    return {name: value for name, value in fields.items() if value is not None}
