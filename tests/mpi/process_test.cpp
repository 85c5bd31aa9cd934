// How a process starts, forks and ends. A test that starts or ends MPI needs processes of its own.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "mpi/ranks.h"

namespace plait::testing {
namespace {

std::string refusal() {
  return thrown_by([] { (void)mpi::Communicator(MPI_COMM_WORLD); });
}

TEST(Process, RefusesMpiThatIsNotRunningOrLacksThreads) {
  EXPECT_THAT(refusal(), HasSubstr("call MPI_Init_thread first"));
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
  EXPECT_THAT(refusal(),
              AllOf(HasSubstr("is MPI_THREAD_FUNNELED"), HasSubstr("MPI_THREAD_MULTIPLE")));
  MPI_Finalize();
  EXPECT_THAT(refusal(), HasSubstr("MPI_Finalize has been called"));
}

TEST(Process, FinalizeFinishesPendingWork) {
  const mpi::Communicator comm(world());
  const Array x = array<std::int64_t>({comm.rank() + 1});
  for (int i = 0; i < 200; ++i) comm.allreduce(x % 7, x);
  const Array unmatched = empty_like(x);
  comm.receive(unmatched, 1 - comm.rank());
  MPI_Finalize();

  EXPECT_THAT(ints(x), ElementsAre(6));  // The sums go round 6, 12, 10.
  EXPECT_THAT(failure_of(unmatched), HasSubstr("without making the matching call"));
  EXPECT_THAT(thrown_by([&] { comm.broadcast(x, 0); }), HasSubstr("MPI_Finalize has been called"));
}

TEST(Process, FinalizeFinishesTheWorkOfSeveralCommunicators) {
  const std::array comms = {mpi::Communicator(world()), mpi::Communicator(world())};
  std::vector<Array> sums;
  sums.reserve(600);
  for (int i = 0; i < 600; ++i)
    sums.push_back(comms.at(i % 2).allreduce(full({1 + i % 3 * 500}, i)));
  MPI_Finalize();
  for (int i = 0; i < 600; ++i) EXPECT_EQ(ints(sums[i]).back(), 2 * i);
}

TEST(Process, FinalizeFinishesAClusterAndNamesALateDivergence) {
  mpi::Cluster cluster(world());
  const auto x = cluster.value(0, [] { return 7; });
  std::atomic<int> seen = 0;
  cluster.submit([&](int value) { seen = value; }, reads(x), mpi::on(1));
  if (cluster.rank() == 1) cluster.submit([](int) {}, reads(x));
  const int line = __LINE__ - 1;
  ::testing::internal::CaptureStderr();
  MPI_Finalize();
  const std::string printed = ::testing::internal::GetCapturedStderr();

  default_engine().wait_all();
  EXPECT_EQ(seen, 7 * cluster.rank());
  if (cluster.rank() == 1) {
    EXPECT_THAT(printed, AllOf(HasSubstr("diverged"), HasSubstr(':' + std::to_string(line - 1)),
                               HasSubstr(':' + std::to_string(line))));
  }
  EXPECT_THAT(thrown_by([&] { x.get(); }), HasSubstr("MPI_Finalize has been called"));
}

using Fork = Ranks;

TEST_F(Fork, AChildIsRefusedAndTheParentGoesOn) {
  const Array x = number(1);
  const pid_t child = fork();
  if (child == 0)
    _exit(thrown_by([&] { comm.allreduce(x, x); }).ends_with("cannot use MPI") ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(ints(comm.allreduce(x)), ElementsAre(size));
}

}  // namespace
}  // namespace plait::testing
