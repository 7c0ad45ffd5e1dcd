"""`skillway check`."""

import contextlib
import sys
from typing import Annotated

import typer

from skillway.cli import options
from skillway.cli.diff import difference_lines
from skillway.cli.options import option

_VERDICTS = {
    "new": "is new: no version is live to compare it with.",
    "unchanged": "is unchanged.",
    "compatible": "is compatible with {old}.",
    "breaking": "would break callers of {old}. If that is meant, pass --allow-breaking.",
    "clash": (
        "is already registered with another contract. A version never changes: raise it or, if "
        "nothing breaks, give it a new --build."
    ),
}
_BREAKS_A_BUILD = (
    "would break callers of {old}, a build of the same version, and so would be refused at start. "
    "Raise the version."
)


def check(
    targets: Annotated[list[str], typer.Argument(metavar="FILE|DIR|MODULE...")],
    allow_breaking: Annotated[bool, option("allow-breaking", "Pass a breaking version.")] = False,
    build: options.Build = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Fail if these skills would break live callers."""
    from skillway.cli import output
    from skillway.cli.api import Api, skill_path
    from skillway.contracts.builds import as_build
    from skillway.skill_services.loading import load_services

    # What a file prints on import must not end up inside the JSON.
    with contextlib.redirect_stdout(sys.stderr):
        skills = [skill for service in load_services(targets) for skill in service.skills]
    contracts = [as_build(skill.contract, build) for skill in skills]
    api = Api(url)
    checks = [
        api.request("POST", skill_path(contract.name, "check"), {"contract": contract.to_dict()})
        for contract in contracts
    ]
    failing = ("clash",) if allow_breaking else ("clash", "breaking")
    passed = not any(found["verdict"] in failing for found in checks)
    if as_json:
        output.print_json({"passed": passed, "skills": checks})
    for found in [] if as_json else checks:
        with_a_build = found["verdict"] == "clash" and found["old"] != found["new"]
        wording = _BREAKS_A_BUILD if with_a_build else _VERDICTS[found["verdict"]]
        verdict = wording.format(old=found["old"])
        output.say(
            "\n".join([f"{found['skill']} {found['new']} {verdict}", *difference_lines(found)])
        )
    if not passed:
        raise typer.Exit(1)
