// Failures, completions, cancellation and the engine's end.

#include <functional>
#include <stop_token>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Failure);

TEST_P(Failure, ReachesOnlyTrueDependantsAndIsThrownEveryTime) {
  const Var input = engine.var();
  bool dependant_ran = false;
  bool unrelated_ran = false;
  const unsigned line = std::source_location::current().line() + 1;
  engine.push({reads(input), writes(a)}, fails("disk full"), {.name = "load"});
  engine.push({reads(a), writes(b)}, [&] { dependant_ran = true; });
  engine.push({writes(input), writes(c)}, [&] { unrelated_ran = true; });
  engine.wait(c);
  for (const Var& var : {a, b, b}) {
    try {
      engine.wait(var);
      FAIL();
    } catch (const OpError& error) {
      EXPECT_EQ(error.operation(), "load");
      EXPECT_THAT(error.what(), AllOf(HasSubstr("\"load\""), HasSubstr("disk full"),
                                      HasSubstr("failure_test.cpp:" + std::to_string(line))));
      EXPECT_THROW(std::rethrow_exception(error.cause()), std::runtime_error);
    }
  }
  EXPECT_THROW((void)engine.wait_for(b, 1h), OpError);
  EXPECT_THROW((void)engine.acquire({reads(b), writes(c)}), OpError);
  EXPECT_FALSE(dependant_ran);
  EXPECT_TRUE(unrelated_ran);
  engine.wait(c);
  engine.wait_all();
}

TEST_P(Failure, IsHealedByAnOverwriteOrInPushOrderByClearing) {
  std::string log;
  engine.push({writes(a), writes(b), writes(c)}, fails("broken"));
  engine.push({writes(a)}, [&] { log += "partial"; });
  EXPECT_THROW(engine.wait(a), OpError);
  engine.push({overwrites(a)}, [] {});
  engine.wait(a);
  engine.acquire({overwrites(c)}).release();
  engine.wait(c);

  Gate gate(engine, {writes(a)});
  engine.push({reads(a), reads(b)}, [&] { log += "before"; });
  engine.clear_failure(b);
  engine.push({reads(b)}, [&] { log += "after"; });
  gate.open();
  engine.wait(b);
  EXPECT_EQ(log, "after");
  EXPECT_EQ(b.version(), 1);
}

TEST_P(Failure, WithoutAnOutputArrivesAtWaitAllEarliestFirstAndOnce) {
  Gate gate(engine, {writes(a)});
  engine.push({reads(a)}, [] { throw 7; });  // NOLINT(hicpp-exception-baseclass)
  for (int i = 0; i < 999; ++i) engine.push({writes(engine.var())}, fails("later"));
  gate.open();
  try {
    engine.wait_all();
    FAIL();
  } catch (const OpError& error) {
    EXPECT_THAT(error.what(), AllOf(HasSubstr("type int"), HasSubstr("999 more")));
    EXPECT_EQ(error.others(), 999);
    EXPECT_THROW(std::rethrow_exception(error.cause()), int);
  }
  engine.wait_all();
}

TEST_P(Failure, ThatWasReportedComesAgainIfItSkipsLaterWorkWithNoOutput) {
  Gate gate(engine, {writes(b)});
  engine.push({writes(a)}, fails("broken"));
  engine.push({reads(a), writes(c)}, [] {});
  engine.push({reads(a), reads(b)}, [] {});
  EXPECT_THROW(engine.wait(c), OpError);
  gate.open();
  engine.wait_all();
  engine.push({reads(a)}, [] {});
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("broken"));
}

TEST_P(Failure, IsShownToAnOperationThatRunsAlways) {
  std::vector<std::string> seen;
  const auto look = [&](Context& ctx) {
    seen.push_back(ctx.failure()
                       ? thrown_by<OpError>([&] { std::rethrow_exception(ctx.failure()); })
                       : "none");
  };
  engine.push({reads(a), writes(b)}, look, {.always = true});
  engine.push({writes(a)}, fails("broken"));
  engine.push({writes(a), writes(b)}, look, {.always = true});
  engine.wait(b);
  EXPECT_THAT(seen, ElementsAre("none", HasSubstr("broken")));
  EXPECT_THROW(engine.wait(a), OpError);
}

