#include "mpi/ranks.h"

MPI_Comm plait::testing::world() {
  int started = 0;
  MPI_Initialized(&started);
  int level = 0;
  if (started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  return MPI_COMM_WORLD;
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (started != 0 && ended == 0) MPI_Finalize();
  return status;
}
