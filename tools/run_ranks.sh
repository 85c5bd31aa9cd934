#!/usr/bin/env bash
# run_ranks.sh RANKS PROGRAM [ARGUMENTS...] starts a program under Open MPI or MPICH, on this machine alone:
# over shared memory and loopback, as root too, and on however few cores.
set -euo pipefail
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_MCA_hwloc_base_binding_policy=${OMPI_MCA_hwloc_base_binding_policy-none}
export UCX_TLS=self,sm HYDRA_IFACE=lo
# Ranks that share a core would starve each other as they poll.
export OMPI_MCA_mpi_yield_when_idle=${OMPI_MCA_mpi_yield_when_idle-1}
exec "${MPIEXEC:-mpiexec}" -n "$@"
