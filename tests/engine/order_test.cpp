// Order, variables' lifetimes, waits and leases.

#include <functional>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Order);

TEST_P(Order, ReadersSeeEarlierWritesAndNoLaterOnes) {
  int x = 0;
  std::vector<int> seen(3000);
  for (int i = 0; i < 3000; ++i) {
    if (i % 30 == 0) engine.push({writes(a)}, [&] { ++x; });
    engine.push({reads(a)}, [&, i] { seen[i] = x; });
  }
  engine.wait(a);
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(seen[i], (i / 30) + 1);
}

TEST_P(Order, AVariableNamedTwiceIsOneAccessThatCoversBoth) {
  int x = 1;
  engine.push({writes(a), writes(a)}, [&] { x *= 2; });
  engine.push({reads(a), writes(a), reads(a)}, [&] { x += 1; });
  engine.push({commutes(a), reads(a), commutes(a)}, [&] { x *= 10; });
  engine.wait(a);
  EXPECT_EQ(x, 30);
  EXPECT_EQ(a.version(), 3);

  engine.push({writes(a)}, fails("broken"));
  engine.push({reads(a), overwrites(a)}, [&] { x = 0; });
  EXPECT_THROW(engine.wait(a), OpError);
  EXPECT_EQ(x, 30);
}

