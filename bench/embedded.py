"""The group that judges the frame loop and the pipeline of the examples."""

from contenders import configurations
from measure import Contender, Probe
from rows import Group, Row, probes

OURS = Contender("Plait", "bench_embedded_plait")
TBB = configurations("oneTBB", "bench_embedded_tbb", "phases", "queue")
TASKFLOW = configurations("Taskflow", "bench_embedded_taskflow", "phases", "queue", "spare")


def frames(counter: str, target: float) -> Row:
    return Row("frames", counter, Probe(OURS, "frames"), probes(TBB + TASKFLOW, "frames"), target)


def pack(work: str, counter: str, target: float | None) -> Row:
    benchmark = f"pack/{work}"
    return Row(f"pack, {work}", counter, Probe(OURS, benchmark), probes(TBB[:1], benchmark), target)


EMBEDDING = Group(
    (
        frames("p50 us", 1.15),
        frames("p99 us", 1.15),
        frames("% of a core", 1),
        pack("compress", "ms", 1 / 1.03),
        pack("hash", "ms", 1 / 1.03),
        pack("compress", "MB", None),
    )
)
