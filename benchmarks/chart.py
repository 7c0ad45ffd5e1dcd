"""One bar chart, as SVG."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

PATH = Path("build/benchmark.svg")
_ROW, _LEFT, _LONGEST = 28, 160, 480


def draw(values: Mapping[str, float], title: str) -> None:
    parts = [f'<text x="{_LEFT}" y="26" font-weight="bold">{escape(title)}</text>']
    for row, (name, value) in enumerate(values.items()):
        top, length = 42 + row * _ROW, _LONGEST * value / max(values.values())
        colour = "#2563eb" if name.startswith("skillway") else "#9ca3af"
        parts += [
            f'<text x="{_LEFT - 10}" y="{top + 15}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{length:.1f}" height="20" fill="{colour}"/>',
            f'<text x="{_LEFT + length + 6:.1f}" y="{top + 15}">{value:,.0f}</text>',
        ]
    size = f'width="{_LEFT + _LONGEST + 70}" height="{52 + len(values) * _ROW}"'
    PATH.parent.mkdir(exist_ok=True)
    PATH.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
    print(f"The chart is in {PATH}")
