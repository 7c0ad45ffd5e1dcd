"""`skillway login` and `skillway logout`."""

import sys
from typing import Annotated

from skillway.cli import options
from skillway.cli.options import option


def login(
    url: options.Url = options.DEFAULT_URL,
    no_browser: Annotated[bool, option("no-browser", "Only print the URL to open.")] = False,
    callback_port: Annotated[
        int,
        option("callback-port", "The browser returns here; 0 is any.", "PORT", min=0, max=65535),
    ] = 0,
) -> None:
    """Sign in to a gateway through the browser, for the other commands."""
    import threading
    import webbrowser

    from skillway.cli.api import Api, ApiError
    from skillway.cli.sign_in.credential import Credential
    from skillway.cli.sign_in.flow import sign_in
    from skillway.cli.sign_in.saved import SavedLogin
    from skillway.contracts.errors import SkillwayError
    from skillway.terminal import printable

    def show(page: str) -> None:
        print(printable(f"Sign in at:\n\n  {page}\n"), file=sys.stderr, flush=True)
        if not no_browser:
            # Opening some browsers returns only when they are closed.
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()

    saved = SavedLogin(url)
    signed_in = sign_in(saved.gateway, callback_port, show)
    try:
        who = Api(url, token=signed_in.tokens.access_token).get("/v1/identity")
    except ApiError as refusal:
        raise SkillwayError(
            f'You signed in, but the gateway answered: "{refusal.result["error"]["message"]}" If '
            "that happens again, ask its operators to compare `oidc` with the issuer's settings."
        ) from None
    saved.save(signed_in)
    roles = ", ".join(who["roles"]) or "none that this gateway knows"
    print(printable(f"Signed in to {saved.gateway} as {who['user']}. Roles: {roles}."))
    if Credential(url).key:
        print("SKILLWAY_API_KEY is set, so commands use that until you unset it.", file=sys.stderr)


def logout(url: options.Url = options.DEFAULT_URL) -> None:
    """Forget the sign-in at a gateway, and revoke its refresh token."""
    from skillway.cli.sign_in.saved import SavedLogin
    from skillway.contracts.errors import SkillwayError
    from skillway.terminal import printable

    saved = SavedLogin(url)
    if not saved.exists:
        print(printable(f"You are not signed in to {saved.gateway}."))
        return
    ended = saved.forget()
    print(printable(f"Signed out of {saved.gateway}."))
    if ended and ended.tokens.refresh_token:
        try:
            ended.issuer.revoke(ended.parameters["client_id"], ended.tokens.refresh_token)
        except SkillwayError as error:
            warning = f"The refresh token is deleted here, but was not revoked. {error}"
            print(printable(warning), file=sys.stderr)
