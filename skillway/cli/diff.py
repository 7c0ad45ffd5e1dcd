"""`skillway diff`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from skillway.cli import options


def diff(
    name: options.Name,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The version that callers know.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The version to compare with it.")],
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show what differs between two versions' contracts."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    comparison = Api(url).get(skill_path(name, "diff"), old=old, new=new)
    if as_json:
        output.print_json(comparison)
        return
    verdict = "would break callers of" if comparison["breaking"] else "is compatible with"
    output.say("\n".join([f"{name} {new} {verdict} {old}.", *difference_lines(comparison)]))


def difference_lines(comparison: Mapping[str, Any]) -> list[str]:
    lines = []
    for found in comparison["differences"]:
        hit = f" (hits {', '.join(found['dependants'])})" if found["dependants"] else ""
        lines.append(f"  {'BREAKS' if found['breaking'] else 'fine  '}  {found['text']}{hit}")
    return lines
