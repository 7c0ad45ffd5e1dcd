"""`skillway skills`."""

from typing import Any

from skillway.cli import options


def skills(url: options.Url = options.DEFAULT_URL, as_json: options.AsJson = False) -> None:
    """List skills, with versions, weights and instances."""
    from skillway.cli import output
    from skillway.cli.api import Api

    api = Api(url)
    listing = api.get("/v1/skills")
    if as_json:
        output.print_json(listing)
    elif not listing["skills"]:
        output.say(
            "No skills yet, or none that your roles allow. Start one with: skillway serve FILE"
        )
    else:
        rows = (
            (
                skill["name"],
                v["version"],
                f"{v['weight']}%",
                v["effect"],
                _health(v),
                _notes(skill, v),
            )
            for skill in listing["skills"]
            for v in skill["versions"]
        )
        output.print_table(("Skill", "Version", "Weight", "Effect", "Healthy", "Notes"), rows)
        for health in api.get("/v1/health")["skills"]:
            if health["state"] in ("down", "degraded"):
                output.say(f"{health['name']} is {health['state']}. {health['cause']}")


def _health(version: dict[str, Any]) -> str:
    well = sum(each["healthy"] and not each["ejected"] for each in version["instances"])
    return f"{well} of {len(version['instances'])}"


def _notes(skill: dict[str, Any], version: dict[str, Any]) -> str:
    rolling = (
        skill["rollout"] in ("running", "paused") and version["weight"] and not version["stable"]
    )
    notes = {
        "disabled": version["disabled"],
        "withdrawn": version["withdrawn"],
        "standing in": version["standing_in"],
        "breaking": version["breaking"],
        "has ejected instances": any(instance["ejected"] for instance in version["instances"]),
        f"rollout {skill['rollout']}": rolling,
        "no route: choose with `split`": not any(v["stable"] for v in skill["versions"]),
    }
    return ", ".join(note for note, holds in notes.items() if holds)
