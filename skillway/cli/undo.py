"""`skillway undo`."""

from skillway.cli import options


def undo(
    name: options.Name, url: options.Url = options.DEFAULT_URL, as_json: options.AsJson = False
) -> None:
    """Go back to the route before the last split or rollout."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    output.print_route(Api(url).request("POST", skill_path(name, "undo")), as_json)
