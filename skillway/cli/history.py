"""`skillway history`."""

from skillway.cli import options


def history(
    name: options.Name, url: options.Url = options.DEFAULT_URL, as_json: options.AsJson = False
) -> None:
    """Show who changed a skill's route, when and why."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    reply = Api(url).get(skill_path(name, "history"))
    if as_json:
        output.print_json(reply)
        return
    rows = (
        (
            route["revision"],
            output.local_time(route["at"]),
            output.who(route["by"], route["user"]),
            route["action"],
            output.weights_text(route),
            route["reason"],
        )
        for route in reply["history"]
    )
    output.print_table(("Revision", "When", "Who", "What", "Weights", "Why"), rows)
