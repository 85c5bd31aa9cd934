#pragma once

// The optional component `plait::mpi`: one program on many ranks, and arrays in messages. The host
// includes <mpi.h>, and starts and ends MPI.

#include "plait/mpi/cluster.h"
#include "plait/mpi/communicator.h"
