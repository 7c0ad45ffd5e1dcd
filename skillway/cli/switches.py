"""`skillway disable`, `enable` and `retire`."""

from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.audit import moment
from skillway.cli.options import option
from skillway.cli.signing import Reason, Revision, signed

Version = Annotated[
    str | None, typer.Argument(metavar="[VERSION]", help="Without it, the whole skill.")
]


def disable(
    name: options.Name,
    version: Version = None,
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Stop all calls, even those that name the version."""
    _switch("disable", name, signed(reason, revision, version=version), url, as_json)


def enable(
    name: options.Name,
    version: Version = None,
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Take back a disable or a retire."""
    _switch("enable", name, signed(reason, revision, version=version), url, as_json)


def retire(
    name: options.Name,
    version: Version = None,
    force: Annotated[bool, option("force", "Even if it has dependants or callers.")] = False,
    since: Annotated[str, option("since", "How far back to look for callers.", "TIME")] = "30d",
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Take a version that nobody needs out of the mesh."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    path = skill_path(name) if version is None else skill_path(name, "versions", version)
    # In the query, since a proxy may drop the body of a DELETE.
    query = signed(reason, revision, force=int(force), since=moment(since))
    output.print_route(Api(url).request("DELETE", path, query=query), as_json)


def _switch(action: str, name: str, body: object, url: str, as_json: bool) -> None:
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    route = Api(url).request("POST", skill_path(name, action), body)
    output.print_route(route, as_json)