TEST_P(Order, TwoThreadsMayNameVariablesInOppositeOrders) {
  int x = 0;
  int y = 0;
  on_threads(2, [&](int index) {
    const std::vector<Access> accesses = {writes(index == 0 ? a : b), writes(index == 0 ? b : a)};
    for (int i = 0; i < 100'000; ++i) engine.push(accesses, [&] { ++x, ++y; });
  });
  engine.wait_all();
  EXPECT_EQ(x, 200'000);
  EXPECT_EQ(y, 200'000);
}

TEST_P(Order, APushFromABodyJoinsTheEnd) {
  std::string log;
  Gate gate(engine, {writes(a)});
  engine.push({writes(a)}, [&] { engine.push({writes(a)}, [&] { log += "nested"; }); });
  engine.push({writes(a)}, [&] { log += "outer "; });
  gate.open();
  engine.wait_all();
  EXPECT_EQ(log, "outer nested");
}

TEST_P(Order, CommutingOperationsRunOneAtATimeBetweenTheirNeighbours) {
  const std::array<Var, 3> vars = {a, b, c};
  std::array<int, 3> counts{};
  std::vector<int> seen(20);
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 300; ++i) {
      engine.push({commutes(vars[i % 3]), commutes(vars[(i + 1) % 3])},
                  [&, i] { ++counts[i % 3], ++counts[(i + 1) % 3]; });
    }
    engine.push({reads(a)}, [&, round] { seen[round] = counts[0]; });
  }
  engine.wait_all();
  EXPECT_THAT(counts, Each(4000));
  for (int round = 0; round < 20; ++round) EXPECT_EQ(seen[round], 200 * (round + 1));
}

TEST_P(Order, ACommutingOperationOvertakesABlockedOne) {
  std::string log;
  Gate gate(engine, {writes(b)});
  engine.push({commutes(a), reads(b)}, [&] { log += "first"; });
  engine.push({commutes(a), writes(c)}, [&] { log += "second "; });
  engine.wait(c);
  gate.open();
  engine.wait(a);
  EXPECT_EQ(log, "second first");
}

TEST_P(Order, AnyCallableMayBeABody) {
  int sum = 0;
  std::array<int, 200> large{};
  large.back() = 10;
  struct alignas(256) Aligned {
    int* sum;
    void operator()() const {
      *sum += reinterpret_cast<std::uintptr_t>(this) % 256 == 0 ? 1000 : 0;
    }
  };
  engine.push({writes(a)}, [&, one = std::make_unique<int>(1)] { sum += *one; });
  engine.push({writes(a)}, [&, large] { sum += large.back(); });
  engine.push({writes(a)}, std::function<void()>([&] { sum += 100; }));
  engine.push({writes(a)}, Aligned{&sum});
  std::string name;
  engine.push({writes(a)}, [&](Context& ctx) { name = ctx.name(); },
              {.name = std::string(100, 'n')});
  engine.wait(a);
  EXPECT_EQ(sum, 1111);
  EXPECT_EQ(name, std::string(100, 'n'));
}

TEST_P(Order, ARefusedPushNamesTheCauseAndHasNoEffect) {
  struct ThrowsWhenCopied {
    ThrowsWhenCopied() = default;
    ThrowsWhenCopied(const ThrowsWhenCopied&) { throw std::runtime_error("no copy"); }
    void operator()() const {}
  };
  const ThrowsWhenCopied body;
  Engine other;
  EXPECT_THAT(thrown_by([&] { engine.push({writes(a), reads(Var())}, [] {}); }),
              AllOf(HasSubstr("empty"), HasSubstr("index 1")));
  EXPECT_THAT(thrown_by([&] { other.push({writes(a)}, [] {}); }),
              HasSubstr("\"a\" belongs to another engine"));
  EXPECT_THAT(thrown_by([&] { other.wait(a); }), HasSubstr("wait: "));
  EXPECT_THAT(thrown_by([&] { engine.push({writes(a)}, [] {}, {.device = Device::cpu(64)}); }),
              HasSubstr("cpu(64)"));
  const Access bad(a, static_cast<Mode>(7));
  EXPECT_THAT(thrown_by([&] { engine.push({bad}, [] {}); }), HasSubstr("the mode is 7"));
  EXPECT_THAT(thrown_by([&] { (void)engine.acquire({bad}); }), HasSubstr("the mode is 7"));
  EXPECT_THAT(thrown_by([&] { Graph(engine).add({bad}, [] {}); }), HasSubstr("the mode is 7"));
  EXPECT_EQ(thrown_by<std::runtime_error>([&] { engine.push({writes(a)}, body); }), "no copy");
  EXPECT_EQ(a.version(), 0);
  EXPECT_TRUE(engine.wait_for(a, 0s));
}

PLAIT_SWEEP(Release);

TEST_P(Release, ComesOnceAfterTheLastHandleAndTheLastOperation) {
  std::atomic<int> released = 0;
  int seen = -1;
  Gate gate(engine, {writes(a)});
  Var copy;
  {
    const Var var = engine.var("var", [&] { ++released; });
    engine.push({reads(a), reads(var)}, [&] { seen = released; });
    copy = var;
  }
  copy = {};
  gate.open();
  engine.wait_all();
  EXPECT_EQ(seen, 0);
  EXPECT_EQ(released, 1);
}

TEST_P(Release, MayPushButNotWaitAndWhatItThrowsIsReported) {
  bool pushed = false;
  std::string refusal;
  {
    const Var var = engine.var("var", [&] {
      engine.push({writes(a)}, [&] { pushed = true; });
      refusal = thrown_by([&] { engine.wait(a); });
      throw std::runtime_error("from the callback");
    });
    engine.push({writes(var)}, [var] {});
  }
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("from the callback"));
  EXPECT_TRUE(pushed);
  EXPECT_THAT(refusal, HasSubstr("cannot wait"));
}

