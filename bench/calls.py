"""Times calls from Python: calls.py LIBRARY --benchmark_filter=NAME, printing JSON for measure.py.

Every clock runs until the library has finished the work, and every result is checked.
"""

import importlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Loop = Callable[[int], object]
np: Any = importlib.import_module("numpy")


def check(right: object, what: str) -> None:
    if not right:
        sys.exit(f"benchmark failed: {what}")


def add(xp: Any) -> Loop:
    a, b = (xp.asarray(np.arange(16, dtype=np.float32)) for _ in "ab")
    finish = getattr(xp, "wait_all", int)

    def loop(count: int) -> None:
        for _ in range(count):
            c = a + b
        finish()
        check(c.tolist() == list(range(0, 32, 2)), "the sum is wrong")

    return loop


def round_trip(xp: Any) -> Loop:
    values = np.arange(16, dtype=np.float32)

    def loop(count: int) -> None:
        for _ in range(count):
            back = np.from_dlpack(xp.from_dlpack(values))
        check(np.shares_memory(back, values), "the round trip made a copy")

    return loop


def matching(mx: Any) -> Loop:
    nd = mx.nd

    def loop(count: int) -> None:
        for _ in range(count):
            scores = nd.random.uniform(0, 1, (10, 100))
            rows, _ = nd.contrib.bipartite_matching(scores, threshold=1e-12, is_ascend=False)
        nd.waitall()
        left, expected = scores.asnumpy(), [0] * 10
        for _ in range(10):
            row, col = divmod(int(left.argmax()), 100)
            expected[row], left[row], left[:, col] = col, -1, -1
        check(rows.asnumpy().tolist() == expected, "the matching is wrong")

    return loop


def submitter(library: Any) -> Any:
    return getattr(library, "submit", None) or library.ThreadPoolExecutor().submit


def same(value: int) -> int:
    return value


def tasks(library: Any) -> Loop:
    submit = submitter(library)

    def loop(count: int) -> None:
        futures = [submit(same, i) for i in range(count)]
        check([future.result() for future in futures] == list(range(count)), "a result is wrong")

    return loop


def lone_task(library: Any) -> Loop:
    submit = submitter(library)

    def loop(count: int) -> None:
        for i in range(count):
            check(submit(same, i).result() == i, "a result is wrong")

    return loop


BENCHMARKS = {
    "add": (add, 50_000),
    "round_trip": (round_trip, 5000),
    "matching": (matching, 2000),
    "tasks": (tasks, 20_000),
    "lone_task": (lone_task, 5000),
}


def main() -> None:
    pattern = sys.argv[2].removeprefix("--benchmark_filter=")
    [(make, count)] = (entry for name, entry in BENCHMARKS.items() if re.search(pattern, name))
    loop = make(importlib.import_module(sys.argv[1]))
    loop(count // 5)
    times = []
    for _ in range(5):
        start = time.perf_counter_ns()
        loop(count)
        times.append((time.perf_counter_ns() - start) / count)
    json.dump({"benchmarks": [{"ns/call": statistics.median(times)}]}, sys.stdout)


if __name__ == "__main__":
    main()
