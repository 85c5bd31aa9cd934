// Which thread runs a body, and when: threads, priorities, lanes, devices, backpressure and
// schedules.

#include <oneapi/tbb/global_control.h>
#include <sched.h>

#include <cfenv>
#include <functional>

#include "engine/host.h"
#include "engine/sweep.h"

namespace plait::testing {
namespace {

EngineOptions parallel(int threads) { return {.threads = threads, .schedule = Schedule::parallel}; }

/// Notes the most bodies that were inside `visit` at once.
class Overlap {
 public:
  void visit() {
    const int now = ++inside_;
    for (int most = most_; now > most && !most_.compare_exchange_weak(most, now);) {
    }
    std::this_thread::yield();
    --inside_;
  }
  [[nodiscard]] int most() const { return most_; }

 private:
  std::atomic<int> inside_ = 0;
  std::atomic<int> most_ = 0;
};

std::vector<int> allowed_cores() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

TEST(Threads, AllRunAtOnceWhetherOrNotAnyoneWaits) {
  for (const int threads : {1, 2, 3, 8}) {
    for (const bool waits : {true, false}) {
      Engine engine(parallel(threads));
      std::latch together(threads);
      for (int i = 0; i < threads; ++i)
        engine.push({}, [&] { together.arrive_and_wait(); }, {.device = Device::cpu(i % 2)});
      if (!waits) together.wait();
      engine.wait_all();
      EXPECT_TRUE(together.try_wait());
    }
  }
}

TEST(Threads, CountForEachDeviceAndHaveAnIndexEach) {
  Engine engine(parallel(1));
  std::latch together(Device::max_cpus);
  std::vector<int> indices(Device::max_cpus);
  for (int cpu = 0; cpu < Device::max_cpus; ++cpu) {
    const auto body = [&, cpu](Context& context) {
      indices[cpu] = context.worker();
      together.arrive_and_wait();
    };
    engine.push({}, body, {.device = Device::cpu(cpu)});
  }
  engine.wait_all();
  EXPECT_EQ(std::set(indices.begin(), indices.end()).size(), indices.size());
  EXPECT_LT(std::ranges::max(indices), engine.workers());
}

TEST(Threads, AndOneCallerAreTheMostBodiesThatRunAtOnce) {
  for (const int threads : {1, 2, 3}) {
    Engine engine(parallel(threads));
    Overlap overlap;
    for (int round = 0; round < 20; ++round) {
      for (int i = 0; i < 500; ++i) engine.push({}, [&] { overlap.visit(); });
      engine.wait_all();
    }
    EXPECT_LE(overlap.most(), threads == 1 ? 1 : threads + 1);
  }
}

TEST(Threads, KeepToTheHostsLimitAndLeaveItAlone) {
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 1);
  Engine engine(parallel(allowed_cores().size() == 1 ? 1 : 4));
  Overlap overlap;
  std::latch done(500);
  on_threads(1, [&](int) {
    for (int i = 0; i < 500; ++i) engine.push({}, [&] { overlap.visit(), done.count_down(); });
  });
  done.wait();
  engine.wait_all();
  EXPECT_EQ(overlap.most(), 1);
  EXPECT_EQ(tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism), 1);
}

TEST(Threads, ComeEvenIfTheHostOccupiesAllOfOneTbb) {
  // Static, since nothing waits for the host's tasks to return.
  static std::atomic<int> occupied = 0;
  static std::atomic<bool> release = false;
  const int workers = enqueue_for_each_worker([] { ++occupied, release.wait(false); });
  while (occupied != workers) std::this_thread::yield();
  Engine engine(parallel(1));
  std::latch ran(1);
  engine.push({}, [&] { ran.count_down(); });
  ran.wait();
  engine.wait_all();
  EXPECT_FALSE(release.exchange(true));
  release.notify_all();
}

TEST(Threads, AreSharedWithOtherDevicesAndTheHostByABusyDevice) {
  Engine engine(parallel(1));
  std::atomic<int> left = 9;
  std::function<void()> busy = [&] {
    if (left != 0) engine.push({}, busy);
  };
  engine.push({}, busy);
  std::vector<int> devices(8);
  for (int i = 1; i <= 8; ++i) {
    engine.push({}, [&, i](Context& ctx) { devices[i - 1] = ctx.device().index(), --left; },
                {.device = Device::cpu(i)});
  }
  static std::atomic<bool> host_ran = false;
  enqueue_for_each_worker([] { host_ran = true; });
  while (!host_ran || left != 1) std::this_thread::yield();
  --left;
  engine.wait_all();
  EXPECT_THAT(devices, ElementsAre(1, 2, 3, 4, 5, 6, 7, 8));
}