TEST_P(Failure, ByCancellationSkipsTheBodyAndWaitAllKeepsQuiet) {
  std::stop_source source;
  bool ran = false;
  Gate gate(engine, {writes(a)});
  engine.push({writes(a)}, [&] { ran = true; }, {.stop = source.get_token()});
  engine.push({reads(a), writes(b)}, [&] { ran = true; });
  source.request_stop();
  gate.open();
  engine.wait_all();
  EXPECT_THAT(thrown_by<OpError>([&] { engine.wait(b); }), HasSubstr("cancelled"));
  EXPECT_FALSE(ran);
}

TEST(Cancellation, IsSeenByARunningBody) {
  Engine engine({.schedule = Schedule::parallel});
  const Var var = engine.var();
  std::stop_source source;
  std::latch running(1);
  const auto body = [&](Context& ctx) {
    running.count_down();
    while (!ctx.stop_requested()) std::this_thread::yield();
    throw Cancelled();
  };
  engine.push({writes(var)}, body, {.stop = source.get_token()});
  running.wait();
  source.request_stop();
  engine.wait_all();
  EXPECT_THROW(engine.wait(var), OpError);
}

PLAIT_SWEEP(Async);

TEST_P(Async, EndsOnceWhateverItsBodyDoesWithTheCompletion) {
  const auto outcome = [&](auto body) {
    int destroyed = 0;
    const Var var = engine.var();
    engine.push_async({writes(var)}, [body, flag = OnDestroy([&] { ++destroyed; })](
                                         Completion done) { body(std::move(done)); });
    std::string error = thrown_by<OpError>([&] { engine.wait(var); });
    EXPECT_EQ(destroyed, 1);
    return error;
  };
  const auto late = std::make_exception_ptr(std::runtime_error("late"));
  EXPECT_THAT(outcome([](Completion) {}), HasSubstr("dropped"));
  EXPECT_THAT(outcome([](Completion) { fails("thrown")(); }), HasSubstr("thrown"));
  EXPECT_THAT(outcome([](Completion done) { done(), fails("thrown")(); }), HasSubstr("thrown"));
  EXPECT_THAT(outcome([&](Completion done) { done.fail(late), fails("thrown")(); }),
              HasSubstr("thrown"));
  EXPECT_THAT(outcome([&](Completion done) { done.fail(late), done(); }), HasSubstr("late"));
  EXPECT_THAT(outcome([&](Completion done) { done(), done.fail(late); }), HasSubstr("nothing"));
  EXPECT_THAT(outcome([](Completion done) { done.fail(nullptr); }), HasSubstr("no cause"));
  EXPECT_THAT(outcome([](Completion done) { (void)std::move(done).share(); }),
              HasSubstr("dropped"));
}

TEST_P(Async, MayBeCompletedByForeignThreadsRacingWithTheBody) {
  int x = 0;
  std::vector<std::jthread> threads;
  std::mutex mutex;
  for (int i = 0; i < 100; ++i) {
    engine.push_async({writes(a)}, [&](Context&, Completion done) {
      ++x;
      const std::function<void()> callback = std::move(done).share();
      const std::lock_guard lock(mutex);
      threads.emplace_back(callback);
      threads.emplace_back(callback);
    });
    engine.push({writes(a)}, [&] { ++x; });
  }
  engine.wait(a);
  EXPECT_EQ(x, 200);
}

TEST_P(Async, ThatThrowsStillWaitsForItsCompletion) {
  std::promise<Completion> promise;
  engine.push_async({writes(a)}, [&](Completion done) {
    promise.set_value(std::move(done));
    throw std::runtime_error("thrown");
  });
  Completion done = promise.get_future().get();
  EXPECT_FALSE(engine.wait_for(a, 2ms));
  done();
  EXPECT_THAT(thrown_by([&] { engine.wait(a); }), HasSubstr("thrown"));
}

