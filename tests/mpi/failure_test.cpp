#include <dlpack/dlpack.h>

#include <atomic>
#include <functional>
#include <optional>
#include <stop_token>

#include "mpi/ranks.h"

namespace {

// Through MPI's profiling interface, the next call of this function fails.
enum class Sabotage { none, allreduce, issend, irecv };
std::atomic<Sabotage> sabotage = Sabotage::none;

bool spoiled(Sabotage function) {
  return sabotage.compare_exchange_strong(function, Sabotage::none);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  if (spoiled(Sabotage::allreduce)) return MPI_ERR_COUNT;
  return PMPI_Iallreduce(in, out, count, type, op, comm, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  if (spoiled(Sabotage::issend)) return MPI_ERR_COUNT;
  return PMPI_Issend(data, count, type, to, tag, comm, request);
}

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request* request) {
  const bool for_notices = from == MPI_ANY_SOURCE;
  if (!for_notices && spoiled(Sabotage::irecv)) return MPI_ERR_COUNT;
  return PMPI_Irecv(data, count, type, from, tag, comm, request);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace plait::testing {
namespace {

struct Failure : Ranks {
  /// The earliest failure that no wait has reported.
  std::string unreported() {
    return thrown_by<OpError>([&] { engine.wait_all(); });
  }

  void expect_recovery() { EXPECT_THAT(ints(comm.allreduce(number(1))), ElementsAre(size)); }

  std::string last_rank = "rank " + std::to_string(last);
};

TEST_F(Failure, AFailedInputFailsEveryRankAndNamesItsOwn) {
  for (int culprit = 0; culprit < size; ++culprit) {
    const Array x = slice(range(4), {.step = 1 + culprit % 2});
    if (rank == culprit) engine.push({writes(x)}, fails("the disk is full"));
    const std::string name = rank == culprit ? "" : "rank " + std::to_string(culprit) + " failed";
    const auto tells_why = AllOf(HasSubstr(name), HasSubstr("the disk is full"));

    EXPECT_THAT(failure_of(comm.allreduce(x) + 1), tells_why);
    EXPECT_THAT(failure_of(comm.allgather(x)), tells_why);
    const Array out = blank(x.shape());
    comm.send(x, next);
    comm.receive(out, previous);
    if (previous == culprit) {
      EXPECT_THAT(failure_of(out), tells_why);
    } else {
      EXPECT_EQ(ints(out).size(), x.size());
    }
    comm.broadcast(x, culprit);
    EXPECT_THAT(failure_of(x), tells_why);
    (void)unreported();
    expect_recovery();
  }
}

TEST_F(Failure, OneThatGoesRoundAndRoundNeitherGrowsNorIsReportedAgain) {
  const Array x = number(1);
  if (rank == last) engine.push({writes(x)}, fails("the disk is full"));
  comm.allreduce(x, x);
  const std::string first = failure_of(x);
  for (int i = 0; i < 20; ++i) comm.allreduce(x, x);
  EXPECT_EQ(failure_of(x), first);
  EXPECT_EQ(unreported(), "nothing was thrown");

  const auto pass_round = [&] {
    for (int i = 0; i < size; ++i) {
      comm.send(x, next);
      comm.receive(x, previous);
    }
    const std::size_t length = failure_of(x).size();
    (void)unreported();
    return length;
  };
  const std::size_t length = pass_round();
  EXPECT_EQ(pass_round(), length);
}

TEST_F(Failure, ALongMessageArrivesWhole) {
  const Array x = number(1);
  const std::string text = std::string(20'000, '.') + "the end";
  if (rank == last) engine.push({writes(x)}, [&] { throw Error(text); });
  EXPECT_THAT(failure_of(comm.allreduce(x)), HasSubstr(text));
}

TEST_F(Failure, ASmallCallAndALargeOneThatDifferBothFail) {
  EXPECT_THAT(failure_of(comm.allreduce(range(rank == last ? 1000 : 2))),
              HasSubstr("of 1000 int64"));
  expect_recovery();
}

TEST_F(Failure, ACancelledInputFailsTheOtherRanks) {
  const Array x = number(1);
  std::stop_source stop;
  if (rank == last) stop.request_stop();
  engine.push({writes(x)}, [] {}, {.stop = stop.get_token()});
  EXPECT_THAT(failure_of(comm.allreduce(x)), HasSubstr("cancelled"));
}

TEST_F(Failure, AReceiveHealsItsOutput) {
  const Array x = number(0);
  engine.push({writes(x)}, fails("stale"));
  EXPECT_THAT(failure_of(x), HasSubstr("stale"));
  comm.send(number(5), next);
  comm.receive(x, previous);
  EXPECT_THAT(ints(x), ElementsAre(5));
}

TEST_F(Failure, CollectivesThatDifferFailOnEveryRank) {
  const auto differs = [&](const std::string& text, const std::function<void()>& odd_one) {
    if (rank == last) {
      odd_one();
    } else {
      (void)comm.allreduce(range(2));
    }
    EXPECT_THAT(unreported(), AllOf(HasSubstr("has allreduce (sum) of 2 int64, but"),
                                    HasSubstr(last_rank + " has " + text)));
  };
  differs("allreduce (sum) of 3 int64", [&] { (void)comm.allreduce(range(3)); });
  differs("allreduce (sum) of 2 float64", [&] { (void)comm.allreduce(range(2) * 1.0); });
  differs("allreduce (max)", [&] { (void)comm.allreduce(range(2), {mpi::Reduction::max}); });
  differs("allgather of 2 int64", [&] { (void)comm.allgather(range(2)); });
  differs("broadcast (root 0)", [&] { comm.broadcast(range(2), 0); });

  comm.broadcast(range(2), rank == last ? 1 : 0);
  EXPECT_THAT(unreported(), HasSubstr(last_rank + " has broadcast (root 1)"));
  expect_recovery();
}

TEST_F(Failure, ASendAndAReceiveThatDifferBothFail) {
  if (rank == 0) comm.send(range(3), 1);
  if (rank == 1) comm.receive(range(2), 0);
  if (rank > 1) return;
  EXPECT_THAT(unreported(), HasSubstr("rank 0 has send of 3 int64, but rank 1 has receive of 2"));
}

TEST_F(Failure, ArraysOfOneSizeAndTwoShapesDoNotMatch) {
  const Array x = blank(rank == last ? Shape{3, 2} : Shape{2, 3});
  const auto names_both = AllOf(HasSubstr("in shape (2, 3)"), HasSubstr("in shape (3, 2)"));
  EXPECT_THAT(failure_of(comm.allreduce(x)), names_both);
  EXPECT_THAT(failure_of(comm.allgather(x)), names_both);
  if (rank == 0) comm.send(x, last);
  if (rank == last) comm.receive(x, 0);
  if (rank == 0 || rank == last) {
    EXPECT_THAT(unreported(), names_both);
  }
  const Array column = blank({2, 1});
  comm.send(range(2), next);
  comm.receive(column, previous);
  EXPECT_THAT(ints(column), ElementsAre(0, 1));
}

TEST_F(Failure, AReceiveIntoSharedMemoryThrowsAndFailsItsSend) {
  const Array x = number(0);
  DLManagedTensorVersioned* const exported = to_dlpack(x);
  comm.send(number(1), next);
  EXPECT_THAT(thrown_by([&] { comm.receive(x, previous); }), HasSubstr("deferred"));
  EXPECT_THAT(unreported(), HasSubstr("another library shares"));
  exported->deleter(exported);
}

TEST_F(Failure, BadArgumentsThrowAtTheCall) {
  const Array x = range(2);
  const Array fixed = broadcast_to(number(1), {2});
  EXPECT_THAT(thrown_by<IndexError>([&] { comm.send(x, size); }),
              HasSubstr("send: there is no rank"));
  EXPECT_THROW(comm.receive(x, -1), IndexError);
  EXPECT_THROW(comm.broadcast(x, size), IndexError);
  EXPECT_THROW(comm.receive(fixed, 0), ValueError);
  EXPECT_THROW(comm.allreduce(x, fixed), ValueError);
  EXPECT_THROW(comm.allreduce(x, range(3)), ValueError);
  EXPECT_THROW(comm.allgather(x, x), ValueError);
  EXPECT_THROW(comm.allreduce(x, x * 1.0), TypeError);
  EXPECT_THROW((void)comm.allreduce(astype(x, DType::complex64)), TypeError);
  EXPECT_THAT(thrown_by([&] { comm.allreduce(x, Array()); }), HasSubstr("empty handle"));
  EXPECT_THAT(thrown_by([&] { comm.allreduce(x, arange(2)); }), HasSubstr("different engines"));
  EXPECT_THAT(thrown_by([] { (void)mpi::Communicator(MPI_COMM_NULL); }),
              HasSubstr("MPI_COMM_NULL"));
  expect_recovery();
}

TEST_F(Failure, ACallThatThrowsOnOneRankFailsTheOthers) {
  if (rank == last) {
    EXPECT_THROW(comm.allreduce(range(2), range(3)), ValueError);
  } else {
    EXPECT_THAT(failure_of(comm.allreduce(range(2))),
                HasSubstr(last_rank + " failed: allreduce: the result has shape (2)"));
  }
  expect_recovery();
}

TEST_F(Failure, ARankThatRunsOutOfMemoryFailsTheOthers) {
  const Array x = rank == last ? broadcast_to(number(1), {std::int64_t{1} << 57}) : number(1);
  EXPECT_THAT(failure_of(comm.allreduce(x)),
              HasSubstr(rank == last ? "bytes" : last_rank + " failed"));
  expect_recovery();
}

TEST_F(Failure, AnEngineThatEndsFirstFailsTheOtherRanks) {
  if (rank == last) {
    std::optional<Gate> gate;
    Engine brief;
    const Array x = array<std::int64_t>({1}, brief);
    gate.emplace(brief, AccessList{writes(x)});
    (void)comm.allreduce(x);
  } else {
    EXPECT_THAT(failure_of(comm.allreduce(number(1))),
                HasSubstr(last_rank + " failed: its engine ended"));
  }
  expect_recovery();
}

TEST_F(Failure, CallsThatARankNeverMatchesFailWhenItLeaves) {
  std::optional<mpi::Communicator> brief(world());
  const Array matched = brief->allreduce(number(1));
  if (rank != last) {
    const auto names_it = HasSubstr(last_rank + " dropped its communicator");
    EXPECT_THAT(failure_of(brief->allreduce(number(1))), names_it);
    brief->send(number(1), last);
    EXPECT_THAT(unreported(), names_it);
    brief->receive(number(1), last);
    EXPECT_THAT(unreported(), names_it);
  }
  brief.reset();
  EXPECT_THAT(ints(matched), ElementsAre(size));
}

TEST_F(Failure, AnMpiErrorFailsTheOutputAndAllLaterCalls) {
  sabotage = Sabotage::allreduce;
  const auto tells_why = AllOf(HasSubstr("llreduce: "), HasSubstr("count"));
  EXPECT_THAT(failure_of(comm.allreduce(range(1000))), tells_why);
  EXPECT_THAT(failure_of(comm.allgather(number(1))), tells_why);
  sabotage = Sabotage::none;
  comm = mpi::Communicator(world());
  expect_recovery();
}

TEST_F(Failure, AnMpiErrorReachesTheOthersBehindUnsentNoticesAndMpiKeepsItsMemory) {
  const std::size_t before = memory_stats().live_bytes;
  if (rank == 0) {
    comm.send(blank({1 << 17}), 1);
    for (int i = 0; i < 100; ++i) comm.receive(number(0), 1);
  } else if (rank == 1) {
    sabotage = Sabotage::irecv;
    for (int i = 0; i < 100; ++i) (void)comm.allreduce(range(250));
    comm.receive(blank({1 << 17}), 0);
  } else {
    comm.receive(number(0), 1);
  }
  EXPECT_THAT(unreported(), HasSubstr("MPI_Irecv"));
  EXPECT_GE(memory_stats().live_bytes, before + (rank == 1 ? 8 << 17 : 0));
}

TEST_F(Failure, AnMpiErrorAtOneEndOfASendReachesEveryRank) {
  for (const int culprit : {0, 1}) {
    comm = mpi::Communicator(world());
    if (rank == culprit) sabotage = rank == 0 ? Sabotage::issend : Sabotage::irecv;
    const Array x = blank({1 << 17});  // More than MPI would buffer.
    if (rank == 0) comm.send(x, 1);
    if (rank == 1) comm.receive(x, 0);
    if (rank > 1) (void)comm.allreduce(x);
    const std::string name = rank == culprit ? "" : "rank " + std::to_string(culprit) + " failed: ";
    EXPECT_THAT(unreported(), HasSubstr(name + (culprit == 0 ? "MPI_Issend" : "MPI_Irecv")));
  }
}

}  // namespace
}  // namespace plait::testing
