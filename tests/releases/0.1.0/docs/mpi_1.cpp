#include <mpi.h>
#include <plait/mpi.h>
#include <plait/plait.h>

#include <cassert>

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  const plait::mpi::Communicator comm(MPI_COMM_WORLD);

  const plait::Array x = plait::array<int>({comm.rank()});
  comm.send(x, (comm.rank() + 1) % comm.size());  // Pass x round a ring.
  comm.receive(x, (comm.rank() + comm.size() - 1) % comm.size());
  const plait::Array top = comm.allreduce(x, {.reduction = plait::mpi::Reduction::max});
  assert(top.to_vector<int>()[0] == comm.size() - 1);

  MPI_Finalize();
}
