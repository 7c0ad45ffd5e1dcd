"""`skillway replay`."""

import shlex
import sys
from typing import Annotated

from skillway.cli import options
from skillway.cli.options import option
from skillway.cli.rollout import Accept, Canary, Skills

_NO_CLEAR_CHANGE = (
    "No clear change. Each field above is accepted, varies anyway, or differed in too few calls "
    "to tell."
)


def replay(
    name: Skills,
    version: Canary,
    calls: Annotated[int, option("calls", "At most so many of each skill.", "N", min=1)] = 200,
    accept: Accept = None,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Compare a version's answers to recorded calls with the stable one's.

    No route changes. It exits non-zero if a field has changed, or if there was nothing to replay.
    """
    from skillway.cli import comparison_view, output
    from skillway.cli.api import Api, skill_path
    from skillway.contracts.errors import SkillwayError

    if sys.stderr.isatty():
        print("Replaying about 10 calls a second ...", file=sys.stderr)
    body = {"version": version, "calls": calls, "accept": [path for path in accept or () if path]}
    report = Api(url).request("POST", skill_path(name, "replay"), body)
    many = len(report["skills"]) > 1
    if as_json:
        output.print_json(report)
    else:
        output.say("\n".join(comparison_view.replay_lines(report, many)))
    sys.stdout.flush()
    if report["changed"]:
        fields = [comparison_view.field_name(field, many) for field in report["changed"]]
        paths = dict.fromkeys(field["path"] for field in report["changed"])
        raise SkillwayError(
            f"{version} answers differently in {output.listed(fields)}. If that is meant, add "
            + " ".join(f"--accept {shlex.quote(path)}" for path in paths)
        )
    if not report["replayed"]:
        raise SkillwayError(
            f"There was nothing to replay, so {version} is untested. A replay needs calls of "
            f"{name} in the audit log that can run again."
        )
    if not as_json:
        output.say(_NO_CLEAR_CHANGE if report["fields"] else "No change.")
