"""The group that judges one program on two ranks."""

from contenders import STARPU_WINDOW
from measure import Contender, Probe
from rows import Group, Row, probes

# As mpirun starts two ranks by default: each bound to a core, and polling without a break.
# With malloc's defaults, Open MPI's temporary may cost fresh pages in every call, or none.
CORE_EACH = (
    ("MALLOC_MMAP_THRESHOLD_", str(32 << 20)),
    ("MALLOC_TRIM_THRESHOLD_", str(256 << 20)),
    ("OMPI_MCA_hwloc_base_binding_policy", "hwthread"),
    ("OMPI_MCA_mpi_yield_when_idle", "0"),
)

OURS = Contender("Plait", "bench_cluster", arguments=("cluster",), environment=CORE_EACH)
MESSAGES = Contender(
    "Communicator", "bench_cluster", arguments=("messages",), environment=CORE_EACH
)
PLAIN = Contender("plain MPI", "bench_cluster", arguments=("mpi",), environment=CORE_EACH)
# StarPU would bind both ranks' threads to the first core.
STARPU_RANK = (*CORE_EACH, ("STARPU_WORKERS_NOBIND", "1"), ("STARPU_MPI_NOBIND", "1"))
STARPU = [
    Contender("StarPU", "bench_starpu_mpi", name, environment=(*STARPU_RANK, *settings))
    for name, settings in (
        ("default", ()),
        ("throttled", STARPU_WINDOW),
        ("unbound", (("OMPI_MCA_hwloc_base_binding_policy", "none"), ("STARPU_NCPU", "1"))),
    )
]


def by_hand(benchmark: str, counter: str, target: float | None) -> Row:
    ours, shown = Probe(OURS, benchmark), probes([PLAIN], benchmark)
    name = f"{benchmark}, by hand, {counter}"
    return Row(name, counter, ours, probes([MESSAGES], benchmark), target, shown=shown)


def against_starpu(benchmark: str) -> Row:
    target = 3 if benchmark.endswith("/8") else 1
    return Row(
        f"{benchmark}, StarPU", "ms", Probe(OURS, benchmark), probes(STARPU, benchmark), target
    )


CHOLESKYS = [f"cholesky/{side}" for side in (8, 16, 64, 256)]
STENCILS = [f"stencil/{side}" for side in (8, 32, 128)]
CLUSTER = Group(
    (
        *(by_hand(benchmark, "ms", 1 / 1.1) for benchmark in CHOLESKYS),
        *(by_hand(benchmark, "MB sent", 0.99) for benchmark in CHOLESKYS),
        *(by_hand(benchmark, "ms", None) for benchmark in STENCILS),
        *map(against_starpu, CHOLESKYS + STENCILS),
        Row("another rank's operation", "ns/op", Probe(OURS, "passing"), target=50),
    ),
    rounds=3,
)