TEST(Threads, HaveTheFloatingPointModesThatTheEngineWasMadeUnder) {
  std::fesetround(FE_UPWARD);
  Engine engine(parallel(2));
  std::fesetround(FE_TONEAREST);
  const Var var = engine.var();
  std::vector<int> modes;
  for (const Lane lane : {Lane::compute, Lane::blocking}) {
    engine.push({writes(var)}, [&] { modes.push_back(std::fegetround()); }, {.lane = lane});
  }
  ASSERT_TRUE(engine.wait_for(var, 1min));
  EXPECT_THAT(modes, ElementsAre(FE_UPWARD, FE_UPWARD));
}

TEST(Binding, KeepsADevicesBodiesOnItsCores) {
  const std::vector<int> cores = allowed_cores();
  EngineOptions options = parallel(2);
  options.bindings = {{}, {.cores = {cores.back()}}, {.cores = {cores.front()}}};
  Engine engine(options);
  const std::array<std::vector<int>, 3> expected = {cores, {cores.back()}, {cores.front()}};
  std::atomic<int> misplaced = 0;
  for (int i = 0; i < 3000; ++i) {
    engine.push({}, [&, i] { misplaced += allowed_cores() == expected[i % 3] ? 0 : 1; },
                {.device = Device::cpu(i % 3)});
  }
  engine.wait_all();
  EXPECT_EQ(misplaced, 0);
  EXPECT_EQ(allowed_cores(), cores);
}

