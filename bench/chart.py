"""Draws the cost of an operation on each stream, for every runtime, as SVG."""

import math
from html import escape

# One figure in nanoseconds for each runtime, for each stream. The first runtime stands out.
Figures = dict[str, dict[str, float]]

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 110, 30, 70, 44
COLOURS = ("#c0392b", "#0072b2", "#009e73", "#e69f00", "#7b52ab", "#555555")


def text(x: float, y: float, words: str, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{extra}>{escape(words)}</text>'


def mark(x: float, y: float, runtime: int) -> str:
    radius, colour = 7 if runtime == 0 else 5, COLOURS[runtime % len(COLOURS)]
    return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{radius}" fill="{colour}" stroke="white"/>'


def draw(figures: Figures) -> str:
    runtimes = list(dict.fromkeys(name for row in figures.values() for name in row))
    powers = [math.log10(value) for row in figures.values() for value in row.values()]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = TOP + ROW * len(figures)

    def place(value: float) -> float:
        return LEFT + (math.log10(value) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 24, "Nanoseconds an operation (less is better)", extra=' font-weight="bold"'),
    ]
    x = 22.0
    for index, runtime in enumerate(runtimes):
        parts += [mark(x, 46, index), text(x + 12, 51, runtime)]
        x += 40 + 8 * len(runtime)
    for power in range(low, high + 1):
        x = place(10**power)
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ccc"/>')
        parts.append(text(x, bottom + 18, f"{10**power:,}", "middle"))
    for row, (stream, values) in enumerate(figures.items()):
        y = TOP + ROW * (row + 0.5)
        parts.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH - RIGHT}" stroke="#eee"/>')
        parts.append(text(LEFT - 12, y + 4, stream, "end"))
        parts += [mark(place(value), y, runtimes.index(name)) for name, value in values.items()]
        ours = values[runtimes[0]]
        parts.append(text(place(ours) - 12, y + 4, f"{ours:.0f}", "end", f' fill="{COLOURS[0]}"'))
    return "\n".join([*parts, "</svg>\n"])