using End = ::testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, End, ::testing::ValuesIn(schedules),
                         [](const auto& test) { return test.param; });

TEST_P(End, FinishesTheWorkThatCanRun) {
  int count = 0;
  int released = 0;
  {
    Engine engine(options_for(GetParam()));
    const Var var = engine.var("", [&] { ++released; });
    for (int i = 0; i < 3000; ++i) {
      engine.push({writes(var)}, [&, var] { engine.push({writes(var)}, [&] { ++count; }); },
                  {.lane = static_cast<Lane>(i % 3)});
    }
  }
  EXPECT_EQ(count, 3000);
  EXPECT_EQ(released, 1);
}

TEST_P(End, FailsWhatAwaitsACompletionOrLeaseWhoseMemoryLivesOn) {
  auto engine = std::make_unique<Engine>(options_for(GetParam()));
  std::atomic<int> released = 0;
  std::atomic<int> ran = 0;
  Var a = engine->var("a", [&] { ++released; });
  Var b = engine->var("b", [&] { ++released; });
  Var survivor = engine->var("survivor", [&] { ++released; });
  Gate gate(*engine, {writes(a), commutes(survivor)});
  Lease lease = engine->acquire({reads(b)});
  engine->push({overwrites(a)}, [&] { ++ran; }, {.name = "behind the gate", .always = true});
  engine->push({commutes(survivor)}, [&] { ++ran; });
  engine->push({writes(b)}, [&] { ++ran; }, {.name = "behind the lease"});
  std::string woken;
  std::latch waiting(1);
  const auto waiter = [&, &same = *engine] {
    waiting.count_down();
    woken = thrown_by([&] { same.wait(survivor); });
  };
  if (GetParam() != "serial") {
    engine->push({}, waiter, {.lane = Lane::blocking});
    waiting.wait();
  }
  a = b = {};

  ::testing::internal::CaptureStderr();
  engine.reset();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("\"behind the lease\""));
  EXPECT_THAT(woken, HasSubstr(GetParam() == "serial" ? "" : "the engine ended"));
  EXPECT_EQ(ran, 0);
  EXPECT_EQ(released, 0);
  gate.open();
  lease.release();
  EXPECT_EQ(released, 2);
  survivor = {};
  EXPECT_EQ(released, 3);
}

TEST_P(End, PrintsOnlyTheFailuresThatNoWaitReported) {
  ::testing::internal::CaptureStderr();
  {
    Engine engine(options_for(GetParam()));
    const Var var = engine.var();
    engine.push({writes(var)}, fails("was seen"));
    EXPECT_THROW(engine.wait(var), OpError);
    engine.push({}, fails("was missed"));
  }
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("was missed"), Not(HasSubstr("was seen"))));
}

TEST_P(End, MayComeFromOneOfItsOwnOperations) {
  auto engine = std::make_shared<Engine>(options_for(GetParam()));
  const Var var = engine->var();
  std::promise<void> promise;
  const std::future<void> later_work = promise.get_future();
  Gate gate(*engine, {writes(var)});
  engine->push({writes(var)}, [engine] {});
  engine->push({writes(var)}, [signal = std::move(promise)]() mutable { signal.set_value(); });
  engine.reset();
  gate.open();
  EXPECT_EQ(later_work.wait_for(1min), std::future_status::ready);
}

TEST(Always, ThrowingTheInputsFailurePassesItOnAndAddsNone) {
  Engine engine;
  const Var var = engine.var();
  engine.push({writes(var)}, fails("first"), {.name = "origin"});
  const std::string first = thrown_by([&] { engine.wait(var); });
  for (int i = 0; i < 3; ++i) {
    engine.push({writes(var)}, [](Context& context) { std::rethrow_exception(context.failure()); },
                {.always = true});
  }
  EXPECT_EQ(thrown_by([&] { engine.wait_all(); }), "nothing was thrown");
  EXPECT_EQ(thrown_by([&] { engine.wait(var); }), first);
}

}  // namespace
}  // namespace plait::testing