TEST(Priority, LetsAnUrgentOperationOvertakeTenThousandThatKeepPushOrder) {
  EngineOptions options = parallel(1);
  options.pusher_helps = false;
  Engine engine(options);
  std::vector<int> order;
  Occupant occupant(engine);
  engine.push({}, [&] { order.push_back(10'002); }, {.priority = -1});
  for (int i = 2; i < 10'002; ++i) engine.push({}, [&, i] { order.push_back(i); });
  engine.push({}, [&] { order.push_back(1); }, {.priority = 1});
  engine.push({}, [&] { order.push_back(0); }, {.priority = 2});
  occupant.leave();
  engine.wait_all();
  EXPECT_EQ(order.size(), 10'003);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Priority, OrdersOperationsThatAreReleasedTogether) {
  Engine engine(parallel(1));
  const Var var = engine.var();
  const Var marker = engine.var();
  std::vector<int> order;
  Lease lease = engine.acquire({writes(var)});
  for (int i = 2; i < 10'002; ++i) {
    engine.push({reads(var)}, [&, i] { order.push_back(i); });
    if (i % 5000 == 0)
      engine.push({reads(var)}, [&, i] { order.push_back(2 - (i / 5000)); }, {.priority = i});
  }
  engine.push({writes(marker)}, [] {});
  ASSERT_TRUE(engine.wait_for(marker, 1min));  // So all the others are parked.
  lease.release();
  engine.wait_all();
  EXPECT_EQ(order.size(), 10'002);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(Lanes, AHundredBlockedBodiesStallNeitherComputeNorCopies) {
  Engine engine(parallel(1));
  std::latch all_in(100);
  std::latch leave(1);
  for (int i = 0; i < 100; ++i)
    engine.push({}, [&] { all_in.count_down(), leave.wait(); }, {.lane = Lane::blocking});
  all_in.wait();
  const Var var = engine.var();
  int steps = 0;
  engine.push({writes(var)}, [&] { ++steps; });
  engine.wait(var);
  Occupant occupant(engine);
  engine.push({writes(var)}, [&] { ++steps; }, {.lane = Lane::copy});
  engine.wait(var);
  EXPECT_EQ(steps, 2);
  occupant.leave();
  leave.count_down();
  engine.wait_all();
}

TEST(Lanes, ABlockingBodyThatWaitsDoesNotCountAgainstTheLimit) {
  Engine engine({.blocking_threads = 1});
  int depth = 0;
  std::function<void()> descend = [&] {
    if (++depth == 5) return;
    const Var var = engine.var();
    engine.push({writes(var)}, descend, {.lane = Lane::blocking});
    engine.wait(var);
  };
  descend();
  EXPECT_EQ(depth, 5);
}

TEST(Backpressure, MakesThePusherHelpOnlyPastTheWindowAndOnlyIfAllowed) {
  for (const bool helps : {true, false}) {
    EngineOptions options = parallel(2);
    options.pusher_helps = helps;
    Engine engine(options);
    std::atomic<int> ran = 0;
    const auto push = [&](int count) {
      for (int i = 0; i < count; ++i) engine.push({}, [&] { ++ran; });
    };
    push(3000);  // So that it knows how long these take.
    engine.wait_all();
    ran = 0;
    Occupant first(engine);
    Occupant second(engine);
    push(900);
    EXPECT_EQ(ran, 0);
    push(4100);
    if (!helps) {
      EXPECT_EQ(ran, 0);
    }
    first.leave();
    second.leave();
    engine.wait_all();
    EXPECT_EQ(ran, 5000);
  }
}

TEST(Backpressure, BoundsWhatClosuresHold) {
  Engine engine(parallel(1));
  const Var var = engine.var();
  std::atomic<int> pushed = 0;
  std::atomic<int> ran = 0;
  // The first body ends once the pusher has had to sleep.
  engine.push({writes(var)}, [&] {
    while (engine.stats().throttled.count() == 0 && pushed != 5000) std::this_thread::yield();
  });
  int most = 0;
  while (ran == 0 && pushed != 5000) {
    engine.push({writes(var)}, [&, held = std::vector<char>(400'000, 1)] { ran += held[0]; });
    most = std::max(most, ++pushed - ran);
  }
  engine.wait_all();
  EXPECT_LT(most, 2000);
}

TEST(Backpressure, StopsAtMaxPending) {
  Engine engine({.threads = 2, .max_pending = 8, .schedule = Schedule::parallel});
  const Var var = engine.var();
  std::atomic<int> ran = 0;
  int most = 0;
  for (int pushed = 1; pushed <= 3000; ++pushed) {
    engine.push({writes(var)}, [&] { std::this_thread::yield(), ++ran; });
    most = std::max(most, pushed - ran);
  }
  engine.wait_all();
  EXPECT_LE(most, 8);
}

TEST(Backpressure, GoesOnWhenTheOldestOperationAwaitsThePusher) {
  Engine engine({.max_pending = 8});
  const Var var = engine.var();
  int count = 0;
  Gate gate(engine, {writes(var)});
  for (int i = 0; i < 12; ++i) engine.push({writes(var)}, [&] { ++count; });
  gate.open();
  engine.wait(var);
  EXPECT_EQ(count, 12);
}

TEST(Backpressure, NeverHoldsBackABodyOrALeaseHolder) {
  Engine engine({.threads = 1, .max_pending = 2, .schedule = Schedule::parallel});
  const Var var = engine.var();
  std::atomic<int> ran = 0;
  const auto flood = [&] {
    const int before = ran;
    for (int i = 0; i < 5000; ++i) engine.push({}, [&] { ++ran; });
    EXPECT_EQ(ran, before);
  };
  engine.push({}, flood);
  engine.wait_all();
  Lease lease = engine.acquire({writes(var)});
  Occupant occupant(engine);
  flood();
  lease.release();
  occupant.leave();
  engine.wait_all();
  EXPECT_EQ(ran, 10'000);
}

TEST(Serial, RunsABodyInsidePushUnlessItIsBlockedOrNested) {
  Engine engine({.schedule = Schedule::serial});
  const Var var = engine.var();
  std::string log;
  engine.push({}, [&] {
    engine.push({}, [&] { log += 'b'; });
    engine.push({}, [&] { log += 'c'; }, {.priority = 9, .lane = Lane::blocking});
    log += 'a';
  });
  EXPECT_EQ(log, "abc");
  Gate gate(engine, {writes(var)});
  engine.push({reads(var)}, [&] { log += 'e'; });
  engine.push({}, [&] { log += 'd'; }, {.device = Device::cpu(3)});
  EXPECT_EQ(log, "abcd");
  gate.open();
  engine.wait_all();
  EXPECT_EQ(log, "abcde");

  Overlap overlap;
  on_threads(4, [&](int) {
    for (int i = 0; i < 300; ++i)
      engine.push({}, [&] { overlap.visit(); }, {.lane = static_cast<Lane>(i % 3)});
  });
  EXPECT_EQ(overlap.most(), 1);
}

TEST(Shuffle, AdvancesWhileAThreadKeepsPushing) {
  Engine engine({.max_pending = SIZE_MAX, .schedule = Schedule::shuffle, .pusher_helps = false});
  const Var var = engine.var();
  std::promise<void> ran;
  const std::future<void> first = ran.get_future();
  engine.push({writes(var)}, [&] { ran.set_value(); });
  while (first.wait_for(1ms) != std::future_status::ready) engine.push({writes(var)}, [] {});
  EXPECT_TRUE(engine.wait_for(var, 1min));
}

TEST(Shuffle, GivesAnOrderThatTheSeedDecides) {
  const auto order = [](const std::string& seed) {
    const Setting setting("PLAIT_SCHEDULE", "shuffle:" + seed);
    Engine engine;
    const Var var = engine.var();
    std::vector<int> result;
    Gate gate(engine, {writes(var)});
    for (int i = 0; i < 40; ++i) engine.push({reads(var)}, [&, i] { result.push_back(i); });
    Occupant occupant(engine);
    gate.open();
    occupant.leave();
    engine.wait_all();
    return result;
  };
  EXPECT_EQ(order("1"), order("1"));
  EXPECT_NE(order("1"), order("2"));
}

PLAIT_SWEEP(Loop);

TEST_P(Loop, CoversEachPieceOnceEvenUnderALockThatOtherBodiesWant) {
  std::mutex mutex;
  std::vector<int> visits(10'007);
  for (int i = 0; i < 40; ++i) {
    engine.push({}, [&](Context& ctx) {
      const std::lock_guard lock(mutex);
      ctx.parallel_for(10'007, 100, [&](std::int64_t begin, std::int64_t end) {
        EXPECT_EQ(end, std::min<std::int64_t>(begin + 100, 10'007));
        ctx.parallel_for(end - begin, 30, [&](std::int64_t from, std::int64_t to) {
          while (from != to) ++visits[begin + from++];
        });
      });
    });
  }
  engine.wait_all();
  EXPECT_THAT(visits, Each(40));
}

TEST_P(Loop, FailsItsOperationWithAPiecesException) {
  const auto piece = [](std::int64_t begin, std::int64_t) {
    if (begin == 500) throw std::runtime_error("piece 500");
  };
  engine.push({writes(a)}, [&](Context& ctx) { ctx.parallel_for(1000, 1, piece); });
  engine.push({writes(b)}, [&](Context& ctx) { ctx.parallel_for(1000, 0, piece); });
  EXPECT_THAT(thrown_by([&] { engine.wait(a); }), HasSubstr("piece 500"));
  EXPECT_THAT(thrown_by([&] { engine.wait(b); }), HasSubstr("grain is 0"));
}

TEST(Loops, UseAllTheThreads) {
  Engine engine(parallel(4));
  std::latch together(4);
  engine.push({}, [&](Context& ctx) {
    ctx.parallel_for(4, 1, [&](std::int64_t, std::int64_t) { together.arrive_and_wait(); });
  });
  engine.wait_all();
  EXPECT_TRUE(together.try_wait());
}

TEST(Settings, ComeFromTheEnvironmentUnlessAnOptionIsGiven) {
  const Setting threads("PLAIT_THREADS", " 5\r\n");
  EXPECT_EQ(Engine({}).threads(), 5);
  EXPECT_EQ(Engine({.threads = 3}).threads(), 3);
  const Setting schedule("PLAIT_SCHEDULE", "serial");
  EXPECT_EQ(Engine().threads(), 1);
  EXPECT_EQ(Engine({.schedule = Schedule::parallel}).threads(), 5);
}

TEST(Settings, ThatAreBadAreNamed) {
  EXPECT_THAT(thrown_by([] { Engine({.schedule = Schedule::check}); }),
              HasSubstr("-fsanitize=thread"));
  const std::vector<std::pair<const char*, std::string>> bad = {
      {"PLAIT_THREADS", "0"},           {"PLAIT_THREADS", "4x"},
      {"PLAIT_THREADS", "99999999999"}, {"PLAIT_SCHEDULE", "fast"},
      {"PLAIT_SCHEDULE", "shuffle:"},   {"PLAIT_SCHEDULE", "shuffle:-1"},
      {"PLAIT_WATCHDOG", "nan"},        {"PLAIT_TRACE", "/no/such/folder/t.json"}};
  for (const auto& [name, value] : bad) {
    const Setting setting(name, value);
    EXPECT_THAT(thrown_by([] { const Engine engine; }), AllOf(HasSubstr(name), HasSubstr(value)));
  }
  EXPECT_THAT(thrown_by([] { const Engine engine({.threads = -1}); }), HasSubstr("threads is -1"));
  EXPECT_THAT(thrown_by([] { const Engine engine({.bindings = {{.cores = {5000}}}}); }),
              HasSubstr("core 5000"));
  EXPECT_THAT(thrown_by([] { const Engine engine({.bindings = {{.numa_node = 999}}}); }),
              HasSubstr("NUMA node 999"));
}

TEST(Exit, KeepsTheStatusThatABodyGives) {
  const auto leave = [] {
    default_engine().push({}, [] { std::exit(3); });  // NOLINT(concurrency-mt-unsafe)
    for (;;) pause();
  };
  EXPECT_EXIT(leave(), ::testing::ExitedWithCode(3), "");
}

}  // namespace
}  // namespace plait::testing
