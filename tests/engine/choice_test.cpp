// What the scheduler runs first, and what it never leaves waiting.

#include <sched.h>

#include <deque>
#include <functional>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

/// An engine with two threads, of which one is held up until `start` and the other until `finish`.
class Choice : public ::testing::Test {
 protected:
  void start() { own_.leave(); }
  void finish() {
    other_.leave();
    engine.wait_all();
  }

  Engine engine{{.threads = 2, .schedule = Schedule::parallel, .pusher_helps = false}};
  const Var a = engine.var();
  const Var b = engine.var();

 private:
  Occupant own_{engine};
  Occupant other_{engine};
};

TEST_F(Choice, IsFirstWhatAnUrgentOperationNeeds) {
  std::atomic<int> others = 0;
  std::promise<int> others_before;
  for (int i = 0; i < 3000; ++i) engine.push({}, [&] { ++others; });
  engine.push({writes(a)}, [] {});
  engine.push({reads(a), writes(b)}, [] {});
  engine.push({reads(b)}, [&] { others_before.set_value(others); }, {.priority = 1});
  start();
  EXPECT_EQ(others_before.get_future().get(), 0);
  finish();
}

TEST_F(Choice, IsFirstWhatAWaitNeeds) {
  std::atomic<int> others = 0;
  int others_before = -1;
  for (int i = 0; i < 3000; ++i) engine.push({}, [&] { ++others; });
  engine.push({writes(a)}, [] {});
  engine.push({reads(a), writes(b)}, [&] { others_before = others; });
  EXPECT_FALSE(engine.wait_for(b, 100ms));
  start();
  EXPECT_TRUE(engine.wait_for(b, 1min));
  EXPECT_EQ(others_before, 0);
  finish();
}

TEST(Fairness, OldWorkRunsThoughEveryThreadFollowsAnEndlessChain) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  const std::array vars = {engine.var(), engine.var()};
  std::atomic<bool> stop = false;
  std::latch following(2);
  std::function<void(int, int)> extend = [&](int chain, int length) {
    if (length == 0) following.arrive_and_wait();
    for (const auto end = std::chrono::steady_clock::now() + 20us;
         std::chrono::steady_clock::now() < end;) {
    }
    if (!stop)
      engine.push({writes(vars[chain])}, [&, chain, length] { extend(chain, length + 1); });
  };
  for (const int chain : {0, 1})
    engine.push({writes(vars[chain])}, [&, chain] { extend(chain, 0); });
  following.wait();
  std::latch ran(20);
  for (int i = 0; i < 20; ++i) engine.push({}, [&] { ran.count_down(); });
  ran.wait();
  stop = true;
  engine.wait_all();
  EXPECT_GT(engine.stats().bypassed, 0);
}

TEST(Batches, StrandNoWorkBehindALongBody) {
  for (const int threads : {2, 4}) {
    for (const bool waits : {true, false}) {
      Engine engine({.threads = threads, .schedule = Schedule::parallel});
      for (int i = 0; i < 20'000; ++i) engine.push({}, [] {});
      std::latch together(threads);
      for (int i = 0; i < threads; ++i) engine.push({}, [&] { together.arrive_and_wait(); });
      if (!waits) together.wait();
      engine.wait_all();
      EXPECT_EQ(engine.stats().run, 20'000 + threads);
    }
  }
}

TEST(Batches, OfEveryDeviceAreWatchedWhateverElseIsQueued) {
  Engine engine({.threads = 4, .schedule = Schedule::parallel});
  for (int i = 0; i < 40'000; ++i) engine.push({}, [] {}, {.device = Device::cpu(i / 20'000)});
  engine.wait_all();
  Occupant first(engine);
  Occupant second(engine, {}, {.device = Device::cpu(1)});
  std::latch ran(2);
  for (const int priority : {-1, 0})
    engine.push({}, [&] { ran.count_down(); }, {.device = Device::cpu(1), .priority = priority});
  ran.wait();
  first.leave();
  second.leave();
  engine.wait_all();
  EXPECT_EQ(engine.stats().run, 40'004);
}

TEST(Batches, OfAGraphStrandNoNodeBehindALongOne) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  std::deque<std::latch> together;
  std::atomic<int> ran = 0;
  int meet_at = -1;
  Graph graph(engine);
  for (int i = 0; i < 400; ++i) {
    graph.add({}, [&, i] {
      if (i == meet_at || i == 399) together.back().arrive_and_wait();
      ++ran;
    });
  }
  for (int run = 0; run < 100; ++run) {
    meet_at = run % 2 == 0 ? -1 : run * 4;
    together.emplace_back(meet_at == -1 ? 1 : 2);
    graph.run();
    engine.wait_all();
    ASSERT_EQ(ran.exchange(0), 400);
  }
}

