"""The lines of a table. Their widths are fixed, so that each is printed as its row ends."""

from collections.abc import Sequence
from statistics import median

from benchmarks.wide.rounds import Cost

_NAME, _CELL = 26, 9
_FIGURES = {
    "gateway": "Gateway",
    "skills": "Skills",
    "total": "Sum",
    "client": "Client",
    "rate": "Req/s",
}
_RATIOS = ("Sum", "Client", "Req/s")


def heading(trees: Sequence[str]) -> str:
    groups = [(f"{tree}: CPU µs a request", list(_FIGURES.values())) for tree in trees]
    if len(trees) > 1:
        groups.append(("Times better here", list(_RATIOS)))
    titles = [[title.center(_CELL * len(cells))] for title, cells in groups]
    return f"{_line('', titles)}\n{_line('', [*(cells for _, cells in groups), ['Rounds']])}"


def line(name: str, costs: Sequence[Sequence[Cost]]) -> str:
    """Each figure is the median of the rounds, and each ratio the median of the rounds' ratios."""
    groups = [[_figure(rounds, figure) for figure in _FIGURES] for rounds in costs]
    this, *others = costs
    for other in others:
        cheaper = [_ratio(other, this, figure) for figure in ("total", "client")]
        groups.append([*cheaper, _ratio(this, other, "rate")])
    return _line(name, [*groups, [str(len(this))]])


def failure(name: str, error: Exception) -> str:
    return _line(name, [[f"FAILED: {error}"]])


def _figure(rounds: Sequence[Cost], figure: str) -> str:
    values = [getattr(cost, figure) for cost in rounds]
    return "" if None in values else f"{median(values):,.0f}"


def _ratio(above: Sequence[Cost], below: Sequence[Cost], figure: str) -> str:
    pairs = [(getattr(a, figure), getattr(b, figure)) for a, b in zip(above, below, strict=True)]
    return "" if None in pairs[0] else f"{median(a / b for a, b in pairs):.2f}"


def _line(name: str, groups: Sequence[Sequence[str]]) -> str:
    parts = ("".join(cell.rjust(_CELL) for cell in cells) for cells in groups)
    return " |".join([name.ljust(_NAME), *parts]).rstrip()
