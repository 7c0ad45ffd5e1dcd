"""`skillway undo`."""

import contextlib
import sys

from skillway.cli import options
from skillway.cli.signing import Reason, Revision, signed


def undo(
    name: options.Name,
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Go back to the route before the last split, rollout or deploy."""
    from skillway.cli import output
    from skillway.cli.api import Api, ApiError, skill_path

    api = Api(url)
    before = api.get(skill_path(name, "route"))
    route = api.request("POST", skill_path(name, "undo"), signed(reason, revision))
    output.print_route(route, as_json)
    if route["weights"] == before["weights"]:
        print("The weights were already these. Another undo goes further back.", file=sys.stderr)
    with contextlib.suppress(ApiError):
        for listed in api.get(skill_path(name))["versions"]:
            if listed["weight"] and not any(each["healthy"] for each in listed["instances"]):
                print(f"{listed['version']} has no healthy instance. Start one.", file=sys.stderr)
