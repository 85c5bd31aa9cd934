// The dependency tracker alone. No test here starts a thread.

#include "deps/tracker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <vector>

#include "base/internals.h"

namespace plait::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Tracker : public ::testing::Test {
 protected:
  using Seq = std::uint64_t;
  using Uses = std::vector<std::pair<int, Mode>>;
  static constexpr Mode read = Mode::read, write = Mode::write, commute = Mode::commute;

  Tracker() {
    for (std::size_t i = 0; i != vars.size(); ++i) {
      vars[i].handles = 2;  // So that no `Var` is the last.
      handles[i] = Internals::adopt(&vars[i]);
    }
  }
  ~Tracker() override {
    const OrderLock lock(tracker.lock());
    for (Variable& var : vars) tracker.forget(lock, var);
  }

  /// Pushes and links an operation. Returns null if it needs a join.
  Operation* push(const Uses& uses, OpKind kind = OpKind::body, std::uint64_t holder = 0) {
    std::vector<Access> accesses;
    for (const auto& [var, mode] : uses) accesses.emplace_back(handles[var], mode);
    const OrderLock lock(tracker.lock());
    DependencyTracker::Draft draft = tracker.draft(lock);
    const PushOptions options;
    const Request request{accesses, no_body(), options, {}, kind};
    tracker.describe(lock, *draft, request);
    draft->holder = holder;
    if (!tracker.list_predecessors(lock, *draft, request)) return nullptr;
    Operation& op = tracker.commit(lock, draft, nullptr);
    if (tracker.link(op) == nullptr) ready.insert(op.seq);
    return &op;
  }

  /// Ends a ready operation. Returns those that this makes ready.
  std::vector<Seq> end(Operation* op) {
    EXPECT_EQ(ready.erase(op->seq), 1);
    std::vector<Seq> freed;
    JobList list = tracker.release_successors(*op).ready;
    while (const Job* job = list.pop_front()) freed.push_back(job->seq);
    ready.insert(freed.begin(), freed.end());
    tracker.count_finished(0, 1);
    return freed;
  }

  std::size_t remembered(int var) {
    const OrderLock lock(tracker.lock());
    return vars[var].history.predecessors(write).size();
  }

  DependencyTracker tracker{1};
  std::array<Variable, 4> vars;
  std::array<Var, 4> handles;
  std::set<Seq> ready;
};

TEST_F(Tracker, PutsReadersBetweenTheirWriters) {
  const std::array ops = {push({{0, write}}), push({{0, read}}), push({{0, read}}),
                          push({{0, write}}), push({{1, write}})};
  EXPECT_THAT(ready, ElementsAre(1, 5));
  EXPECT_THAT(end(ops[0]), ElementsAre(2, 3));
  EXPECT_THAT(end(ops[2]), IsEmpty());
  EXPECT_THAT(end(ops[1]), ElementsAre(4));
  EXPECT_EQ(tracker.pending(), 2);
}

TEST_F(Tracker, TellsAReusedRecordByItsNumber) {
  Operation* const writer = push({{0, write}});
  Operation* const gate = push({{1, write}});
  const Operation* const reader = push({{0, read}, {1, read}});
  end(writer);
  for (Operation* other = nullptr; (other = push({})) != writer;) end(other);
  EXPECT_THAT(end(gate), ElementsAre(reader->seq));
}

TEST_F(Tracker, IsUnchangedByADraftThatIsDropped) {
  Operation* const commuter = push({{0, commute}});
  EXPECT_EQ(push({{1, write}, {0, read}}), nullptr);
  EXPECT_EQ(tracker.pending(), 1);
  EXPECT_EQ(vars[1].version, 0);
  const Operation* const next = push({{1, write}});
  EXPECT_THAT(ready, ElementsAre(commuter->seq, next->seq));
}