TEST(Pushes, RunNoBodyOfLowerPriority) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  const Var var = engine.var();
  std::atomic<int> ran = 0;
  const auto count = [&] { ++ran; };
  for (int i = 0; i < 3000; ++i) engine.push({}, count);
  engine.wait_all();
  Occupant first(engine);
  Occupant second(engine);
  Lease lease = engine.acquire({writes(var)});  // So that these pushes do not help either.
  for (int i = 0; i < 3000; ++i) engine.push({}, count);
  lease.release();
  for (int i = 0; i < 500; ++i) engine.push({}, count, {.priority = 100});
  EXPECT_EQ(ran, 3000);
  first.leave();
  second.leave();
  engine.wait_all();
}

TEST_F(Choice, OfAWaiterIsWhatItAwaitsAndNothingElse) {
  std::atomic<int> others = 0;
  std::vector<std::thread::id> runners;
  for (int i = 0; i < 100; ++i) engine.push({}, [&] { ++others; });
  for (const Var& var : {a, a, b})
    engine.push({reads(a), writes(var)}, [&] { runners.push_back(std::this_thread::get_id()); });
  engine.wait(b);
  EXPECT_THAT(runners, AllOf(::testing::SizeIs(3), Each(std::this_thread::get_id())));
  EXPECT_EQ(others, 0);
  start();
  finish();
}

TEST_F(Choice, IsLastWhatHasANegativePriority) {
  std::atomic<int> others = 0;
  std::promise<int> others_before;
  for (int i = 0; i < 300; ++i) {
    engine.push({}, [&] { ++others; });
    if (i == 150) engine.push({}, [&] { others_before.set_value(others); }, {.priority = -1});
  }
  start();
  EXPECT_EQ(others_before.get_future().get(), 300);
  finish();
}

TEST(Batches, StrandNoWorkBehindALongBodyOfAShortType) {
  for (const int threads : {2, 4}) {
    Engine engine({.threads = threads, .schedule = Schedule::parallel, .pusher_helps = false});
    std::latch together(threads);
    for (int i = 0; i < 40'000; ++i) {
      engine.push({}, [&, meets = i >= 30'000 && i % 100 == 0 && i < 30'000 + (100 * threads)] {
        if (meets) together.arrive_and_wait();
      });
      if (i == 10'000) engine.wait_all();
    }
    together.wait();
    engine.wait_all();
    EXPECT_EQ(engine.stats().run, 40'000);
  }
}

TEST(Fairness, OldWorkRunsInTheMiddleOfAWideFanOut) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  const Var source = engine.var();
  const Var gated = engine.var();
  Gate gate(engine, {writes(gated)});
  std::atomic<int> readers = 0;
  std::atomic<int> readers_before = 0;
  engine.push({writes(gated)}, [&] { readers_before = readers.load(); });
  Occupant writer(engine, {writes(source)});
  for (int i = 0; i < 2000; ++i) {
    engine.push({reads(source)}, [&] {
      if (++readers == 10) gate.open();
      const auto end = std::chrono::steady_clock::now() + 200us;
      while (readers_before == 0 && std::chrono::steady_clock::now() < end) {
      }
    });
  }
  writer.leave();
  ASSERT_TRUE(engine.wait_all_for(1min));
  EXPECT_LT(readers_before, 500);
}

// Each node's ticket comes long after its graph has gone, and its record has served other graphs.
TEST_F(Choice, OfAWaiterIsTheNodesOfAGraphThatItAwaits) {
  std::vector<std::thread::id> runners;
  for (int i = 0; i < 3; ++i) {
    Graph graph(engine);
    for (const Var& var : {a, b})
      graph.add({writes(var)}, [&] { runners.push_back(std::this_thread::get_id()); });
    graph.submit().get();
  }
  start();
  finish();
  EXPECT_THAT(runners, AllOf(::testing::SizeIs(6), Each(std::this_thread::get_id())));
}

TEST(Fairness, OldWorkRunsThoughBodiesPushWithoutEnd) {
  for (const int threads : {1, 2}) {
    Engine engine({.threads = threads, .schedule = Schedule::parallel});
    std::atomic<bool> stop = false;
    std::function<void()> again = [&] {
      if (!stop) engine.push({}, again);
    };
    for (int i = 0; i < 4; ++i) engine.push({}, again);
    std::latch ran(20);
    for (int i = 0; i < 20; ++i) engine.push({}, [&] { ran.count_down(); });
    ran.wait();
    EXPECT_FALSE(stop.exchange(true));
    engine.wait_all();
  }
}

TEST(Binding, RunsNoMoreBodiesAtOnceThanItHasCores) {
  Engine engine(
      {.threads = 8, .schedule = Schedule::parallel, .bindings = {{.cores = {sched_getcpu()}}}});
  std::atomic<int> inside = 0;
  std::atomic<int> overlaps = 0;
  for (int i = 0; i < 2000; ++i) {
    engine.push({}, [&] {
      overlaps += inside++;
      std::this_thread::yield();
      --inside;
    });
  }
  engine.wait_all();
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace plait::testing
