"""Draws figures as SVG charts."""

import math
import statistics
from html import escape

# For each row, a figure for each contender. The first contender stands out.
Figures = dict[str, dict[str, float]]
# For each comparison, the ratio of each program.
Ratios = dict[str, dict[str, float]]

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 120, 50, 62, 9, 8
COLOURS = ("#c0392b", "#0072b2", "#56b4e9", "#999999", "#e69f00", "#7b52ab")
BEHIND, AHEAD = COLOURS[:2]


def text(x: float, y: float, words: str, size: int = 13, anchor: str = "start") -> str:
    style = f'font-size="{size}" text-anchor="{anchor}"'
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, contender: int) -> str:
    size = f'width="{width:.0f}" height="{BAR - 1}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{COLOURS[contender % len(COLOURS)]}"/>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    line = f"M{x:.0f} {top:.0f}V{bottom:.0f}"
    return f'<path d="{line}" stroke="{colour}" stroke-width="{width}"/>'


def page(title: str, height: int, parts: list[str]) -> str:
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" font-family="sans-serif" '
        f'viewBox="0 0 {WIDTH} {height}">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-weight="bold">{text(16, 22, title)}</g>',
    )
    return "\n".join([*head, *parts, "</svg>\n"])


def draw_bars(title: str, figures: Figures) -> str:
    names = list(dict.fromkeys(name for row in figures.values() for name in row))
    unit = (WIDTH - LEFT - RIGHT) / max(max(row.values()) for row in figures.values())
    row_height = BAR * len(names) + GAP
    parts = []
    x = 16
    for index, name in enumerate(names):
        parts += [bar(x, 38, 14, index), text(x + 20, 47, name)]
        x += 40 + 7 * len(name)
    for row, (label, values) in enumerate(figures.items()):
        top = TOP + row_height * row
        parts.append(text(LEFT - 10, top + row_height / 2, label, anchor="end"))
        for name, value in values.items():
            y = top + BAR * names.index(name)
            parts.append(bar(LEFT, y, value * unit, names.index(name)))
            parts.append(text(LEFT + value * unit + 4, y + 7, f"{value:,.0f}", size=9))
    return page(title, TOP + row_height * len(figures), parts)


def draw_ratios(title: str, ratios: Ratios) -> str:
    """A dot for each program on a logarithmic axis, and a stroke for each row's geometric mean."""
    left, top, row_height = 270, 34, 40
    bottom = top + row_height * len(ratios)
    powers = [0, *(math.log2(ratio) for row in ratios.values() for ratio in row.values())]
    least, most = math.floor(min(powers)), math.floor(max(powers)) + 1

    def place(ratio: float) -> float:
        return left + (math.log2(ratio) - least) / (most - least) * (WIDTH - left - RIGHT)

    parts = []
    for tick in (2.0**power for power in range(least, most + 1)):
        parts.append(upright(place(tick), top, bottom, "#555555" if tick == 1 else "#dddddd"))
        parts.append(text(place(tick), bottom + 15, f"{tick:g}x", size=11, anchor="middle"))
    for index, (label, row) in enumerate(ratios.items()):
        y = top + row_height * index + 24
        parts.append(text(16, y + 4, label))
        for name, ratio in row.items():
            colour = BEHIND if ratio < 1 else AHEAD
            parts.append(
                f'<circle cx="{place(ratio):.0f}" cy="{y}" r="4" fill="{colour}" opacity="0.55">'
                f"<title>{escape(name)}: {ratio:.2f}</title></circle>"
            )
        mean = statistics.geometric_mean(row.values())
        parts.append(upright(place(mean), y - 8, y + 8, "black", width=2))
        parts.append(text(place(mean), y - 11, f"{mean:.2f}", size=11, anchor="middle"))
    return page(title, bottom + 24, parts)
