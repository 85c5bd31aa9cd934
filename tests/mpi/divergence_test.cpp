// Ranks that do not run the same program. In each test the last rank is the odd one.

#include <atomic>
#include <functional>
#include <optional>

#include "mpi/ranks.h"

namespace plait::testing {
namespace {

void add_to(int x, int& y) { y += x; }

struct Divergence : OnCluster {
  void TearDown() override {
    MPI_Barrier(world());
    (void)unreported();
  }

  static auto names(int line) { return HasSubstr("divergence_test.cpp:" + std::to_string(line)); }
  void expect_error(const mpi::Value<int>& value, int line, int other_line) {
    const auto names_both = AllOf(HasSubstr("diverged at"), names(line), names(other_line));
    EXPECT_THAT(thrown_by<OpError>([&] { value.get(); }), names_both);
    cluster.submit([](int) { ADD_FAILURE() << "it computed on"; }, reads(value));
  }

  mpi::Value<int> a = on(0, 1);
  mpi::Value<int> b = on(0, 2);
  mpi::Value<int> sum = on(last, 0);
  bool odd = rank == last;
};

TEST_F(Divergence, TwoValuesOfOneSizeAreNotSwapped) {
  std::atomic<bool> ran = false;
  const int line = __LINE__ + 1;
  cluster.submit([&](int, int, int&) { ran = true; }, reads(odd ? b : a), reads(odd ? a : b),
                 writes(sum));
  EXPECT_THAT(thrown_by<OpError>([&] { sum.get(); }),
              AllOf(names(line), HasSubstr("other values")));
  EXPECT_FALSE(ran);
}

TEST_F(Divergence, AnExtraOperationThatNeedsNoTransferIsFoundLater) {
  const int line = __LINE__ + 1;
  if (odd) cluster.submit([](int& x) { ++x; }, writes(sum));
  for (int i = 0; i < 1000; ++i) cluster.submit(add_to, reads(a), writes(b));
  expect_error(b, line, line + 1);
}

TEST_F(Divergence, AnotherOwnerIsFound) {
  const int line = __LINE__ + 1;
  const auto mine = cluster.value(odd ? last : 0, [] { return 1; });
  expect_error(mine, line, line);
}

TEST_F(Divergence, RanksThatGetDifferentValuesAllThrow) {
  const int line = __LINE__ + 1;
  const std::function<void()> get_a = [&] { a.get(); };
  const std::function<void()> get_b = [&] { b.get(); };
  EXPECT_THAT(thrown_by<OpError>(odd ? get_a : get_b), AllOf(names(line), names(line + 1)));
}

TEST_F(Divergence, RanksThatEachAwaitAMessageThatNeverComesDoNotHang) {
  const int line = __LINE__ + 1;
  if (odd) cluster.submit(add_to, reads(a), writes(sum));
  if (!odd) cluster.submit(add_to, reads(sum), writes(a));
  if (odd || rank == 0) {
    EXPECT_THAT(unreported(), AllOf(names(line), names(line + 1)));
  }
  expect_error(b, line, line + 1);
}

TEST_F(Divergence, ARankThatIsBusyOutsidePlaitStillAnswers) {
  const int line = __LINE__ + 1;
  if (odd) cluster.submit(add_to, reads(sum), writes(a));
  if (!odd) cluster.submit(add_to, reads(b), writes(a));
  if (odd) {
    EXPECT_THAT(unreported(), AllOf(names(line), names(line + 1)));
  }
  MPI_Barrier(world());
  expect_error(b, line, line + 1);
}

TEST_F(Divergence, WorkFromBeforeItStillEnds) {
  const Var held = engine.var();
  Gate gate(engine, {writes(held)});
  int seen = 0;
  cluster.submit([](int& x) { x = 5; }, writes(a), reads(held));
  cluster.submit([&](int x) { seen = x; }, reads(a), mpi::on(last));
  const int line = __LINE__ + 1;
  const auto other = cluster.value(odd ? last : 0, [] { return 1; });
  expect_error(other, line, line);
  gate.open();
  (void)unreported();
  EXPECT_EQ(seen, odd ? 5 : 0);
}

TEST_F(Divergence, ARankThatHearsOfItEarlyStillDoesTheWorkFromBeforeIt) {
  // Rank 0 waits for a message that the odd rank sends only once it has diverged from its
  // neighbour.
  const bool slow = rank == 0 && size > 2;
  const auto partners = on(last - 1, 3);
  const Var held = engine.var();
  const Var outcome = engine.var();
  const auto message = on(last, 4);
  Gate gate(engine, {writes(held)});
  cluster.submit([](int&) {}, writes(message), reads(held));
  cluster.submit([](int) {}, reads(message), mpi::on(0));
  if (!odd) gate.open();
  if (slow) (void)unreported();

  bool ran = false;
  cluster.submit([&] { ran = true; }, mpi::on(0));
  const int line = __LINE__ + 1;
  if (odd) cluster.submit(add_to, reads(partners), writes(sum), writes(outcome));
  if (!odd) cluster.submit(add_to, reads(sum), writes(partners));
  if (odd) {
    EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(outcome); }), names(line));
    gate.open();
  }
  expect_error(b, line, line + 1);
  (void)unreported();
  EXPECT_EQ(ran, rank == 0);
}

