"""Runs benchmark programs, one process a measurement, and keeps their samples."""

import json
import math
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# Settings that a shell may hold for these runtimes are dropped: a contender names its own.
SETTINGS = ("PLAIT_", "OMP_", "GOMP_", "KMP_", "STARPU_", "TF_", "OPENBLAS_", "MKL_", "MXNET_")
TIME_LIMIT = 120
# As the value of a contender's setting, this stands for the number of cores that it may use.
CORES = "<cores>"


class BenchmarkError(Exception):
    """A program failed, or gave a different result from the others."""


@dataclass(frozen=True)
class Contender:
    """One configuration of a runtime.

    Its program (an absolute path, or one from the folder of the built benchmarks) takes the
    arguments, then Google Benchmark's filter and format flags, and prints its JSON. Every figure
    is a counter, and smaller is better.
    """

    runtime: str
    program: str
    configuration: str = "default"
    arguments: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Probe:
    """One benchmark on one contender."""

    contender: Contender
    benchmark: str


def benchmarks_in(program: Path) -> list[str]:
    """The names that a program lists, each with its settings after a further slash."""
    try:
        command = [str(program), "--benchmark_list_tests"]
        return subprocess.check_output(command, text=True, timeout=TIME_LIMIT).split()
    except (OSError, subprocess.SubprocessError) as error:
        raise BenchmarkError(f"{program} cannot list its benchmarks: {error}") from error


class Samples:
    """The counters of every run so far."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._runs: dict[Probe, list[dict[str, float]]] = defaultdict(list)
        self._labels: dict[str, tuple[str, Contender]] = {}

    def available(self, contender: Contender) -> bool:
        return (self._folder / contender.program).is_file()

    def values(self, probe: Probe, counter: str) -> list[float]:
        """One value a run. A run without the counter did not reach what it measures."""
        return [run.get(counter, math.inf) for run in self._runs[probe]]

    def median(self, probe: Probe, counter: str) -> float:
        return statistics.median(self.values(probe, counter))

    def ranked(self, probes: Iterable[Probe], counter: str) -> list[Probe]:
        """The probes that have run, best first."""
        return sorted((p for p in probes if self._runs[p]), key=lambda p: self.median(p, counter))

    def take(self, probe: Probe) -> None:
        """Runs the probe once. Results with a label must all agree on it."""
        try:
            [result] = json.loads(self._run(probe))["benchmarks"]
        except BenchmarkError as error:
            # GCC's OpenMP can take minutes over a stencil, and LLVM's can abort on an assertion.
            # That costs a peer the run, not the report.
            wrong = getattr(error.__cause__, "returncode", 0) > 0
            if wrong or probe.contender.runtime == "Plait":
                raise
            print(f"{probe.contender.runtime} gave no figure: {error}", file=sys.stderr)
            result = {}
        if label := result.get("label"):
            expected, source = self._labels.setdefault(probe.benchmark, (label, probe.contender))
            if label != expected:
                raise BenchmarkError(
                    f"{probe.benchmark}: {probe.contender.runtime} gave {label}, "
                    f"but {source.runtime} gave {expected}"
                )
        self._runs[probe].append({k: v for k, v in result.items() if isinstance(v, int | float)})

    def _run(self, probe: Probe) -> str:
        contender = probe.contender
        command = [
            str(self._folder / contender.program),
            *contender.arguments,
            f"--benchmark_filter=^{re.escape(probe.benchmark)}(/|$)",
            "--benchmark_format=json",
        ]
        environment = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
        environment["STARPU_HOME"] = str(self._folder)  # For its calibration files.
        cores = str(len(os.sched_getaffinity(0)))
        environment.update((k, cores if v == CORES else v) for k, v in contender.environment)
        try:
            return subprocess.run(
                command,
                env=environment,
                capture_output=True,
                text=True,
                timeout=TIME_LIMIT,
                check=True,
            ).stdout
        except subprocess.SubprocessError as error:
            raise BenchmarkError(f"{error}\n{getattr(error, 'stderr', '') or ''}") from error
