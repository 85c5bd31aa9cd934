// Scopes: joining, failures, cancellation and limits.

#include <functional>
#include <future>
#include <optional>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Scopes);

constexpr auto nothing = [] {};

/// Pushes an async operation, and returns its completion once its body has run.
Completion open_in(Scope& scope, AccessList accesses = {}) {
  std::promise<Completion> promise;
  std::future<Completion> future = promise.get_future();
  scope.push_async(accesses, [kept = std::move(promise)](Completion done) mutable {
    kept.set_value(std::move(done));
  });
  return future.get();
}

TEST_P(Scopes, WaitCoversItsOwnOperationsAndWhatTheyPush) {
  Gate outside(engine, {writes(a)});
  engine.push({writes(b)}, fails("not ours"));
  Scope scope(engine);
  std::atomic<int> ran = 0;
  const std::function<void(int)> split = [&](int depth) {
    ++ran;
    for (int i = 0; i < 2 && depth != 0; ++i) scope.push({}, [&, depth] { split(depth - 1); });
  };
  split(6);
  const Value<int> task = scope.submit([&]() -> Task<int> {
    const Value<int> inner = scope.submit([] { return 41; });
    co_return co_await inner + 1;
  });
  scope.wait();
  EXPECT_EQ(ran, 127);
  EXPECT_TRUE(engine.wait_for(task, 0s));
  EXPECT_EQ(task.get(), 42);
  outside.open();
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("not ours"));
}

TEST_P(Scopes, WaitThrowsTheEarliestFailureAndReportsAll) {
  Gate gate(engine, {writes(a)});
  Scope scope(engine);
  scope.push({reads(a)}, fails("first"));
  scope.push({writes(b)}, fails("second"));
  EXPECT_TRUE(engine.wait_for(c, 0s));
  engine.push({reads(b)}, [&] { gate.open(); }, {.always = true});
  EXPECT_THAT(thrown_by<OpError>([&] { scope.wait(); }), AllOf(HasSubstr("first"), HasSubstr("1")));
  EXPECT_THAT(thrown_by<OpError>([&] { scope.wait(); }), HasSubstr("first"));
  engine.wait_all();
}

TEST_P(Scopes, AFailureThatItDidNotThrowIsLeftForWaitAll) {
  Scope(engine).push({}, fails("unseen"));
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("unseen"));
}

TEST_P(Scopes, LaterPushesThrowExceptThoseWithAlways) {
  engine.push({writes(a)}, fails("bad input"));
  Scope scope(engine);
  scope.push({reads(a), writes(b)}, nothing);
  EXPECT_THROW(engine.wait(b), OpError);
  EXPECT_THAT(thrown_by<OpError>([&] { scope.submit(nothing, writes(c)); }),
              HasSubstr("bad input"));
  EXPECT_EQ(c.version(), 0);
  EXPECT_EQ(scope.submit({.always = true}, [] { return 1; }, reads(b)).get(), 1);
}

TEST_P(Scopes, APushThrowsTheEarliestFailureEvenIfThatComesLast) {
  Scope scope(engine);
  Completion slow = open_in(scope);
  scope.push({writes(a)}, fails("second"));
  EXPECT_THROW(engine.wait(a), OpError);
  // This runs only once the push has begun to wait.
  engine.push({}, [&] { slow.fail(std::make_exception_ptr(Error("first"))); },
              {.lane = Lane::main_thread});
  EXPECT_THAT(thrown_by<OpError>([&] { scope.push({}, nothing); }), HasSubstr("first"));
}

TEST(Scope, APushWaitsForAnEarlierComputeBodyHoweverLong) {
  Engine engine({.threads = 2, .schedule = Schedule::parallel});
  std::promise<void> thrown;
  std::latch started(1);
  Scope scope(engine);
  scope.push({}, [&] {
    started.count_down();
    (void)thrown.get_future().wait_for(1200ms);
    throw Error("first");
  });
  started.wait();
  EXPECT_THROW(scope.submit({.lane = Lane::blocking}, fails("second")).get(), OpError);
  EXPECT_THAT(thrown_by<OpError>([&] { scope.push({}, nothing); }), HasSubstr("first"));
  thrown.set_value();
}

