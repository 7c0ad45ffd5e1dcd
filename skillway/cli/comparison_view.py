"""What a replay or a shadow found, as lines of text. Print them through `printable`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from skillway.cli import output
from skillway.cli.evidence_view import latency, share

Document = Mapping[str, Any]

_MOST_FIELDS = 20


def field_name(field: Document, with_skill: bool) -> str:
    return f"{field['skill']} {field['path']}" if with_skill else str(field["path"])


def replay_lines(replay: Document, many_skills: bool) -> list[str]:
    calls = output.counted(replay["replayed"], "call")
    return [
        f"Replay: {calls}{'' if replay['done'] else ' so far'}.",
        *(_differences(replay, replay["replayed"], many_skills) if replay["replayed"] else ()),
        *_left_out(replay["left_out"]),
    ]


def shadow_lines(shadow: Document, many_skills: bool) -> list[str]:
    return [
        f"Shadow: {shadow['copied']:,} calls copied, {shadow['refused']:,} refused by the canary's "
        f"contract, {shadow['skipped']:,} skipped while it was busy.",
        *(
            f"  {arm.title()}: {shadow[arm]['failures']:,} failed; latency {latency(shadow[arm])}."
            for arm in ("canary", "stable")
        ),
        *_differences(shadow, shadow["compared"], many_skills),
    ]


def _differences(report: Document, compared: int, many_skills: bool) -> list[str]:
    fields = report["fields"]
    return [
        f"  Answers that differ: {share(report['differing'], compared)}.",
        *(
            f"    {field_name(field, many_skills)}: {field['count']:,}{_odd_ones(field)}"
            for field in fields[:_MOST_FIELDS]
        ),
        *(["    --json has more fields."] if fields[_MOST_FIELDS:] else ()),
    ]


def _odd_ones(field: Document) -> str:
    # A report that an earlier release has stored lacks these counts.
    if "only_canary" not in field:
        return ""
    return (
        f" (odd one out: the canary {field['only_canary']:,}, "
        f"the stable version {field['only_stable']:,})"
    )


def _left_out(entries: Sequence[Document]) -> list[str]:
    by_reason = defaultdict(list)
    for entry in entries:
        calls = f" ({output.counted(entry['calls'], 'call')})" if entry["calls"] else ""
        by_reason[entry["reason"]].append(entry["skill"] + calls)
    return [f"  Left out, since {why}: {output.listed(names)}." for why, names in by_reason.items()]
