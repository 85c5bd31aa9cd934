"""Times array code in one library, and prints a counter for each case, as JSON for measure.py.

usage: array_timing.py LIBRARY [TILE] --benchmark_filter=^SUITE --benchmark_format=json
SUITE is expressions/SIDE/DTYPE, operators/SIDE, scripts/NAME, formula, stencil, elements,
fallbacks or heat.

Every clock runs until the results are in memory, and they are checked against NumPy's.
"""

import importlib
import json
import statistics
import sys
import timeit
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import stencil
from array_libraries import LIBRARIES, Library, Numba
from array_programs import ELEMENT_STATEMENTS, FALLBACKS, OPERATORS, PROGRAMS, long_formula
from scripts import SCRIPTS

np: Any = importlib.import_module("numpy")

# As a share of the largest element.
TOLERANCES = {"float32": 1e-3, "complex64": 1e-3, "float64": 1e-10, "complex128": 1e-10}


def microseconds(timer: timeit.Timer, budget: float) -> float:
    """The median of samples of about a millisecond, after as long a warm-up."""
    timer.timeit(1)
    once = timer.timeit(1)
    calls = max(1, int(0.001 / once))
    samples = [once] if calls == 1 else []
    while sum(samples) < budget or len(samples) < 4:
        samples.append(timer.timeit(calls))
    return statistics.median(samples[len(samples) // 3 :]) / calls * 1e6


def check(name: str, results: Any, expected: Any) -> None:
    as_tuple = results if isinstance(results, tuple) else (results,)
    for found, right in zip(
        as_tuple, expected if isinstance(expected, tuple) else (expected,), strict=True
    ):
        found, right = np.asarray(found), np.asarray(right)
        tolerance = TOLERANCES.get(right.dtype.name, 0)
        error = np.abs(found.astype(np.result_type(right, float)) - right).max(initial=0)
        if found.shape != right.shape or not error <= tolerance * float(
            np.abs(right).max(initial=0)
        ):
            sys.exit(f"benchmark failed: {name} is wrong")


def measured(
    name: str, xp: Library, compute: Callable[..., Any], values: list[Any], budget: float = 0.15
) -> float:
    run = partial(xp.prepared(compute), *map(xp.take_in, values))
    check(name, run(), compute(Library(), *values))
    return microseconds(timeit.Timer(run), budget)


def expressions(xp: Library, side: str, dtype: str) -> dict[str, float]:
    draw = partial(np.random.default_rng(1).random, dtype=dtype)
    return {
        name: measured(
            name, xp, program.compute, [draw(s) + 0.5 for s in program.shapes(int(side))]
        )
        for name, program in PROGRAMS.items()
    }


def operators(xp: Library, side: str) -> dict[str, float]:
    size = int(side) ** 2
    draw = partial(np.random.default_rng(1).random, dtype="float32")
    x, y = (draw((int(side), int(side))) + 0.5 for _ in "xy")
    values = {"x": x, "y": y, "row": y[0], "mask": x > 1, "d": x.astype("float64")}
    values |= {
        "i": (x * 1e6).astype("int64"),
        "h": (x * 99).astype("int16"),
        "u": (x * 9).astype("uint8"),
    }
    values |= {
        "x3": draw((size // 3, 3)),
        "x21": draw((size // 21, 21)),
        "x44": draw((size // 16, 4, 4)),
    }
    values |= {"z": values["d"] + 1j * y, "w": y - 1j * values["d"], "flat": x.ravel()}
    values |= {"target": x.copy(), "marked": y[x > 1], "order": np.argsort(y.ravel())}
    times = {}
    for statement in OPERATORS:
        names = [name for name in compile(statement, "", "eval").co_names if name in values]
        compute = eval(f"lambda xp, {', '.join(names)}: {statement}")
        times[statement] = measured(statement, xp, compute, [values[name] for name in names], 0.03)
    return times


def scripts(xp: Library, name: str) -> dict[str, float]:
    """Milliseconds at each size. NumPy checks afterwards, so its threads are idle till then."""
    script = SCRIPTS[name]
    run = xp.prepared(lambda _, size: script.run(xp.module, size))
    times = {
        title: microseconds(timeit.Timer(partial(run, size)), 0.06) / 1e3
        for title, size in script.sizes.items()
    }
    if xp.module is not np:
        for size in script.sizes.values():
            check(name, run(size), script.run(np, size))
    return times


def formula(xp: Library) -> dict[str, float]:
    values = list(np.random.default_rng(1).random((3, 1_000_000)) + 0.5)
    return {"ms": measured("formula", xp, long_formula, values) / 1e3}


def stencil_loop(xp: Library) -> dict[str, Any]:
    """Each library goes on from its own last result, and the label compares their bits."""
    solve = stencil.compiled_by_numba() if isinstance(xp, Numba) else stencil.with_slices
    start = (np.arange(stencil.SIDE**2) % 101.0).reshape(stencil.SIDE, stencil.SIDE)
    u, v = xp.take_in(start), xp.take_in(start)
    samples = timeit.repeat(partial(xp.prepared(lambda _: solve(u, v))), number=1, repeat=4)
    return {"ms": statistics.median(samples[1:]) * 1e3, "label": str(zlib.crc32(np.asarray(u)))}


def elements(xp: Library) -> dict[str, float]:
    times = {}
    for statement in ELEMENT_STATEMENTS:
        ours, theirs = ({"x": make(np.linspace(0, 3, 64))} for make in (xp.take_in, np.asarray))
        times[statement] = microseconds(timeit.Timer(statement, globals=ours), 0.15)
        for names in (ours, theirs):
            exec(statement if "= " in statement else f"x = {statement}", names)
        check(statement, ours["x"], theirs["x"])
    return times


def fallbacks(xp: Library) -> dict[str, float]:
    """The microseconds that each call takes beyond NumPy's own, with which it takes turns."""
    values = {"x": np.linspace(0, 3, 64), "m": np.eye(3) + 1}
    theirs = {"xp": np, **values}
    ours = {"xp": importlib.import_module("plait")} | {n: xp.take_in(v) for n, v in values.items()}
    extra = {}
    for call in FALLBACKS:
        found, right = (eval(call, names) for names in (ours, theirs))
        check(call, *(tuple(r) if isinstance(r, tuple) else r for r in (found, right)))
        timers = [timeit.Timer(call, globals=names) for names in (ours, theirs)]
        turns = [[microseconds(timer, 0.005) for timer in timers] for _ in range(7)]
        extra[call] = statistics.median(a - b for a, b in turns)
    return extra


def heat(xp: Library, tile: str) -> dict[str, Any]:
    """20 steps on two arrays of 128 MB. `tile` is a shape such as 256x256, or none."""

    def solve(u: Any, v: Any) -> Any:
        for step in range(1, 21):
            v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
            u, v = v, u
            if step % 10 == 0:
                change = float(abs(u - v).max())
        return change

    start = (np.arange(4096**2) % 101.0).reshape(4096, 4096)
    u, v = xp.take_in(start), xp.take_in(start)
    samples = []
    for _ in range(3):
        u[...] = v[...] = xp.take_in(start)
        float(u[0, 0] + v[0, 0])
        begin = timeit.default_timer()
        with ExitStack() as stack:
            for x in (u, v) if tile != "none" else ():
                stack.enter_context(xp.tiles(x, tuple(map(int, tile.split("x")))))
            change = solve(u, v)
        samples.append(timeit.default_timer() - begin)
    label = f"{change} {np.square(np.asarray(u)).sum()}"
    return {"ms": statistics.median(samples) * 1e3, "label": label}


def main() -> None:
    suite, *settings = sys.argv[-2].partition("^")[2].removesuffix("(/|$)").split("/")
    suites: dict[str, Callable[..., dict[str, float]]] = {
        "expressions": expressions,
        "operators": operators,
        "scripts": scripts,
        "formula": formula,
        "stencil": stencil_loop,
        "elements": elements,
        "fallbacks": fallbacks,
        "heat": partial(heat, tile=sys.argv[2] if len(sys.argv) > 4 else "none"),
    }
    json.dump({"benchmarks": [suites[suite](LIBRARIES[sys.argv[1]](), *settings)]}, sys.stdout)


if __name__ == "__main__":
    main()
