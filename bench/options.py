"""The command line of `./dev bench`."""

import argparse
import os
from pathlib import Path

from contenders import PLAIT
from groups import GROUPS, ON_RANKS


def thread_counts(text: str) -> list[int]:
    words = text.split(",")
    if not all(word.strip().isdecimal() and int(word) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of counts, such as 1,2,4")
    counts = list(dict.fromkeys(map(int, words)))
    cores = len(os.sched_getaffinity(0))
    if max(counts) > cores:
        raise argparse.ArgumentTypeError(
            f"{max(counts)} threads need as many cores, but this process may use only {cores}"
        )
    return counts


def other_program(folder: str) -> Path:
    """Plait's benchmark program in a checkout, its build folder or the benchmarks' own."""
    for inside in (".", "bench", "release/bench", "build/release/bench"):
        program = Path(folder, inside, PLAIT.program)
        if program.is_file():
            return program.resolve()
    raise argparse.ArgumentTypeError(
        f"there is no {PLAIT.program} in {Path(folder).resolve()}; "
        "name the build/release/bench of a checkout that has run ./dev bench"
    )


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=description)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only rows with this in the name"
    )
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--rounds", type=int, help="how often to repeat each measurement")
    parser.add_argument("--samples", action="store_true", help="also print every run's figure")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="where to draw the chart, as SVG"
    )
    parser.add_argument(
        "--programs",
        type=Path,
        default=Path(__file__).parent.parent / "build/release/bench",
        help="the folder of the built benchmarks",
    )
    parser.add_argument(
        "--threads",
        type=thread_counts,
        metavar="N,N...",
        help="repeat on this many cores each time; not on ranks",
    )
    parser.add_argument(
        "--against",
        type=other_program,
        metavar="FOLDER",
        help=f"also run the {PLAIT.program} of another build, in turns with ours",
    )
    arguments = parser.parse_args()
    for name in arguments.groups:
        if name not in GROUPS:
            parser.error(f"there is no group '{name}'; choose from {', '.join(GROUPS)}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.threads and ON_RANKS & set(arguments.groups):
        parser.error("mpi and cluster bind each rank to a core, so they cannot take --threads")
    return arguments
