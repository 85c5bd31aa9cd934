"""Draws a group's figures as an SVG bar chart."""

from html import escape

# For each row, a figure for each contender. The first contender stands out.
Figures = dict[str, dict[str, float]]

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 120, 50, 62, 9, 8
COLOURS = ("#c0392b", "#0072b2", "#56b4e9", "#999999", "#e69f00", "#7b52ab")


def text(x: float, y: float, words: str, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{extra}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, contender: int) -> str:
    size = f'width="{width:.0f}" height="{BAR - 1}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{COLOURS[contender % len(COLOURS)]}"/>'


def draw(title: str, figures: Figures, digits: int) -> str:
    names = list(dict.fromkeys(name for row in figures.values() for name in row))
    unit = (WIDTH - LEFT - RIGHT) / max(max(row.values()) for row in figures.values())
    row_height = BAR * len(names) + GAP
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" font-family="sans-serif" '
        f'font-size="13" viewBox="0 0 {WIDTH} {TOP + row_height * len(figures)}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 22, title, ' font-weight="bold"'),
    ]
    x = 16
    for index, name in enumerate(names):
        parts += [bar(x, 38, 14, index), text(x + 20, 47, name)]
        x += 40 + 7 * len(name)
    for row, (label, values) in enumerate(figures.items()):
        top = TOP + row_height * row
        parts.append(text(LEFT - 10, top + row_height / 2, label, ' text-anchor="end"'))
        for name, value in values.items():
            y = top + BAR * names.index(name)
            parts.append(bar(LEFT, y, value * unit, names.index(name)))
            parts.append(
                text(LEFT + value * unit + 4, y + 7, f"{value:,.{digits}f}", ' font-size="9"')
            )
    return "\n".join([*parts, "</svg>\n"])
