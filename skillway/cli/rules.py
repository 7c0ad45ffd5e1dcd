"""`skillway rules`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from skillway.cli import options
from skillway.cli.options import option

app = typer.Typer(help="Try the rules of a config file.", no_args_is_help=True)

_MOST_SHOWN = 5
_LONGEST_ARGUMENTS = 120


@app.command()
def test(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A gateway's config file.")],
    skill: Annotated[str | None, option("skill", "Only this skill.", "NAME")] = None,
    since: Annotated[str, option("since", "Such as 2h, 7d or 2026-01-05.", "TIME")] = "7d",
    limit: Annotated[int, option("limit", "The newest so many; 0 is all.", "N", min=0)] = 10_000,
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Tell which recent calls the file would have denied or held. Nothing is run or changed."""
    from skillway.cli.extras import require_extra

    require_extra("gateway", "skillway rules test")

    from functools import cache
    from itertools import islice

    from skillway.cli import audit, output
    from skillway.cli.api import Api, ApiError, skill_path
    from skillway.contracts import json_text
    from skillway.contracts.contract import Contract
    from skillway.gateway.access.config_file import read_without_secrets
    from skillway.gateway.access.rule_trial import Outcome, RuleTrial, reached_rules

    config, api = read_without_secrets(file), Api(url)
    trial = RuleTrial(config)

    @cache
    def contract_of(name: str, version: str) -> Contract | None:
        try:
            document = api.get(skill_path(name, "versions", version))
        except ApiError as refusal:
            if refusal.code not in ("unknown_skill", "not_found", "forbidden"):
                raise
            return None
        return Contract.from_dict(json_text.loads(json_text.encode(document)))

    filters = {"kind": "call", "skill": skill, "since": audit.moment(since)}
    counts, found = dict.fromkeys(Outcome, 0), []
    records = Api(url).pages("/v1/audit", "records", **filters, limit=1000)
    for record in islice(filter(reached_rules, records), limit or None):
        name = record["skill"]
        contract = contract_of(name, record["version"]) if trial.has_rules(name) else None
        finding = trial.judge(record, contract)
        counts[finding.outcome] += 1
        if finding.outcome is not Outcome.ALLOWED:
            shown = ("at", "skill", "version", "caller", "user", "arguments", "trace_id")
            said = {"verdict": finding.outcome, "by": finding.by, "reason": finding.reason}
            found.append({key: record[key] for key in shown} | said)
    total = sum(counts.values())
    skills = {each["name"]: each["versions"] for each in api.get("/v1/skills")["skills"]}
    ruled = (
        contract_of(n, v["version"]) for n in filter(trial.has_rules, skills) for v in skills[n]
    )
    warnings = [*trial.unmatched(skills), *trial.unknown_fields(filter(None, ruled))]
    if as_json:
        output.print_json({"tested": total, **counts, "calls": found, "warnings": warnings})
        return
    if not total:
        output.say(f"{file} is valid, but the audit log has no call to try it on since {since}.")
    else:
        parts = ", ".join(
            f"{counts[outcome]:,} {outcome}"
            for outcome in (Outcome.DENIED, Outcome.HELD, Outcome.ALLOWED)
        )
        untold = f" {counts[Outcome.UNKNOWN]:,} cannot be told." if counts[Outcome.UNKNOWN] else ""
        output.say(f"Of the latest {output.counted(total, 'call')}: {parts}.{untold}")
        _print_groups(found)
        deciding = {by for call in found for by in call["by"].split(", ")}
        if idle := [
            name for n in range(len(config.rules)) if (name := f"rules.{n}") not in deciding
        ]:
            output.say(f"\nNo call was denied or held by {', '.join(idle)}.")
    for warning in warnings:
        output.say(f"Check {warning}")


def _print_groups(found: Sequence[Mapping[str, Any]]) -> None:
    from collections import defaultdict

    from skillway.cli import output
    from skillway.contracts import json_text

    groups = defaultdict(list)
    for call in found:
        groups[call["by"], call["verdict"], call["reason"]].append(call)
    for (by, verdict, reason), calls in sorted(groups.items()):
        output.say(f"\n{by}: {output.counted(len(calls), 'call')} {verdict}. {reason}")
        rows = (
            (
                output.local_time(call["at"]),
                output.who(call["caller"], call["user"]),
                call["skill"],
                json_text.legible(json_text.dumps(call["arguments"])[:_LONGEST_ARGUMENTS]),
                call["trace_id"],
            )
            for call in calls[:_MOST_SHOWN]
        )
        output.print_table(("When", "Who", "Skill", "Arguments", "Trace"), rows)
        if calls[_MOST_SHOWN:]:
            output.say(f"... and {len(calls) - _MOST_SHOWN:,} more; --json lists all.")
