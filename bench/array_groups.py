"""The groups that judge array code from Python."""

from collections.abc import Iterable

from array_programs import ELEMENT_LOOPS, ELEMENT_STATEMENTS, FALLBACKS, OPERATORS, PROGRAMS
from contenders import BENCH, PEERS_PYTHON, plait_in_python
from measure import Contender, Probe
from rows import Group, Mean, Row, probes
from scripts import SCRIPTS

SCRIPT = str(BENCH / "array_timing.py")


def peer(runtime: str, library: str) -> Contender:
    return Contender(runtime, PEERS_PYTHON, arguments=(SCRIPT, library))


OURS = plait_in_python(SCRIPT, "plait")
NUMPY = [peer("NumPy", "numpy")]
EAGER = [*NUMPY, peer("PyTorch", "torch")]
JAX = [peer("jax.jit", "jax")]
NUMEXPR = [peer("numexpr", "numexpr")]
NUMBA = [peer("Numba", "numba")]


def row(
    name: str, case: str, benchmark: str, peers: Iterable[Contender], target: float | None
) -> Row:
    return Row(name, case, Probe(OURS, benchmark), probes(peers, benchmark), target, unit="us")


# The name of a set of rows, the side of its square arrays, its peers, and the targets for each row
# and for the mean.
COMPARISONS = (
    ("9M", 3000, EAGER, None, 8),
    ("9M, jax.jit", 3000, JAX, 1, None),
    ("9M, numexpr", 3000, NUMEXPR, 1, None),
    ("64K", 256, EAGER, 1, 2.5),
    ("64K, jax.jit", 256, JAX, None, None),
    ("64", 8, NUMPY, None, 1),
)
ROWS = {
    title: [
        row(f"{title}: {name}, {dtype}", name, f"expressions/{side}/{dtype}", peers, target)
        for name in PROGRAMS
        for dtype in ("float32", "float64")
    ]
    for title, side, peers, target, _ in COMPARISONS
}
EXPRESSIONS = Group(
    (
        *(each for rows in ROWS.values() for each in rows),
        *(
            row(each, each, "elements", NUMPY, 1 / 1.5 if each in ELEMENT_LOOPS else 1 / 3)
            for each in ELEMENT_STATEMENTS
        ),
        *(row(f"{call}, beyond NumPy's time", call, "fallbacks", [], 5) for call in FALLBACKS),
    ),
    rounds=3,
    means=tuple(
        Mean(target, f"{title}: geometric mean", tuple(each.name for each in ROWS[title]))
        for title, *_, target in COMPARISONS
    ),
)

SCRIPT_ROWS = {
    size: tuple(
        Row(
            f"{name}, {size}",
            size,
            Probe(OURS, f"scripts/{name}"),
            probes(NUMPY, f"scripts/{name}"),
            0.7 if script.by_element else 0.9,
            unit="ms",
        )
        for name, script in SCRIPTS.items()
    )
    for size in ("small", "large")
}
NAMES = {size: tuple(each.name for each in rows) for size, rows in SCRIPT_ROWS.items()}
WHOLE_SCRIPTS = Group(
    (
        *SCRIPT_ROWS["small"],
        *SCRIPT_ROWS["large"],
        Row("long formula, NumPy", "ms", Probe(OURS, "formula"), probes(NUMPY, "formula"), 10),
        Row("long formula, jax.jit", "ms", Probe(OURS, "formula"), probes(JAX, "formula"), 0.9),
        Row("stencil, Numba", "ms", Probe(OURS, "stencil"), probes(NUMBA, "stencil"), 1.2),
    ),
    rounds=3,
    means=(
        *(Mean(None, f"{size}: geometric mean", names) for size, names in NAMES.items()),
        Mean(2.5, "both sizes: geometric mean", NAMES["small"] + NAMES["large"]),
    ),
)

SIDES = {"100": 10, "10K": 100, "90K": 300, "1M": 1000, "10M": 3162}
SWEEP = Group(
    tuple(
        row(f"{title}: {statement}", statement, f"operators/{side}", EAGER, 0.9)
        for title, side in SIDES.items()
        for statement in OPERATORS
    ),
    rounds=3,
    means=tuple(
        Mean(None, f"{title}: geometric mean", tuple(f"{title}: {each}" for each in OPERATORS))
        for title in SIDES
    ),
)


TILED = Contender("Plait", "bench_tiled_arrays")
UNTILED = Contender("Plait", "bench_tiled_arrays", "plain", ("plain",))
OPENMP_LOOPS = [
    Contender("GCC OpenMP", "bench_tiled_arrays", name, ("plain",), environment)
    for name, environment in (("default", ()), ("bound", (("OMP_PROC_BIND", "true"),)))
]


def tiled(benchmark: str, counter: str, rivals: Iterable[Contender], target: float) -> Row:
    return Row(benchmark, counter, Probe(TILED, benchmark), probes(rivals, benchmark), target)


def tiled_in_python(name: str, tile: str, rivals: Iterable[Contender], target: float) -> Row:
    ours = Probe(plait_in_python(SCRIPT, "plait", tile), "heat")
    return Row(f"Python heat, {name}", "ms", ours, probes(rivals, "heat"), target)


TILES = Group(
    (
        *(tiled(f"cholesky/{size}", "ms", [UNTILED], 1 / 1.05) for size in (32, 64, 128)),
        *(tiled(f"heat/{shape}", "ms", OPENMP_LOOPS, 1.5) for shape in ("strips", "squares")),
        *(
            tiled_in_python(f"{shape}, {against}", tile, rivals, target)
            for shape, tile in (("strips", "4x4096"), ("squares", "256x256"))
            for against, rivals, target in (("untiled", [OURS], 0.95), ("NumPy", NUMPY, 6))
        ),
        *(tiled(f"whole/{mode}", "ns/op", [UNTILED], 1 / 1.3) for mode in ("reads", "writes")),
    ),
    rounds=3,
)
