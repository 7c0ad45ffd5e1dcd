"""Tells a violation as a short history: what happened to the mesh, and to the calls concerned."""

from tools.simulation.history import History, Request
from tools.simulation.invariants import Violation

_MOST_LINES = 60


def report(history: History, violation: Violation) -> str:
    concerned = set(violation.requests)

    def matters(request: Request | None) -> bool:
        return request in concerned or bool(request.parent and matters(request.parent.request))

    events = [event for event in history.events if event[1] is None or matters(event[1])]
    last = max((n for n, event in enumerate(events) if event[1]), default=len(events))
    start = history.events[0][0]
    lines = [
        f"{at - start:9.3f}  {f'{request}: ' if request else ''}{text}"
        for at, request, text in events[: last + 1][-_MOST_LINES:]
    ]
    whose = f"{violation.requests[-1]}: " if len(violation.requests) in (1, 2) else ""
    heading = f'Seed {history.seed} breaks "{violation.invariant}". {whose}{violation.problem}.'
    again = f'To see it again: make simulate ARGS="--first {history.seed} --histories 1"'
    return "\n".join((heading, *lines, again))
