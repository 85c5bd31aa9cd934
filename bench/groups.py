"""What is compared with what, and the targets: the rows of the report."""

from collections.abc import Iterable

from array_groups import EXPRESSIONS, SWEEP, TILES, WHOLE_SCRIPTS
from contenders import (
    BENCH,
    BUILD,
    DYNAMIC_PEERS,
    GRAPH_PEERS,
    MXNET_WORKERS,
    PEERS_PYTHON,
    PLAIT,
    SERIAL,
    TRACED,
    plait_in_python,
)
from embedded import EMBEDDING
from measure import Contender, Probe
from ranks import CLUSTER, CORE_EACH
from rows import Group, Mean, Row, against_itself, against_peers, probes
from scheduling import CASES, LENGTHS, PROGRAMS
from values import VALUES

STREAMS = ("chain", "independent", "fanout", "stencil", "random", "cholesky")

OPERATORS = Contender("Plait", "bench_operators")
PEERS_SCRIPT = str(BENCH / "operators/peers.py")
NUMPY = Contender("NumPy", PEERS_PYTHON, arguments=(PEERS_SCRIPT, "numpy"))
TORCH = [
    Contender("PyTorch", PEERS_PYTHON, name, (PEERS_SCRIPT, "torch"), environment)
    for name, environment in (("default", ()), ("one thread", (("OMP_NUM_THREADS", "1"),)))
]
KERNELS = ("add", "exp", "sum", "row_sums", "column_sums", "transposed_copy", "uniform", "sort")

CALLS = str(BENCH / "calls.py")
NUMPY_CALLS = [Contender("NumPy", PEERS_PYTHON, arguments=(CALLS, "numpy"))]
TORCH_CALLS = [Contender("PyTorch", PEERS_PYTHON, arguments=(CALLS, "torch"))]
POOL_CALLS = [
    Contender("ThreadPoolExecutor", PEERS_PYTHON, arguments=(CALLS, "concurrent.futures"))
]
MXNET_CALLS = [
    Contender("MXNet", str(BUILD / "deps/mxnet/bin/python"), name, (CALLS, "mxnet"), environment)
    for name, environment in (
        ("default", ()),
        ("one thread", (("OMP_NUM_THREADS", "1"),)),
        ("all cores", (*MXNET_WORKERS, ("OMP_NUM_THREADS", "1"))),
    )
]

RANKS = Contender("Plait", "bench_mpi", arguments=("plait",), environment=CORE_EACH)
PLAIN_RANKS = [
    Contender("MPI_Allreduce", "bench_mpi", arguments=("blocking",), environment=CORE_EACH),
    Contender("MPI_Iallreduce", "bench_mpi", arguments=("nonblocking",), environment=CORE_EACH),
]


def cholesky(tile: int, ending: str) -> Row:
    ours = f"cholesky/{tile}/{ending}"
    peers = probes(DYNAMIC_PEERS, f"cholesky/{tile}/wait_all")
    target = 1 if tile <= 32 else 1 / 1.03
    return Row(
        f"tile {tile}, {ending}", "ms", Probe(PLAIT, ours), peers, target, (Probe(SERIAL, ours),)
    )


def scaling(counter: str, target: float) -> list[Row]:
    return [
        *(
            against_itself(f"10x {s}", counter, f"long/{s}", f"streams/{s}", target)
            for s in STREAMS
        ),
        against_itself("100,000 readers", counter, "readers/100000", "readers/1000", target),
    ]


def traced(stream: str) -> Row:
    benchmark = f"streams/{stream}"
    return Row(stream, "ns/op", Probe(TRACED, benchmark), probes([PLAIT], benchmark))


def operator(benchmark: str, counter: str, peers: Iterable[Contender], target: float) -> Row:
    return Row(benchmark, counter, Probe(OPERATORS, benchmark), probes(peers, benchmark), target)


def from_python(
    name: str, benchmark: str, module: str, peers: Iterable[Contender], target: float
) -> Row:
    ours = plait_in_python(CALLS, module)
    return Row(name, "ns/call", Probe(ours, benchmark), probes(peers, benchmark), target)


def across_ranks(name: str, benchmark: str) -> Row:
    return Row(name, "us", Probe(RANKS, benchmark), probes(PLAIN_RANKS, benchmark))


