"""Runs groups of benchmarks and prints one table of ratios. See docs/benchmarks.md."""

import argparse
import math
import os
import statistics
import sys
from dataclasses import replace
from pathlib import Path

from chart import Figures, Ratios, draw_bars, draw_ratios
from contenders import PLAIT
from groups import GROUPS, ON_RANKS, RANKS
from measure import BenchmarkError, Probe, Samples, benchmarks_in
from options import parse_arguments
from rows import Group, Row

# After the first round, only this many of a row's rivals are run again: the best so far.
LEADERS = 3
OTHER, OTHER_RATIO = "other build", "other / ours"
# The rows of the README's chart, by their group and the end of their names.
OVERVIEW = {
    ("programs", "any peer"): "C++ programs, against the best peer",
    ("programs", "by hand"): "C++ programs, against hand tuning",
    ("scripts", "small"): "Small scripts, against NumPy",
    ("scripts", "large"): "Large scripts, against NumPy",
}


def select(group: Group, only: str, alone: bool) -> Group:
    """The group's rows with `only` in their names and, if `alone`, without other runtimes."""
    rows = [row for row in group.rows if only in row.name]
    if alone:
        rows = [without_peers(row) for row in rows]
    left_out = {row.name for row in group.rows} - {row.name for row in rows}
    means = (m for m in group.means if not (left_out & set(m.rows) if m.rows else left_out))
    return replace(group, rows=tuple(rows), means=tuple(means))


def with_other_build(group: Group, program: Path) -> Group:
    """Adds the program to each row that it has the benchmark for."""
    names = benchmarks_in(program)

    def extend(row: Row) -> Row:
        ours = row.ours
        listed = any(f"{name}/".startswith(f"{ours.benchmark}/") for name in names)
        if ours.contender.program != PLAIT.program or not listed:
            return row
        other = replace(ours.contender, runtime=OTHER, program=str(program))
        return replace(row, other_build=Probe(other, ours.benchmark))

    return replace(group, rows=tuple(map(extend, group.rows)))


def without_peers(row: Row) -> Row:
    rivals = tuple(rival for rival in row.rivals if column(rival, row) == "baseline")
    return row if rivals == row.rivals else replace(row, rivals=rivals, target=None)


def measure(group: Group, rounds: int, samples: Samples) -> None:
    """Runs the rivals in turn with us, so that the machine's slow spells fall on all alike."""
    for index in range(rounds):
        probes: list[Probe] = []
        for row in group.rows:
            ours = [row.ours, row.other_build] if row.other_build else [row.ours]
            if index == 0:
                rivals = [p for p in row.rivals if samples.available(p.contender)]
                probes += [*row.references, *ours, *rivals, *row.shown]
            else:
                probes += [*ours, *samples.ranked(row.rivals, row.counter)[:LEADERS], *row.shown]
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
    cells = {"unit": row.unit or row.counter, "Plait": figure(ours)}
    for probe in row.shown:
        cells[column(probe, row)] = figure(samples.median(probe, row.counter))
    if row.other_build:
        other = samples.median(row.other_build, row.counter)
        cells |= {OTHER: figure(other), OTHER_RATIO: f"{other / ours:.2f}"}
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
    for mean in group.means:
        ratios = [
            ratio
            for row, (_, ratio) in zip(group.rows, summaries, strict=True)
            if ratio is not None and (not mean.rows or row.name in mean.rows)
        ]
        if ratios:
            value = statistics.geometric_mean(ratios)
            lines.append({"measure": f"{name}: {mean.name}"} | verdict(value, mean.target))
    return lines


def chart_streams(group: Group, samples: Samples) -> str:
    """Each runtime in its best configuration."""
    figures: Figures = {}
    for row in group.rows:
        best = figures[row.name] = {}
        for probe in [row.ours, *samples.ranked(row.rivals, row.counter)]:
            best.setdefault(probe.contender.runtime, samples.median(probe, row.counter))
    return draw_bars("Nanoseconds an operation (less is better)", figures)


def overview_rows(name: str, group: Group, samples: Samples) -> Ratios:
    """The group's part of the overview."""
    ratios: Ratios = {}
    for row in group.rows:
        program, _, variant = row.name.partition(", ")
        _, ratio = summarise(row, samples)
        if (name, variant) in OVERVIEW and ratio is not None:
            ratios.setdefault(OVERVIEW[name, variant], {})[program] = ratio
    return ratios


def save_chart(arguments: argparse.Namespace, name: str, chart: str) -> None:
    path = arguments.chart or arguments.programs / f"{name}.svg"
    path.write_text(chart)
    print(f"drew {path}", file=sys.stderr)


def print_table(lines: list[dict[str, str]]) -> None:
    """Prints a Markdown table."""
    first, last = ["measure", "unit", "Plait"], ["ratio", "target", ""]
    if any(OTHER in line for line in lines):
        first += [OTHER, OTHER_RATIO]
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
        probes = [row.ours, row.other_build, *row.rivals, *row.shown, *row.references]
        for probe in samples.ranked(filter(None, probes), row.counter):
            values = "  ".join(map(figure, samples.values(probe, row.counter)))
            who = f"{probe.contender.runtime} ({probe.contender.configuration})"
            print(f"  {who:40}{probe.benchmark:36}{values}")


def report(arguments: argparse.Namespace) -> None:
    """Measures on the cores that this process may use, and prints the table."""
    lines: list[dict[str, str]] = []
    missing: set[str] = set()
    overview: Ratios = {}
    for name in arguments.groups or GROUPS:
        group = select(GROUPS[name], arguments.only, arguments.alone)
        if not group.rows or (name in ON_RANKS and arguments.threads):
            continue
        if arguments.against:
            group = with_other_build(group, arguments.against)
        samples = Samples(arguments.programs.resolve())
        if name in ON_RANKS and not arguments.groups and not samples.available(RANKS):
            missing.add("MPI")
            continue
        print(f"measuring {name}", file=sys.stderr)
        measure(group, arguments.rounds or group.rounds, samples)
        lines += lines_of(name, group, samples)
        contenders = (rival.contender for row in group.rows for rival in row.rivals)
        missing |= {c.runtime for c in contenders if not samples.available(c)}
        overview |= overview_rows(name, group, samples)
        if name == "streams":
            save_chart(arguments, "streams", chart_streams(group, samples))
        if arguments.samples:
            print_samples(name, group, samples)

    if not lines:
        raise BenchmarkError(f"no row has '{arguments.only}' in its name")
    if overview:
        title = "Plait's speed on whole programs: a dot for each, a stroke for the mean"
        save_chart(arguments, "overview", draw_ratios(title, overview))
    print_table(lines)
    cores = len(os.sched_getaffinity(0))
    print(f"\nMedians on {cores} core{'s' * (cores > 1)}; each peer in its best configuration.")
    print("A ratio is the best rival's figure over Plait's: above 1, Plait is ahead.")
    if missing:
        print(f"Not installed, so not measured: {', '.join(sorted(missing))}.")


def main() -> None:
    arguments = parse_arguments(__doc__)
    cores = sorted(os.sched_getaffinity(0))
    for index, count in enumerate(arguments.threads or [len(cores)]):
        # The programs inherit the mask, and each runtime takes its number of threads from it.
        os.sched_setaffinity(0, cores[:count])
        if index > 0:
            print(flush=True)
        report(arguments)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, FileNotFoundError) as error:
        sys.exit(f"bench: {error}")