TEST(Unwinding, ALongChainOfReleasesIsALoop) {
  Engine engine;
  int released = 0;
  Var last;
  for (int i = 0; i < 300'000; ++i) last = engine.var("", [&, held = last] { ++released; });
  last = {};
  EXPECT_EQ(released, 300'000);
}

TEST(Unwinding, ALongChainOfCompletionsIsALoop) {
  constexpr int count = 50'000;
  Engine engine({.schedule = Schedule::serial});
  std::vector<Completion> open(count + 1);
  for (int i = 0; i < count; ++i) {
    engine.push_async({}, [&, i, fire = OnDestroy([&, i] { open[i + 1](); })](Completion done) {
      open[i] = std::move(done);
    });
  }
  open[0]();
  EXPECT_FALSE(open[count - 1]);
  engine.wait_all();
}

TEST(Unwinding, AMillionOperationsBehindAHeldOneRunOrAreSkipped) {
#ifdef PLAIT_SANITIZED
  constexpr int length = 100'000;  // ThreadSanitizer needs half a minute for the million.
#else
  constexpr int length = 1'000'000;
#endif
  Engine engine({.max_pending = 2'000'000});
  const Var var = engine.var();
  int count = 0;
  for (const bool succeeds : {true, false}) {
    Gate gate(engine, {writes(var)});
    for (int i = 0; i < length; ++i) engine.push({writes(var)}, [&] { ++count; });
    succeeds ? gate.open() : gate.fail("first");
    EXPECT_THAT(thrown_by([&] { engine.wait(var); }), HasSubstr(succeeds ? "nothing" : "first"));
    EXPECT_EQ(count, length);
  }
}

PLAIT_SWEEP(Waits);

TEST_P(Waits, ReturnOnceTheClosuresAreDestroyed) {
  for (int i = 0; i < 2000; ++i) {
    bool destroyed = false;
    engine.push({reads(a)}, [flag = OnDestroy([&] { destroyed = true; })] {});
    i % 2 == 0 ? engine.wait(a) : engine.wait_all();
    ASSERT_TRUE(destroyed);
  }
}

TEST_P(Waits, TimeOutAndRunNoBodyWhenTimed) {
  Gate gate(engine, {writes(a)});
  std::thread::id runner;
  engine.push({writes(a)}, [&] { runner = std::this_thread::get_id(); });
  EXPECT_FALSE(engine.wait_for(a, 2ms));
  EXPECT_FALSE(engine.wait_for(a, -1s));
  gate.open();
  EXPECT_TRUE(engine.wait_for(a, std::chrono::hours::max()));
  EXPECT_NE(runner, std::this_thread::get_id());
}

TEST_P(Waits, ForEverythingCoverWhatBodiesAndDestructorsPush) {
  int depth = 0;
  std::function<void()> descend = [&] {
    if (++depth == 2000) return;
    engine.push({}, [later = OnDestroy([&] {
                       engine.push({}, descend,
                                   {.lane = depth % 100 == 0 ? Lane::copy : Lane::compute});
                     })] {});
  };
  engine.push({}, descend);
  engine.wait_all();
  EXPECT_EQ(depth, 2000);
}

TEST_P(Waits, ForEverythingEndThoughAnotherThreadKeepsWorkPending) {
  std::atomic<bool> stop = false;
  std::latch started(1);
  const std::jthread other([&] {
    Gate gate(engine, {});
    started.count_down();
    while (!stop) std::exchange(gate, Gate(engine, {})).open();
    gate.open();
  });
  started.wait();
  bool ran = false;
  engine.push({}, [&] { ran = true; });
  engine.wait_all();
  stop = true;
  EXPECT_TRUE(ran);
}

TEST_P(Waits, InAComputeOrCopyBodyThrowAtOnce) {
  Engine other;
  for (const Lane lane : {Lane::compute, Lane::copy}) {
    std::vector<std::string> errors;
    const auto body = [&] {
      errors = {thrown_by([&] { engine.wait(a); }),
                thrown_by([&] { engine.wait(b); }),
                thrown_by([&] { engine.wait_all(); }),
                thrown_by([&] { other.wait_all(); }),
                thrown_by([&] { (void)engine.wait_for(b, 1h); }),
                thrown_by([&] { (void)engine.acquire({reads(b)}); })};
    };
    engine.push({writes(a)}, body, {.lane = lane});
    engine.wait(a);
    ASSERT_EQ(errors.size(), 6);
    EXPECT_THAT(errors, Each(HasSubstr("cannot wait inside a compute")));
  }
}

TEST_P(Waits, InABlockingBodyWorkUnlessTheyDependOnIt) {
  int x = 0;
  std::vector<std::string> errors;
  const auto body = [&] {
    engine.push({writes(b)}, [&] { x = 1; });
    engine.wait(b);
    x *= 2;
    engine.push({reads(a), writes(c)}, [] {});
    errors = {thrown_by([&] { engine.wait(c); }), thrown_by([&] { engine.wait_all(); })};
    engine.push({commutes(a), writes(b)}, [] {});
    errors.push_back(thrown_by([&] { engine.wait(b); }));
  };
  engine.push({commutes(a)}, body, {.name = "waiter", .lane = Lane::blocking});
  engine.wait_all();
  EXPECT_EQ(x, 2);
  ASSERT_EQ(errors.size(), 3);
  EXPECT_THAT(errors, Each(AllOf(HasSubstr("would never end"), HasSubstr("\"waiter\""))));
}

TEST(Waiter, RunsOnlyWhatItDependsOn) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  const Var a = engine.var();
  const Var b = engine.var();
  const std::thread::id me = std::this_thread::get_id();
  std::atomic<int> unrelated_here = 0;
  Occupant occupant(engine);
  for (int i = 0; i < 500; ++i) {
    engine.push({}, [&] { unrelated_here += std::this_thread::get_id() == me ? 1 : 0; });
    engine.push({writes(b)}, [] {});
    engine.push({reads(b), writes(a)}, [] {});
    engine.wait(a);
  }
  EXPECT_EQ(unrelated_here, 0);
  occupant.leave();
  engine.wait_all();
}

PLAIT_SWEEP(Leases);

TEST_P(Leases, ComeInTurnAndHoldBackOnlyConflictingWork) {
  int x = 0;
  int read = 0;
  engine.push({writes(a)}, [&] { x = 1; });
  Lease lease = engine.acquire({reads(a)});
  engine.push({reads(a), writes(b)}, [&] { read = x; });
  engine.push({writes(a)}, [&] { x = 2; });
  engine.wait(b);
  EXPECT_FALSE(engine.wait_for(a, 2ms));
  EXPECT_EQ(x + read, 2);
  lease.release();
  engine.wait(a);
  EXPECT_EQ(x, 2);
}

TEST_P(Leases, MakeAWaitThatTheyBlockThrow) {
  {
    const Lease lease = engine.acquire({writes(a)});
    engine.push({reads(a), writes(b)}, [] {}, {.name = "middle"});
    EXPECT_THAT(thrown_by([&] { engine.wait(b); }),
                AllOf(HasSubstr("a lease that this thread holds"), HasSubstr("\"middle\"")));
    EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("lease"));
    EXPECT_THAT(thrown_by([&] { (void)engine.acquire({reads(a), writes(c)}); }),
                HasSubstr("acquire: "));
    engine.wait(c);
  }
  engine.wait(b);
}