TEST(Scope, AnEarlierFailureThatAPushCouldNotWaitForIsLeftForWaitAll) {
  Engine engine;
  {
    Scope scope(engine);
    Completion open = open_in(scope);
    EXPECT_THROW(scope.submit(fails("second")).get(), OpError);
    EXPECT_THAT(thrown_by<OpError>([&] { scope.push({}, nothing); }), HasSubstr("second"));
    open.fail(std::make_exception_ptr(Error("first")));
  }
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("first"));
}

/// Pushes an operation whose own second push throws, since its first has failed.
void push_refused_parent(Scope& scope) {
  scope.push({}, [&scope]() -> Task<void> {
    const Value<void> child = scope.submit({.name = "child"}, fails("no such file"));
    const Value<void> after = scope.submit({.always = true}, nothing, reads(child));
    co_await after;
    scope.push({}, nothing);
  });
}

TEST_P(Scopes, AFailureThatOnlyItsOwnBodiesSawIsLeftForWaitAll) {
  {
    Scope scope(engine);
    push_refused_parent(scope);
  }
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("no such file"));
}

TEST_P(Scopes, WaitThrowsTheCauseAndNotTheBodyWhosePushItStopped) {
  Scope scope(engine);
  push_refused_parent(scope);
  try {
    scope.wait();
    ADD_FAILURE();
  } catch (const OpError& error) {
    EXPECT_EQ(error.operation(), "child");
  }
  engine.wait_all();
}

TEST_P(Scopes, CancelSkipsWhatHasNotStartedButForAlways) {
  Gate gate(engine, {writes(a)});
  const Value<int> total = engine.value(0);
  const std::stop_source own;
  Scope scope(engine);
  bool cleaned = false;
  scope.push({reads(a), writes(b)}, [] { ADD_FAILURE(); }, {.stop = own.get_token()});
  scope.submit([](int&) { ADD_FAILURE(); }, reads(a), reduces(total, std::plus{}));
  scope.push({reads(b)}, [&](Context& context) { cleaned = context.stop_requested(); },
             {.always = true});
  scope.cancel();
  gate.open();
  EXPECT_THAT(thrown_by<OpError>([&] { scope.wait(); }), HasSubstr("cancelled"));
  EXPECT_TRUE(cleaned);
  engine.wait_all();
}

TEST_P(Scopes, AFailureComesBeforeAnEarlierCancellation) {
  Gate gate(engine, {writes(a)});
  Scope scope(engine);
  scope.push({reads(a)}, nothing);
  EXPECT_THROW(scope.submit(fails("the cause")).get(), OpError);
  scope.cancel();
  gate.open();
  EXPECT_THAT(thrown_by<OpError>([&] { scope.wait(); }), HasSubstr("the cause"));
}

TEST_P(Scopes, AnExceptionCancelsAndJoins) {
  bool ended = false;
  const auto job = [&] {
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
    std::latch started(1);
    Scope scope(engine);
    scope.push_async({writes(a)}, [&](Context& context, Completion done) {
      on_stop.emplace(context.stop_token(), [&, finish = std::move(done).share()] {
        engine.push({}, [&, finish] { ended = true, finish(); });
      });
      started.count_down();
    });
    scope.push({writes(a)}, [] { ADD_FAILURE(); });
    started.wait();
    throw Error("the caller's own");
  };
  EXPECT_EQ(thrown_by(job), "the caller's own");
  EXPECT_TRUE(ended);
}

TEST_P(Scopes, ALimitBoundsWhatIsPendingFromAllThreads) {
  std::atomic<int> pushed = 0;
  std::atomic<int> ran = 0;
  Scope scope(engine, {.limit = 3});
  on_threads(3, [&](int) {
    for (int i = 0; i < 100; ++i) {
      scope.push({commutes(a)}, [&] { ++ran; });
      const int so_far = ++pushed;
      ASSERT_LE(so_far - ran, 3);
    }
  });
  scope.wait();
  EXPECT_EQ(ran, 300);
}

