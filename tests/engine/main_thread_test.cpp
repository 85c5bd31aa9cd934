// The main thread's lane.

#include <functional>
#include <optional>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

PLAIT_SWEEP(MainThread);

const PushOptions on_main = {.name = "draw", .lane = Lane::main_thread};

/// A body that counts its calls on the thread that made it.
struct CountHere {
  void operator()() const { *count += std::this_thread::get_id() == home ? 1 : 1000; }

  int* count;
  std::thread::id home = std::this_thread::get_id();
};

TEST_P(MainThread, RunsInEveryKindOfWait) {
  const std::vector<std::function<void()>> waits = {
      [&] { engine.wait(b); },
      [&] { engine.wait_all(); },
      [&] { (void)engine.acquire({reads(b)}); },
      [&] { EXPECT_TRUE(engine.wait_for(b, 100s)); },
      [&] {
        while (!engine.wait_for(b, 0s)) std::this_thread::yield();
      },
      [&] {
        while (!engine.wait_all_for(0s)) std::this_thread::yield();
      },
      [&] { engine.submit({.lane = Lane::blocking}, [&] { engine.wait(b); }).get(); }};
  for (const auto& wait : waits) {
    int count = 0;
    for (int i = 0; i < 10; ++i) {
      engine.push({writes(a)}, [] {}, {.lane = i % 2 == 0 ? Lane::compute : Lane::blocking});
      engine.push({reads(a), writes(b)}, CountHere{&count}, on_main);
    }
    wait();
    EXPECT_EQ(count, 10);
  }
}

TEST_P(MainThread, RunsWhileAPushIsHeldBackAndAtTheEnginesEnd) {
  int count = 0;
  {
    EngineOptions options = options_for(GetParam());
    options.max_pending = 4;
    Engine small(options);
    for (int i = 0; i < 50; ++i) small.push({}, CountHere{&count}, on_main);
    EXPECT_GE(count, 46);
    Scope scope(small, {.limit = 1});
    for (int i = 0; i < 50; ++i) scope.push({}, CountHere{&count}, on_main);
    scope.wait();
    std::jthread([&, body = CountHere{&count}] { small.push({}, body, on_main); }).join();
  }
  EXPECT_EQ(count, 101);
}

TEST_P(MainThread, RunMainThreadRunsWhatIsReadyAndExplainSaysSo) {
  int count = 0;
  Gate gate(engine, {writes(a)});
  engine.push({writes(a)}, CountHere{&count}, on_main);
  engine.push({writes(a)}, CountHere{&count}, on_main);
  EXPECT_EQ(engine.run_main_thread(), 0);
  std::jthread([&] {
    gate.open();
    while (engine.explain(a).find("calls run_main_thread") == std::string::npos)
      std::this_thread::yield();
    EXPECT_FALSE(engine.wait_for(a, 1ms));
    EXPECT_THAT(thrown_by([&] { engine.run_main_thread(); }), HasSubstr("not the thread"));
  }).join();
  EXPECT_EQ(engine.run_main_thread(), 2);
  EXPECT_EQ(count, 2);
}

TEST_P(MainThread, ABodyThatPushesItselfAgainDoesNotKeepTheThread) {
  int left = 3;
  const std::function<void()> tick = [&] {
    if (--left != 0) engine.push({}, tick, on_main);
  };
  std::jthread([&] { engine.push({}, tick, on_main); }).join();
  for (const int expected : {1, 1, 1, 0}) EXPECT_EQ(engine.run_main_thread(), expected);
}

TEST_P(MainThread, AnEventLoopIsToldOfAllWork) {
  std::atomic<int> calls = 0;
  EngineOptions options = options_for(GetParam());
  options.on_main_thread_ready = [&] { ++calls, calls.notify_one(); };
  Engine own(options);
  const Var scene = own.var();
  int count = 0;
  Graph frame(own);
  frame.add({writes(scene)}, CountHere{&count}, on_main);
  frame.add({writes(scene)}, [] {});
  frame.add({reads(scene)}, CountHere{&count}, on_main);
  const std::jthread pusher([&] {
    for (int i = 0; i < 5; ++i) frame.run();
  });
  for (int seen = 0, ran = 0; ran != 10; ran += static_cast<int>(own.run_main_thread())) {
    calls.wait(seen);
    seen = calls;
  }
  EXPECT_EQ(count, 10);
}

TEST_P(MainThread, ATaskGoesOnThereAndMayShareLoops) {
  int count = 0;
  const CountHere here{&count};
  const Value<int> sum = engine.submit(on_main, [&](Context& context) -> Task<int> {
    here();
    const Value<int> loaded = engine.submit({.lane = Lane::blocking}, [] { return 2; });
    std::atomic<int> total = co_await loaded;
    here();
    context.parallel_for(40, 1, [&](std::int64_t, std::int64_t) { ++total; });
    co_return total.load();
  });
  EXPECT_EQ(sum.get(), 42);
  EXPECT_EQ(count, 2);
}

TEST_P(MainThread, BodiesFailAreCancelledAndCannotWait) {
  const auto thrown = [&](const PushOptions& options, const auto& body) {
    return thrown_by<OpError>([&] { engine.submit(options, body).get(); });
  };
  EXPECT_THAT(thrown(on_main, fails("no window")), HasSubstr("no window"));
  EXPECT_THAT(thrown(on_main, [&] { engine.wait(a); }), HasSubstr("cannot wait"));
  EXPECT_THAT(thrown(on_main, [&] { engine.run_main_thread(); }), HasSubstr("inside a body"));
  std::stop_source stop;
  stop.request_stop();
  EXPECT_THAT(thrown({.lane = Lane::main_thread, .stop = stop.get_token()}, [] {}),
              HasSubstr("cancelled"));
}

TEST_P(MainThread, OperationsFailOnceItHasEnded) {
  std::optional<Engine> own;
  Value<void> suspended;
  Value<void> queued;
  std::optional<Gate> gate;
  Value<int> input;
  const auto ended = [](const Value<void>& value) {
    EXPECT_THAT(thrown_by<OpError>([&] { value.get(); }),
                HasSubstr("main thread, which has ended"));
  };
  std::jthread([&] {
    input = own.emplace(options_for(GetParam())).value(1);
    gate.emplace(*own, AccessList{writes(input)});
    suspended = own->submit(on_main, [&]() -> Task<void> { co_await input; });
    own->run_main_thread();
    std::jthread([&] { queued = own->submit(on_main, [] {}); }).join();
  }).join();
  ended(queued);
  ended(own->submit(on_main, [] {}));
  gate->open();
  ended(suspended);
}

TEST_P(MainThread, AnEngineThatEndsOnAnotherThreadFailsThem) {
  std::optional<Engine> own(std::in_place, options_for(GetParam()));
  Value<void> queued;
  ::testing::internal::CaptureStderr();
  std::jthread([&] {
    queued = own->submit(on_main, [] {});
    own.reset();
  }).join();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("needs the engine's main thread"));
  EXPECT_THROW(queued.get(), OpError);
}

TEST(MainThreadLane, TheDefaultEnginesIsTheProcesssWhoeverStartsIt) {
  int count = 0;
  std::jthread([body = CountHere{&count}] { default_engine().push({}, body, on_main); }).join();
  default_engine().wait_all();
  EXPECT_EQ(count, 1);
}

TEST(MainThreadLane, TheSerialScheduleRunsABodyInsideItsPush) {
  Engine engine({.schedule = Schedule::serial});
  int count = 0;
  engine.push({}, CountHere{&count}, on_main);
  EXPECT_EQ(count, 1);
}

}  // namespace
}  // namespace plait::testing