ON_RANKS = {"cluster", "mpi"}
GROUPS = {
    "programs": PROGRAMS,
    "lengths": LENGTHS,
    "cases": CASES,
    "values": VALUES,
    "embedding": EMBEDDING,
    "streams": Group(
        tuple(against_peers(s, "ns/op", f"streams/{s}", DYNAMIC_PEERS, 2) for s in STREAMS),
        means=(Mean(4),),
    ),
    "metg": Group(
        (
            against_peers("stencil", "ns at 50%", "metg/stencil", DYNAMIC_PEERS, 5),
            against_peers("stencil", "ns at 80%", "metg/stencil", DYNAMIC_PEERS, None),
        )
    ),
    "replay": Group(
        (
            *(against_peers(s, "ns/op", f"replay/{s}", GRAPH_PEERS, 1) for s in STREAMS),
            *(
                against_peers(f"{s}, 1us", "ns/op", f"replay_1us/{s}", GRAPH_PEERS, 1)
                for s in STREAMS
            ),
        )
    ),
    "latency": Group(
        tuple(
            against_peers(state, counter, f"latency/{state}", DYNAMIC_PEERS, 1)
            for state in ("hot", "idle")
            for counter in ("median ns", "p99 ns")
        )
    ),
    "cholesky": Group(
        tuple(
            cholesky(t, ending) for t in (16, 32, 64, 128, 256) for ending in ("wait", "wait_all")
        ),
    ),
    "pushers": Group((against_itself("four threads", "ns/op", "pushers/4", "pushers/1", 0.5),)),
    "scaling": Group((*scaling("ns/op", 1 / 1.3), *scaling("MB", 1 / 1.1))),
    "idle": Group(
        (Row("after work", "% of a core", Probe(PLAIT, "idle/after_work"), target=1),), rounds=3
    ),
    "tracing": Group(tuple(traced(s) for s in STREAMS)),
    "kernels": Group(
        tuple(
            operator(f"{kernel}/{size}", "us", [NUMPY, *TORCH], 0.8)
            for size in ("64K", "16M")
            for kernel in KERNELS
        ),
        rounds=3,
        means=(Mean(1.5),),
    ),
    "scripts": WHOLE_SCRIPTS,
    "expressions": EXPRESSIONS,
    "sweep": SWEEP,
    "tiles": TILES,
    "operators": Group(
        (
            operator("matmul", "us", [Contender("OpenBLAS", "bench_baselines")], 1 / 1.1),
            operator("small_add", "ns", [NUMPY], 2),
            operator("matching", "us", [Contender("plain C++", "bench_baselines")], 5),
            Row("accumulation", "MB", Probe(OPERATORS, "accumulation"), target=500),
        ),
        rounds=3,
    ),
    "python": Group(
        (
            from_python("add, NumPy", "add", "plait", NUMPY_CALLS, 1 / 1.5),
            from_python("add, PyTorch", "add", "plait", TORCH_CALLS, 1),
            from_python("round trip", "round_trip", "plait", TORCH_CALLS, 1),
            from_python("matching", "matching", "plait.mx", MXNET_CALLS, 10),
            from_python("tasks, then their results", "tasks", "plait", POOL_CALLS, 2),
            from_python("a task, then its result", "lone_task", "plait", POOL_CALLS, 2),
        )
    ),
    "cluster": CLUSTER,
    "mpi": Group(
        (
            across_ranks("allreduce of 4 MB", "4MB"),
            across_ranks("allreduce of 4 MB, in place", "4MB_in_place"),
            Row("4 MB, in turns", "x MPI_Allreduce", Probe(RANKS, "paired"), target=1.1),
            Row(
                "4 MB in place, in turns",
                "x MPI_Allreduce",
                Probe(RANKS, "paired_in_place"),
                target=1.1,
            ),
            across_ranks("allreduce of 4 bytes", "small"),
            *(across_ranks(f"{n:,} queued, each", f"queued/{n}") for n in (10_000, 100_000)),
            *(across_ranks(f"{n:,} early sends, each", f"sends/{n}") for n in (10_000, 100_000)),
            across_ranks("overlap, even work", "even"),
            across_ranks("overlap, uneven work", "uneven"),
            Row("idle", "% of a core", Probe(RANKS, "idle"), target=1),
            Row("awaiting a late rank", "% of a core", Probe(RANKS, "pending")),
        ),
        rounds=3,
    ),
}
