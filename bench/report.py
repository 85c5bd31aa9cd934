"""Runs groups of benchmarks and prints one table of ratios. See docs/benchmarks.md."""

import argparse
import math
import os
import statistics
import sys
from dataclasses import replace
from pathlib import Path

from chart import Figures, draw
from groups import GROUPS, RANKS, Group, Row
from measure import BenchmarkError, Probe, Samples

# After the first round, only this many of a row's rivals are run again: the best so far.
LEADERS = 3


def select(group: Group, only: str, alone: bool) -> Group:
    """The group's rows with `only` in their names and, if `alone`, without other runtimes."""
    rows = [row for row in group.rows if only in row.name]
    if alone:
        rows = [without_peers(row) for row in rows]
    whole = len(rows) == len(group.rows)
    return replace(group, rows=tuple(rows), mean_target=group.mean_target if whole else None)


def without_peers(row: Row) -> Row:
    rivals = tuple(rival for rival in row.rivals if column(rival, row) == "baseline")
    return row if rivals == row.rivals else replace(row, rivals=rivals, target=None)


def measure(group: Group, rounds: int, samples: Samples) -> None:
    """Runs the rivals in turn with us, so that the machine's slow spells fall on all alike."""
    for index in range(rounds):
        probes: list[Probe] = []
        for row in group.rows:
            if index == 0:
                rivals = [p for p in row.rivals if samples.available(p.contender)]
                probes += [*row.references, row.ours, *rivals]
            else:
                probes += [row.ours, *samples.ranked(row.rivals, row.counter)[:LEADERS]]
        for probe in dict.fromkeys(probes):
            samples.take(probe)


def figure(value: float) -> str:
    if math.isinf(value):
        return "never"
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def verdict(ratio: float, target: float | None) -> dict[str, str]:
    cells = {"ratio": f"{ratio:.2f}"}
    if target is not None:
        cells |= {"target": f">= {target:.2f}", "": "met" if ratio >= target else "MISSED"}
    return cells


def column(probe: Probe, row: Row) -> str:
    runtime = probe.contender.runtime
    return "baseline" if runtime == row.ours.contender.runtime else runtime


def summarise(row: Row, samples: Samples) -> tuple[dict[str, str], float | None]:
    """The row's cells by column, and its ratio if a rival ran."""
    ours = samples.median(row.ours, row.counter)
    cells = {"unit": row.counter, "Plait": figure(ours)}
    if not row.rivals and row.target is not None:
        cells |= {"target": f"< {row.target:.2f}", "": "met" if ours < row.target else "MISSED"}
    rivals = samples.ranked(row.rivals, row.counter)
    if not rivals:
        return cells, None
    for rival in rivals:
        cells.setdefault(column(rival, row), figure(samples.median(rival, row.counter)))
    ratio = samples.median(rivals[0], row.counter) / ours
    return cells | verdict(ratio, row.target), ratio


def lines_of(name: str, group: Group, samples: Samples) -> list[dict[str, str]]:
    summaries = [summarise(row, samples) for row in group.rows]
    lines = [
        {"measure": f"{name}: {row.name}"} | cells
        for row, (cells, _) in zip(group.rows, summaries, strict=True)
    ]
    ratios = [ratio for _, ratio in summaries if ratio is not None]
    if ratios and group.mean_target is not None:
        mean = statistics.geometric_mean(ratios)
        lines.append({"measure": f"{name}: geometric mean"} | verdict(mean, group.mean_target))
    return lines


def figures_of(group: Group, samples: Samples) -> Figures:
    """Each runtime in its best configuration."""
    figures: Figures = {}
    for row in group.rows:
        best = figures[row.name] = {}
        for probe in [row.ours, *samples.ranked(row.rivals, row.counter)]:
            best.setdefault(probe.contender.runtime, samples.median(probe, row.counter))
    return figures


def print_table(lines: list[dict[str, str]]) -> None:
    """Prints a Markdown table."""
    first, last = ["measure", "unit", "Plait"], ["ratio", "target", ""]
    rivals = sorted({key for line in lines for key in line} - {*first, *last})
    headings = [*first, *rivals, *last]
    rows = [headings, *([line.get(heading, "") for heading in headings] for line in lines)]
    widths = [max(1, *(len(row[i]) for row in rows)) for i in range(len(headings))]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        cells = (
            cell.ljust(width) if i < 2 else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("|", " | ".join(cells), "|")


def print_samples(name: str, group: Group, samples: Samples) -> None:
    for row in group.rows:
        print(f"{name}: {row.name}, {row.counter}")
        for probe in samples.ranked([row.ours, *row.rivals, *row.references], row.counter):
            values = "  ".join(map(figure, samples.values(probe, row.counter)))
            who = f"{probe.contender.runtime} ({probe.contender.configuration})"
            print(f"  {who:26}{probe.benchmark:24}{values}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only rows with this in the name"
    )
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--rounds", type=int, help="how often to repeat each measurement")
    parser.add_argument("--samples", action="store_true", help="also print every run's figure")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="where to draw the streams, as SVG"
    )
    parser.add_argument(
        "--programs",
        type=Path,
        default=Path(__file__).parent.parent / "build/release/bench",
        help="the folder of the built benchmarks",
    )
    arguments = parser.parse_args()
    for name in arguments.groups:
        if name not in GROUPS:
            parser.error(f"there is no group '{name}'; choose from {', '.join(GROUPS)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    lines: list[dict[str, str]] = []
    missing: set[str] = set()
    for name in arguments.groups or GROUPS:
        group = select(GROUPS[name], arguments.only, arguments.alone)
        if not group.rows:
            continue
        samples = Samples(arguments.programs.resolve())
        if name == "mpi" and not arguments.groups and not samples.available(RANKS):
            missing.add("MPI")
            continue
        print(f"measuring {name}", file=sys.stderr)
        measure(group, arguments.rounds or group.rounds, samples)
        lines += lines_of(name, group, samples)
        contenders = (rival.contender for row in group.rows for rival in row.rivals)
        missing |= {c.runtime for c in contenders if not samples.available(c)}
        if name == "streams":
            chart = arguments.chart or arguments.programs / "streams.svg"
            chart.write_text(draw(figures_of(group, samples)))
            print(f"drew {chart}", file=sys.stderr)
        if arguments.samples:
            print_samples(name, group, samples)

    if not lines:
        raise BenchmarkError(f"no row has '{arguments.only}' in its name")
    print_table(lines)
    print(
        f"\nMedians on {len(os.sched_getaffinity(0))} cores; each peer in its best configuration."
    )
    print("A ratio is the best rival's figure over Plait's: above 1, Plait is ahead.")
    if missing:
        print(f"Not installed, so not measured: {', '.join(sorted(missing))}.")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, FileNotFoundError) as error:
        sys.exit(f"bench: {error}")
