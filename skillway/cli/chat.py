"""`skillway chat`."""

from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.options import option


def chat(
    message: Annotated[
        str | None,
        typer.Argument(metavar="[MESSAGE]", help="Ask this, and exit. A yes needs a conversation."),
    ] = None,
    model: options.Model = None,
    session: Annotated[str | None, option("session", "Default: a new one.", "ID")] = None,
    user: options.User = None,
    url: options.Url = options.DEFAULT_URL,
) -> None:
    """Talk to the gateway's model, which calls skills."""
    from skillway.cli.conversation import Conversation

    conversation = Conversation(url, model, session, user)
    if message is None:
        conversation.hold()
    else:
        conversation.ask(message)