TEST_P(Scopes, AnyOperationsEndMakesRoomAndARefusedPushTakesNone) {
  Scope scope(engine, {.limit = 2});
  Completion oldest = open_in(scope);
  EXPECT_THROW(scope.push({reads(Var())}, nothing), Error);
  int ran = 0;
  for (int i = 0; i < 20; ++i) scope.push({writes(a)}, [&] { ++ran; });
  oldest();
  scope.wait();
  EXPECT_EQ(ran, 20);
}

TEST(Scope, APushAtTheLimitRunsNoBodyUnlessPushersHelp) {
  Engine engine({.schedule = Schedule::parallel, .pusher_helps = false});
  std::atomic<bool> pushing = true;
  Scope scope(engine, {.limit = 4});
  const auto body = [&, pusher = std::this_thread::get_id()] {
    EXPECT_FALSE(pushing && std::this_thread::get_id() == pusher);
  };
  for (int i = 0; i < 2000; ++i) scope.push({}, body);
  pushing = false;
}

TEST_P(Scopes, ItsOwnBodiesNeverWaitForRoom) {
  Scope scope(engine, {.limit = 1});
  std::atomic<int> ran = 0;
  for (const Lane lane : {Lane::compute, Lane::blocking})
    scope.push({}, [&] { scope.push({}, [&] { ++ran; }); }, {.lane = lane});
  scope.wait();
  EXPECT_EQ(ran, 2);
}

TEST_P(Scopes, APushThatCouldNeverHaveRoomThrows) {
  Scope scope(engine, {.limit = 2});
  const Lease lease = engine.acquire({writes(a)});
  scope.push({reads(a)}, nothing);
  for (int i = 0; i < 5; ++i) scope.push({}, nothing);
  scope.push({reads(a)}, nothing);
  EXPECT_THAT(thrown_by([&] { scope.push({}, nothing); }), HasSubstr("a lease that this thread"));
  EXPECT_THAT(thrown_by([&] { scope.wait(); }), HasSubstr("a lease that this thread"));
}

TEST_P(Scopes, OneThatCannotBeJoinedRunsNothingAfterItsEnd) {
  Lease lease = engine.acquire({writes(a)});
  ::testing::internal::CaptureStderr();
  Scope(engine).push({writes(a)}, [] { ADD_FAILURE(); }, {.always = true});
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("~Scope: this would never end"));
  lease.release();
  EXPECT_THAT(thrown_by([&] { engine.wait(a); }), HasSubstr("cancelled"));
}

TEST_P(Scopes, OnlyABlockingBodyMayMakeOne) {
  const auto job = [&] {
    int ran = 0;
    Scope scope(engine, {.limit = 2});
    for (int i = 0; i < 10; ++i) scope.push({writes(a)}, [&] { ++ran; });
    scope.wait();
    return ran;
  };
  EXPECT_EQ(engine.submit({.lane = Lane::blocking}, job).get(), 10);
  EXPECT_THAT(thrown_by([&] { engine.submit(job).get(); }), HasSubstr("use a TaskGroup"));
}

TEST(Scope, TheEnginesEndReleasesABodyThatWaitsForRoom) {
  std::optional<Engine> own(std::in_place, EngineOptions{.schedule = Schedule::parallel});
  Scope scope(*own, {.limit = 1});
  const Completion open = open_in(scope);
  ::testing::internal::CaptureStderr();
  const auto pusher = own->submit({.lane = Lane::blocking}, [&] { scope.push({}, nothing); });
  own.reset();
  (void)::testing::internal::GetCapturedStderr();
  EXPECT_THAT(thrown_by([&] { pusher.get(); }), HasSubstr("the engine ended"));
}

TEST(Scope, MayOutliveItsEngine) {
  std::optional<Engine> engine(std::in_place);
  Scope scope(*engine, {.limit = 1});
  const Completion open = open_in(scope);
  ::testing::internal::CaptureStderr();
  engine.reset();
  (void)::testing::internal::GetCapturedStderr();
  EXPECT_THAT(thrown_by([&] { scope.wait(); }), HasSubstr("the engine ended"));
}

}  // namespace
}  // namespace plait::testing
