"""The runtimes that the engine is compared with, in their configurations."""

from dataclasses import replace
from pathlib import Path

from measure import CORES, Contender

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
PEERS_PYTHON = str(BUILD / "deps/frameworks/bin/python")


def plait_in_python(*arguments: str) -> Contender:
    """Where the peers' interpreter is installed, Plait runs in it too."""
    python = PEERS_PYTHON if Path(PEERS_PYTHON).exists() else str(BUILD / "venv/bin/python")
    path = (("PYTHONPATH", str(BUILD / "release/python")),)
    return Contender("Plait", python, arguments=arguments, environment=path)


def configurations(runtime: str, program: str, *names: str) -> list[Contender]:
    return [Contender(runtime, program, name, arguments=(name,)) for name in names]


def openmp(runtime: str, program: str) -> list[Contender]:
    spinning = (("OMP_WAIT_POLICY", "active"), ("OMP_PROC_BIND", "true"))
    return [Contender(runtime, program), Contender(runtime, program, "spinning", (), spinning)]


def openmp_loops(tasks: Contender, schedule: str) -> Contender:
    name = f"{tasks.runtime.split()[0]}, {tasks.configuration}, {schedule}"
    environment = (*tasks.environment, ("OMP_SCHEDULE", schedule))
    return Contender("OpenMP loops", tasks.program, name, environment=environment)


PLAIT = Contender("Plait", "bench_plait")
TRACED = Contender("Plait", "bench_plait", "traced", arguments=("traced",))
SERIAL = Contender("serial", "bench_serial")
TASKFLOW = configurations("Taskflow", "bench_taskflow", "default", "spare-core", "from-worker")
STARPU_WINDOW = (
    ("STARPU_LIMIT_MIN_SUBMITTED_TASKS", "1000"),
    ("STARPU_LIMIT_MAX_SUBMITTED_TASKS", "2000"),
)
MXNET_WORKERS = (("MXNET_CPU_WORKER_NTHREADS", CORES),)
OPENMP = [*openmp("GCC OpenMP", "bench_openmp_gnu"), *openmp("LLVM OpenMP", "bench_openmp_clang")]
DYNAMIC_PEERS = [
    *TASKFLOW,
    *OPENMP,
    *configurations("StarPU", "bench_starpu", "default", "spare-core"),
    Contender("StarPU", "bench_starpu", "throttled", environment=STARPU_WINDOW),
    Contender("MXNet", "bench_mxnet"),
    Contender("MXNet", "bench_mxnet", "all cores", environment=MXNET_WORKERS),
]
GRAPH_PEERS = [*TASKFLOW, *configurations("oneTBB", "bench_tbb_flow", "default", "lightweight")]
TBB = configurations("oneTBB", "bench_tbb", "auto", "affinity", "static")
LOOP_PEERS = [
    *TBB,
    *(replace(contender, runtime="Taskflow loops") for contender in TASKFLOW),
    *(openmp_loops(contender, kind) for contender in OPENMP for kind in ("static", "dynamic")),
]
BY_HAND = configurations("by hand", "bench_by_hand", "default", "bound")
