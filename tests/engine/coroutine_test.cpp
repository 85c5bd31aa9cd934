// Bodies that suspend, and values in other libraries' coroutines.

#include <coroutine>
#include <future>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(Suspending);

/// Another library's awaitable, which hands its coroutine to the test.
struct Parked : std::suspend_always {
  void await_suspend(std::coroutine_handle<> frame) const { handed->set_value(frame); }
  std::promise<std::coroutine_handle<>>* handed;
};

/// Another library's coroutine, which starts at once.
struct Eager {
  struct promise_type {
    Eager get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Eager read_into(Value<std::string> value, std::string* text) {
  try {
    *text = co_await value;
  } catch (const OpError& error) {
    *text = error.what();
  }
}

Task<int> count_down(int n) {
  if (n == 0) co_return 0;
  const Task<int> rest = count_down(n - 1);
  co_return 1 + co_await rest;
}

Value<int> submit_fibonacci(Engine& engine, int n) {
  return engine.submit([&engine, n]() -> Task<int> {
    if (n < 2) co_return n;
    const Value<int> left = submit_fibonacci(engine, n - 1);
    const Value<int> right = submit_fibonacci(engine, n - 2);
    const int first = co_await left;
    co_return first + co_await right;
  });
}

TEST_P(Suspending, TasksAwaitTheResultsOfTasks) {
  EXPECT_EQ(submit_fibonacci(engine, 13).get(), 233);
}

TEST_P(Suspending, ATaskKeepsItsAccessesClosureAndContextButNoThread) {
  const Value<std::string> log = engine.value(std::string());
  std::promise<std::coroutine_handle<>> handed;
  const auto body = [&, word = std::string(40, 'x')](Context& context, std::string& s) -> Task<> {
    const Parked parked{{}, &handed};
    co_await parked;
    s += word.substr(39) + std::string(context.name()) + (context.worker() >= 0 ? "" : "?");
  };
  engine.submit({.name = "task"}, body, writes(log));
  engine.submit([](std::string& s) { s += '!'; }, writes(log));
  const std::coroutine_handle<> frame = handed.get_future().get();
  EXPECT_EQ(engine.submit([] { return 1; }).get(), 1);
  EXPECT_FALSE(engine.wait_for(log, 0s));
  frame.resume();
  EXPECT_EQ(log.get(), "xtask!");
}

TEST_P(Suspending, AnAwaitCopiesInPushOrderAndThenHoldsNothing) {
  const Value<std::string> text = engine.value(std::string("a"));
  const auto body = [&]() -> Task<std::string> {
    std::string seen;
    for (int i = 0; i < 3; ++i) {
      engine.submit([](std::string& s) { s += 'b'; }, writes(text));
      seen += co_await text;
    }
    co_return seen;
  };
  EXPECT_EQ(engine.submit({.lane = Lane::blocking}, body).get(), "ababbabbb");
}

TEST_P(Suspending, PushRunsATaskToo) {
  int result = 0;
  engine.push({writes(a)}, [&]() -> Task<int> { co_return result = co_await count_down(100'000); });
  engine.wait(a);
  EXPECT_EQ(result, 100'000);
}

TEST_P(Suspending, AnAwaitedFailureIsThrownAndCountsAsReported) {
  const Value<void> bad = engine.submit(fails("no"));
  const auto caught = engine.submit([&]() -> Task<std::string> {
    try {
      co_await bad;
    } catch (const OpError& error) {
      co_return error.what();
    }
    co_return "nothing was thrown";
  });
  EXPECT_THAT(caught.get(), HasSubstr("failed: no"));
  engine.wait_all();
  const auto passed_on = engine.submit([&]() -> Task<> { co_await bad; }, writes(a));
  EXPECT_THROW(engine.wait(a), OpError);
  EXPECT_THROW(engine.submit([]() -> Task<> { co_return; }, reads(passed_on)).get(), OpError);
}

TEST_P(Suspending, AnAwaitThatDependsOnItsOwnOperationThrows) {
  const Value<int> n = engine.value(0);
  const auto direct = engine.submit([&](int&) -> Task<> { co_await n; }, writes(n));
  EXPECT_THAT(thrown_by<OpError>([&] { direct.get(); }),
              HasSubstr("co_await: this would never end"));

  const auto through_a_writer = [&]() -> Task<> {
    const Value<void> writer = engine.submit([] {}, writes(a));
    co_await writer;
  };
  EXPECT_THAT(thrown_by<OpError>([&] { engine.submit(through_a_writer, reads(a)).get(); }),
              HasSubstr("would never end"));

  Gate gate(engine, {writes(b)});
  Value<void> second;
  const Value<void> first = engine.submit([&]() -> Task<> { co_await second; }, reads(b));
  second = engine.submit([&]() -> Task<> { co_await first; }, reads(b));
  gate.open();
  EXPECT_THAT(thrown_by<OpError>([&] { first.get(); }), HasSubstr("would never end"));
  EXPECT_THROW(second.get(), OpError);
}

TEST_P(Suspending, AnotherLibrarysCoroutineAwaitsAValue) {
  const Value<std::string> good = engine.value(std::string("ready"));
  const Value<std::string> bad = engine.value(std::string());
  Gate opens(engine, {writes(good)});
  Gate breaks(engine, {writes(bad)});
  std::array<std::string, 3> texts;
  read_into(good, texts.data());
  read_into(good, &texts[1]);
  read_into(bad, &texts[2]);
  engine.submit([](std::string& s) { s = "too late"; }, writes(good));
  opens.open();
  breaks.fail("broken");
  engine.wait_all();
  EXPECT_THAT(texts, ElementsAre("ready", "ready", HasSubstr("broken")));
}

TEST_P(Suspending, ChildrenRunWhileTheirTaskIsSuspended) {
  const Value<int> n = engine.value(3);
  Gate gate(engine, {writes(n)});
  const auto body = [&](Context& context) -> Task<int> {
    TaskGroup group(context);
    group.run([&] { gate.open(); });
    co_return co_await n;
  };
  EXPECT_EQ(engine.submit(body).get(), 3);
}

TEST_P(Suspending, ATaskMayAwaitAValueOfAnotherEngine) {
  auto other = std::make_unique<Engine>();
  std::promise<std::coroutine_handle<>> handed;
  Value<std::string> text = other->value(std::string("far"));
  const Value<std::string> result = engine.submit([&]() -> Task<std::string> {
    std::string copy = co_await text;
    const Parked parked{{}, &handed};
    co_await parked;
    co_return copy;
  });
  const std::coroutine_handle<> frame = handed.get_future().get();
  text = {};
  other = nullptr;
  EXPECT_THAT(engine.explain(result), HasSubstr("1 operation"));
  frame.resume();
  EXPECT_EQ(result.get(), "far");
}

TEST(Suspended, TasksDoNotCountAsPending) {
  Engine engine({.max_pending = 64, .schedule = Schedule::serial});
  const Value<int> n = engine.value(2);
  Gate gate(engine, {writes(n)});
  int total = 0;
  for (int i = 0; i < 300; ++i) {
    engine.submit([&]() -> Task<> {
      const int term = co_await n;
      total += term;
    });
  }
  EXPECT_EQ(engine.stats().throttled, 0s);
  gate.open();
  engine.wait_all();
  EXPECT_EQ(total, 600);
}

TEST(Suspended, ATaskIsExplainedAndTraced) {
  Engine engine({.schedule = Schedule::serial});
  const Value<int> n = engine.value(1);
  engine.start_trace();
  Gate gate(engine, {writes(n)});
  const auto waits = engine.submit({.name = "waits"}, [&]() -> Task<int> { co_return co_await n; });
  EXPECT_THAT(engine.explain(waits), AllOf(HasSubstr("\"waits\""), HasSubstr("\"gate\"")));
  std::promise<std::coroutine_handle<>> handed;
  const auto parks = engine.submit([&]() -> Task<> {
    const Parked parked{{}, &handed};
    co_await parked;
  });
  EXPECT_THAT(engine.explain(parks), HasSubstr("is suspended in a co_await"));
  handed.get_future().get().resume();
  gate.open();
  engine.wait_all();
  EXPECT_THAT(engine.stop_trace().summary(), HasSubstr("waits"));
}

TEST(Suspended, TheEnginesEndFailsATaskAndFreesItsFrameWhenItIsWoken) {
  const auto held = std::make_shared<int>();
  std::promise<std::coroutine_handle<>> handed;
  std::string text;
  Value<void> parked;
  Value<void> waiting;
  ::testing::internal::CaptureStderr();
  {
    Engine engine;
    const Value<std::string> value = engine.value(std::string());
    const auto park = [&](std::string&) -> Task<> {
      const auto local = held;  // NOLINT(performance-unnecessary-copy-initialization)
      const Parked forever{{}, &handed};
      co_await forever;
      ADD_FAILURE();
    };
    parked = engine.submit(park, writes(value));
    waiting = engine.submit([value, held]() -> Task<> { co_await value; });
    read_into(value, &text);
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(text, HasSubstr("the engine ended while it was suspended"));
  EXPECT_THROW(waiting.get(), OpError);
  EXPECT_EQ(held.use_count(), 2);
  handed.get_future().get().resume();
  EXPECT_EQ(held.use_count(), 1);
}

}  // namespace
}  // namespace plait::testing