TEST_F(Tracker, NeverLeavesACommuterWaitingWhoseVariablesAreFree) {
  std::mt19937 random(1);
  std::vector<Operation*> ops = {nullptr};
  std::vector<unsigned> sets = {0};
  std::set<Seq> pending;
  for (int step = 0; step < 4000 || !pending.empty(); ++step) {
    if (step < 4000 && (ready.empty() || random() % 8 < 5)) {
      sets.push_back(static_cast<unsigned>(1 + (random() % 15)));
      Uses uses;
      for (int var = 0; var < 4; ++var) {
        if ((sets.back() >> var & 1U) != 0) uses.emplace_back(var, commute);
      }
      std::ranges::shuffle(uses, random);
      ops.push_back(push(uses));
      pending.insert(ops.back()->seq);
    } else {
      ASSERT_FALSE(ready.empty());
      const Seq seq = *std::next(ready.begin(), static_cast<int>(random() % ready.size()));
      end(ops[seq]);
      pending.erase(seq);
    }
    unsigned held = 0;
    for (const Seq seq : ready) {
      ASSERT_EQ(held & sets[seq], 0);
      held |= sets[seq];
    }
    ASSERT_TRUE(std::ranges::all_of(pending, [&](Seq seq) { return (sets[seq] & held) != 0; }));
  }
}

TEST_F(Tracker, KeepsCommutersThatNeedTwoBusyVariablesInOneGroup) {
  Operation* const first = push({{0, commute}});
  Operation* const second = push({{1, commute}});
  for (int i = 0; i < 1000; ++i) push({{0, commute}, {1, commute}});
  end(first);
  push({{0, commute}});
  end(second);
  ASSERT_NE(vars[0].contenders.pop(), nullptr);
  EXPECT_EQ(vars[0].contenders.top(), nullptr);
  EXPECT_EQ(vars[1].contenders.top(), nullptr);
}

TEST_F(Tracker, ForgetsTheReadersThatAWaitFindsEnded) {
  std::vector<Operation*> readers(5000);
  for (Operation*& reader : readers) reader = push({{0, read}});
  for (std::size_t i = 1; i != readers.size(); ++i) end(readers[i]);
  std::vector<OpRef> awaited;
  {
    const OrderLock lock(tracker.lock());
    tracker.find_awaited(lock, detail::Internals::access(vars[0], write), awaited);
  }
  ASSERT_EQ(awaited.size(), 1);
  EXPECT_EQ(awaited[0].op, readers[0]);
  EXPECT_EQ(remembered(0), 1);
}

TEST_F(Tracker, ShowsAWaiterAllOfAFewHundredPendingOperations) {
  for (int round = 0; round < 10; ++round) {
    std::vector<Operation*> ops(200);
    for (Operation*& op : ops) op = push({{0, write}});
    std::vector<Operation*> shown;
    tracker.for_each_recent(OrderLock(tracker.lock()),
                            [&](Operation& op) { shown.push_back(&op); });
    EXPECT_EQ(shown, ops);
    for (Operation* op : ops) end(op);
  }
}

TEST_F(Tracker, ReusesTheRecordsOfAGraphAndFreesThoseOfALargeOne) {
  const OrderLock lock(tracker.lock());
  std::vector<Operation*> nodes(1000);
  for (Operation*& node : nodes) node = &tracker.take_node(lock);
  for (Operation* node : nodes) tracker.give_back_node(lock, *node);
  EXPECT_EQ(&tracker.take_node(lock), nodes.back());
  tracker.give_back_node(lock, *nodes.back());
  EXPECT_TRUE(tracker.has_surplus(lock));
  while (tracker.trim_nodes(lock)) continue;
  EXPECT_FALSE(tracker.has_surplus(lock));
}

TEST_F(Tracker, KnowsWhoHoldsALease) {
  const auto holds = [&](std::uint64_t holder) {
    const OrderLock lock(tracker.lock());
    return tracker.holds_lease(lock, holder);
  };
  Operation* const kept = push({{0, read}}, OpKind::lease, 7);
  for (std::uint64_t holder = 1; holder < 100; ++holder)
    end(push({{0, read}}, OpKind::lease, holder));
  EXPECT_TRUE(holds(7));
  EXPECT_FALSE(holds(8));
  end(kept);
  EXPECT_FALSE(holds(7));
}

}  // namespace
}  // namespace plait::detail