TEST_F(Divergence, AnEarlierOneIsStillFoundAfterALaterOne) {
  if (size < 3) return;
  const auto second = on(1, 3);
  const Var outcome = engine.var();
  const int line = __LINE__ + 3;
  if (rank == 0) {
    MPI_Barrier(world());
    cluster.submit(add_to, reads(second), writes(a));
    EXPECT_THAT(unreported(), names(line));
    return;
  }
  // Rank 1 sends what rank 0 awaits only after a message that rank 0 never sends.
  cluster.submit(add_to, reads(a), writes(second));
  cluster.submit(add_to, reads(second), writes(b));
  if (odd) cluster.submit(add_to, reads(second), writes(sum), writes(outcome));
  if (!odd) cluster.submit(add_to, reads(sum), writes(second));
  if (odd) {
    EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(outcome); }), HasSubstr("diverged at"));
  }
  MPI_Barrier(world());
}

TEST_F(Divergence, OneThatIsOlderThanTheHistoryIsStillFound) {
  if (odd) cluster.submit(add_to, reads(a), writes(sum));
  // The odd rank is the owner of nothing here, and goes no further until the others have.
  for (int i = 0; i < 70'000 && !odd; ++i) cluster.submit([] {}, mpi::on(last));
  MPI_Barrier(world());
  EXPECT_THAT(thrown_by<OpError>([&] { b.get(); }), HasSubstr("the ranks diverged"));
}

TEST_F(Divergence, ARankThatLeavesOrThrowsFailsWhatNeedsIt) {
  for (const bool throws : {false, true}) {
    std::string error;
    const int line = __LINE__ + 4;
    try {
      mpi::Cluster brief(world(), engine);
      const auto x = brief.value(last, [] { return 1; });
      const auto early = brief.submit([](int n) { return n; }, reads(x), mpi::on(0));
      if (odd && throws) throw std::logic_error("a bug");
      if (odd) continue;
      brief.submit([](int& n) { ++n; }, writes(x));
      brief.submit([](int n) { EXPECT_EQ(n, 1); }, reads(early));
      brief.submit([](int) { ADD_FAILURE() << "it had no input"; }, reads(x), mpi::on(0));
      error = thrown_by<OpError>([&] { early.get(); });
    } catch (const std::logic_error&) {
      continue;
    }
    EXPECT_THAT(
        error, AllOf(HasSubstr("rank " + std::to_string(last) + " left the cluster"), names(line)));
    EXPECT_EQ(error.find("by an exception") != std::string::npos, throws);
  }
}

TEST_F(Divergence, ARankWhoseEngineRefusesAnOperationLeaves) {
  const std::string refusal = thrown_by(
      [&] { cluster.submit({.device = Device::cpu(64)}, add_to, reads(a), writes(sum)); });
  EXPECT_THAT(refusal, HasSubstr(odd ? "no device" : "nothing was thrown"));
  EXPECT_THAT(thrown_by([&] { b.get(); }), HasSubstr("left the cluster"));
}

}  // namespace
}  // namespace plait::testing
