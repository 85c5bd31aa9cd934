"""The group that judges results, reductions, children and coroutines."""

from contenders import TASKFLOW, TBB
from measure import Contender, Probe
from rows import Group, Row, probes

OURS = Contender("Plait", "bench_plait_values")


def recursion(program: str) -> Row:
    benchmark = f"recursion/{program}"
    return Row(program, "ms", Probe(OURS, benchmark), probes([TBB[0], TASKFLOW[0]], benchmark), 1)


def variants(name: str, counter: str, ours: str, baseline: str, target: float) -> Row:
    return Row(name, counter, Probe(OURS, ours), (Probe(OURS, baseline),), target)


VALUES = Group(
    (
        *map(recursion, ("fibonacci_33", "queens_13", "quicksort")),
        variants("11x the children", "MB", "recursion/fibonacci_33", "recursion/fibonacci_28", 0.9),
        variants("submit, get", "ns/op", "values/submit_get", "values/push_wait", 1 / 1.5),
        variants("reduces against commutes", "ns/op", "values/reduces", "values/commutes", 1),
        variants("10x the reductions", "MB", "values/reduces", "values/fewer_reduces", 0.9),
        Row("suspended on one value", "bytes", Probe(OURS, "values/awaiting_one"), target=1024),
        Row("suspended on a value each", "bytes", Probe(OURS, "values/awaiting_each"), target=1024),
    )
)
