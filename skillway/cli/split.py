"""`skillway split`."""

import math
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.signing import Reason, Revision, signed


def split(
    name: options.Name,
    shares: Annotated[
        list[str], typer.Argument(metavar="VERSION=WEIGHT...", help="Per cent, adding up to 100.")
    ],
    allow_breaking: options.AllowBreaking = False,
    reason: Reason = "",
    revision: Revision = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Divide a skill's calls between its versions."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path

    body = signed(reason, revision, weights=_weights(shares), allow_breaking=allow_breaking)
    output.print_route(Api(url).request("PUT", skill_path(name, "route"), body), as_json)


def _weights(shares: list[str]) -> dict[str, float]:
    from skillway.contracts.errors import SkillwayError

    weights: dict[str, float] = {}
    for share in shares:
        version, _, number = share.partition("=")
        if version in weights:
            raise SkillwayError(f"{version} is given twice. Give each version one weight.")
        try:
            weights[version] = float(number.removesuffix("%"))
        except ValueError:
            weights[version] = math.nan
        if not math.isfinite(weights[version]):
            raise SkillwayError(f"{share!r} is not a share. Write VERSION=WEIGHT, as in 1.0.0=95.")
    return weights
