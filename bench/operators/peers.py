"""Times one operator in NumPy or PyTorch, as timing.h does, and prints Google Benchmark's JSON.

usage: peers.py numpy|torch --benchmark_filter=^NAME(/|$) --benchmark_format=json
"""

import importlib
import json
import statistics
import sys
import timeit
from typing import Any

np = importlib.import_module("numpy")  # Found at run time: the peers have their own environment.

SIDES = {"64K": 256, "16M": 4096}
SMALL_ADDS = 100_000


def values(count: int, seed: int) -> Any:
    """Scrambled values in [0, 1). `values` in inputs.h gives the same."""
    bits = (np.arange(count, dtype=np.uint64) + (seed << 32)) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15
    return (bits >> 40).astype(np.float32) * 2**-24


def summary(result: Any) -> str:
    flat = np.asarray(result).ravel()
    return f"{flat.size}: {np.mean(flat * (np.arange(flat.size) % 7 + 1.0)):.3e}"


def median_seconds(timer: timeit.Timer, calls: int) -> float:
    spent = 0.0
    while spent < 0.1:
        spent += timer.timeit(calls)
    samples: list[float] = []
    spent = 0.0
    while spent < 0.3 or len(samples) < 3:
        samples.append(timer.timeit(calls))
        spent += samples[-1]
    return statistics.median(samples) / calls


def main() -> None:
    library = importlib.import_module(sys.argv[1])
    name, _, size = sys.argv[2].partition("^")[2].removesuffix("(/|$)").partition("/")
    shape = (SIDES[size], SIDES[size]) if size else (16,)

    def make(seed: int) -> Any:
        plain = values(int(np.prod(shape)), seed).reshape(shape)
        return plain if library is np else library.tensor(plain)

    statements = {
        "add": "x + y",
        "small_add": "x + y",
        "exp": "library.exp(x)",
        "sum": "x.sum()",
        "row_sums": "x.sum(1)",
        "column_sums": "x.sum(0)",
        "transposed_copy": "x.T.copy()" if library is np else "x.T.contiguous()",
        "uniform": "rng.random(shape, 'float32')" if library is np else "library.rand(shape)",
        "sort": "library.sort(flat)" if library is np else "library.sort(flat).values",
    }
    x = make(1)
    names = {"library": library, "rng": np.random.default_rng(7), "shape": shape}
    names |= {"x": x, "y": make(2), "flat": x.reshape(-1)}

    # As a statement, so that no call of a Python function is charged to the peer.
    timer = timeit.Timer(statements[name], globals=names)
    seconds = median_seconds(timer, 1 if size else SMALL_ADDS)
    result: dict[str, float | str] = {"ns": seconds * 1e9, "us": seconds * 1e6}
    if name != "uniform":
        result["label"] = summary(eval(statements[name], names))
    json.dump({"benchmarks": [result]}, sys.stdout)


if __name__ == "__main__":
    main()