TEST_P(Leases, TakenInOppositeOrdersByTwoThreadsThrowInOne) {
  std::latch both_hold(2);
  std::atomic<int> refused = 0;
  on_threads(2, [&](int index) {
    const Lease first = engine.acquire({writes(index == 0 ? a : b)});
    both_hold.arrive_and_wait();
    const std::string error =
        thrown_by([&] { (void)engine.acquire({writes(index == 0 ? b : a)}); });
    if (error.find("would never end") != std::string::npos) ++refused;
  });
  EXPECT_EQ(refused, 1);
}

TEST(Explain, GoesDownToTheOpenCompletionLeaseOrRunningBody) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  const Var a = engine.var("a");
  const Var b = engine.var("line\nbreak");
  EXPECT_EQ(engine.explain(b), "variable \"line\\nbreak\" is not waiting for anything");

  Occupant occupant(engine, {writes(a)});
  for (int i = 0; i < 100; ++i) engine.push({reads(a), writes(b)}, [] {}, {.name = "step"});
  EXPECT_THAT(engine.explain(b),
              AllOf(HasSubstr("waiting for 101 operations"), HasSubstr("\"step\" (pushed at "),
                    HasSubstr("order_test.cpp:"), HasSubstr("\"occupant\""),
                    HasSubstr("is running on cpu(0)")));
  occupant.leave();
  Lease lease = engine.acquire({writes(b)});
  EXPECT_THAT(engine.explain(b), AllOf(HasSubstr("a lease (acquired at "), HasSubstr("is held")));

  Engine serial({.schedule = Schedule::serial});
  const Var shared = serial.var();
  const Var out = serial.var();
  Gate gate(serial, {commutes(shared)});
  serial.push({commutes(shared), writes(out)}, [] {});
  EXPECT_THAT(serial.explain(out),
              AllOf(HasSubstr("\"gate\""), HasSubstr("completion is still open")));
  gate.fail("no disk");
  EXPECT_THROW(serial.wait(out), OpError);
  EXPECT_THAT(serial.explain(out), HasSubstr("no disk"));
}

}  // namespace
}  // namespace plait::testing
