#include <mpi.h>
#include <plait/mpi.h>
#include <plait/ops/creation.h>

int main() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  const plait::mpi::Communicator comm(MPI_COMM_WORLD);
  const int ranks = comm.allreduce(plait::array<int>({1})).to_vector<int>().at(0);
  MPI_Finalize();
  return ranks == 2 ? 0 : 1;
}
