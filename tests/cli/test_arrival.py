"""What `rollout start --wait` takes for a version that has come."""

import pytest

from skillway.cli.arrival import arrival_of


def skill(name, stable, *others, sick=()):
    versions = [
        {
            "version": version,
            "stable": version == stable,
            "instances": [{"id": version, "healthy": version not in sick}],
        }
        for version in (stable, *others)
    ]
    return {"name": name, "versions": versions}


@pytest.mark.parametrize(
    ("skills", "version", "missing"),
    [
        ([], "+b", ("hr_*",)),
        ([skill("hr_a", "1.0.0"), skill("crm", "1.0.0", "1.0.0+b")], "+b", ("hr_*",)),
        ([skill("hr_a", "1.0.0", "1.0.0+ab")], "+b", ("hr_*",)),
        ([skill("hr_a", "1.0.0", "1.0.0+b"), skill("hr_b", "1.0.0")], "+b", ()),
        (
            [
                skill("hr_a", "1.0.0", "1.0.0+b"),
                skill("hr_b", "2.0.0", "2.0.0+b", sick=["2.0.0+b"]),
            ],
            "+b",
            ("hr_b",),
        ),
        ([skill("hr_a", "1.1.0"), skill("hr_b", "1.0.0")], "1.1.0", ("hr_*",)),
        ([skill("hr_a", "1.1.0"), skill("hr_b", "1.1.0")], "1.1.0", ()),
    ],
    ids=[
        "no skill yet",
        "only a skill outside the pattern",
        "another build with the same ending",
        "a skill that the build leaves out",
        "an unhealthy instance",
        "a skill that had the version before",
        "promoted already",
    ],
)
def test_it_waits_only_for_what_the_rollout_would_lack(skills, version, missing):
    assert arrival_of(skills, "hr_*", version).missing == missing
