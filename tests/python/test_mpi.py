"""Runs ranks.py under each MPI library that is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize(("library", "ranks"), [("openmpi", 2), ("openmpi", 4), ("mpich", 2)])
def test_on_ranks(library, ranks, tmp_path):
    launcher = f"mpiexec.{library}"
    if shutil.which(launcher) is None and not os.environ.get("PLAIT_REQUIRE_PEERS"):
        pytest.skip(f"there is no {launcher}")
    environment = {"MPIEXEC": launcher, "MPIEXEC_TIMEOUT": "100", "MPI4PY_MPIABI": library}
    for found in Path("/usr/lib").glob("*/libmpich.so.12"):  # Debian has renamed it.
        (tmp_path / "libmpi.so.12").symlink_to(found)
        environment["LD_LIBRARY_PATH"] = str(tmp_path)
    result = subprocess.run(
        [
            HERE.parents[1] / "tools/run_ranks.sh",
            str(ranks),
            sys.executable,
            "-m",
            "mpi4py",
            HERE / "ranks.py",
        ],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout.count("finished")) == (0, ranks), result.stderr


@pytest.mark.parametrize("ending", ["raise OSError", "raise SystemExit(1)"])
def test_a_rank_that_dies_lets_mpi4py_abort_the_others(ending):
    code = f"""import plait.mpi
from mpi4py import MPI
comm = plait.mpi.Communicator(MPI.COMM_WORLD)
if comm.rank == 0:
    {ending}
MPI.COMM_WORLD.Barrier()"""
    launch = [
        HERE.parents[1] / "tools/run_ranks.sh",
        "2",
        sys.executable,
        "-m",
        "mpi4py",
        "-c",
        code,
    ]
    assert subprocess.run(launch, capture_output=True, timeout=60).returncode == 1


def test_plait_itself_needs_no_mpi():
    code = "import plait; assert 'libmpi' not in open('/proc/self/maps').read()"
    subprocess.run([sys.executable, "-c", code], check=True)
