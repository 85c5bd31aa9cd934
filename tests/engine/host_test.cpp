// Living in a host's process: beside its oneTBB, its signals and its threads.

#include "engine/host.h"

#include <plait/engine/detail/extension.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

// Stock oneTBB hands data between threads in ways that ThreadSanitizer cannot see.
#ifndef PLAIT_SANITIZED_THREAD
PLAIT_SWEEP(BesideOneTbb);

TEST_P(BesideOneTbb, AHostsCancellationDoesNotReachALoopInABody) {
  std::atomic<int> iterations = 0;
  tbb_for(1, [&](int) {
    cancel_current_tbb_loop();
    for (int i = 0; i < 400; ++i)
      engine.push({}, [&] { tbb_for(100, [&](int) { ++iterations; }); });
    engine.wait_all();
  });
  EXPECT_EQ(iterations, 40'000);
}

TEST_P(BesideOneTbb, IterationsOfAHostsLoopMayWaitForBodiesWithLoops) {
  std::atomic<int> iterations = 0;
  tbb_for(480, [&](int) {
    const Var var = engine.var();
    engine.push({writes(var)},
                [&] { tbb_for(50, [&](int) { std::this_thread::yield(), ++iterations; }); });
    engine.wait(var);
  });
  EXPECT_EQ(iterations, 480 * 50);
}

/// Calls `piece` on another thread, in a oneTBB loop of this one. If `nested`, that is the thread
/// of a loop which a piece on yet another thread has started.
void in_stolen_piece(const std::function<void()>& piece, bool nested = false) {
  std::latch together(2);
  tbb_for(2, [&, own = std::this_thread::get_id()](int) {
    if (std::this_thread::get_id() != own) nested ? in_stolen_piece(piece) : piece();
    together.arrive_and_wait();
  });
}

struct LoopPlace {
  Schedule schedule;
  Lane lane;
  bool nested;
};

class APieceOfABodysOwnLoop : public ::testing::TestWithParam<LoopPlace> {
 protected:
  void SetUp() override {
#ifdef PLAIT_SANITIZED
    if (GetParam().schedule != Schedule::parallel || GetParam().lane != Lane::compute)
      GTEST_SKIP() << "AddressSanitizer moves the loop off the stack";
#endif
    if (Engine({.schedule = Schedule::parallel}).threads() == 1) GTEST_SKIP() << "one core";
  }
  void push(const std::function<void()>& piece) {
    engine.push({writes(var)}, [piece] { in_stolen_piece(piece, GetParam().nested); },
                {.lane = GetParam().lane});
  }

  Engine engine{{.threads = 3, .max_pending = 8, .schedule = GetParam().schedule}};
  const Var var = engine.var();
};

INSTANTIATE_TEST_SUITE_P(, APieceOfABodysOwnLoop,
                         ::testing::Values(LoopPlace{Schedule::parallel, Lane::compute, false},
                                           LoopPlace{Schedule::parallel, Lane::compute, true},
                                           LoopPlace{Schedule::parallel, Lane::blocking, false},
                                           LoopPlace{Schedule::shuffle, Lane::compute, false}));

TEST_P(APieceOfABodysOwnLoop, PushesWhatAnEarlierWaitAllCovers) {
  Gate gate(engine, {writes(var)});
  std::promise<Completion> pushed;
  push([&] { engine.push_async({}, [&](Completion done) { pushed.set_value(std::move(done)); }); });
  std::jthread opener([&](const std::stop_token& stop) {
    const auto waiting = [] { return detail::explain_engines().find("in progress: 1") < SIZE_MAX; };
    while (!waiting() && !stop.stop_requested()) std::this_thread::yield();
    gate.open();
  });
  EXPECT_FALSE(engine.wait_all_for(300ms));
  opener.request_stop();
  pushed.get_future().get()();
  engine.wait_all();
}

TEST_P(APieceOfABodysOwnLoop, IsNotHeldBack) {
  int ran = 0;
  push([&] {
    for (int i = 0; i < 200; ++i) engine.push({writes(var)}, [&] { ++ran; });
  });
  engine.wait_all();
  EXPECT_EQ(ran, 200);
  EXPECT_EQ(engine.stats().throttled.count(), 0);
}

TEST_P(APieceOfABodysOwnLoop, CannotWaitForThatBody) {
  std::string message;
  push([&] { message = thrown_by([&] { engine.wait(var); }); });
  engine.wait_all();
  const bool may_wait = GetParam().lane == Lane::blocking;
  EXPECT_THAT(message, HasSubstr(may_wait ? "would never end" : "cannot wait inside"));
}

TEST_P(APieceOfABodysOwnLoop, StillCannotAfterItHasPushedFromAnotherArena) {
  std::string message;
  push([&] {
    in_new_arena([&] { engine.push({}, [] {}); });
    message = thrown_by([&] { engine.wait(var); });
  });
  engine.wait_all();
  const bool may_wait = GetParam().lane == Lane::blocking;
  EXPECT_THAT(message, HasSubstr(may_wait ? "would never end" : "cannot wait inside"));
}

// AddressSanitizer moves a loop off the stack, and has a heap of its own.
#ifndef PLAIT_SANITIZED
TEST(APieceOfABlockingBodysOwnLoop, WaitsForALaterOperationOrSaysWhyItCannot) {
  if (Engine({.schedule = Schedule::parallel}).threads() == 1) GTEST_SKIP() << "one core";
  const auto wait_in_piece = [](Schedule schedule) {
    Engine engine({.schedule = schedule});
    std::string result;
    const auto piece = [&] {
      try {
        result = engine.submit([] { return std::string("ran"); }).get();
      } catch (const Error& error) {
        result = error.what();
      }
    };
    engine.push({}, [&] { in_stolen_piece(piece); }, {.lane = Lane::blocking});
    engine.wait_all();
    return result;
  };
  EXPECT_EQ(wait_in_piece(Schedule::parallel), "ran");
  EXPECT_THAT(wait_in_piece(Schedule::serial), HasSubstr("wait after the loop"));
}

/// Exits with 0 if a task of the host's can wait while the main thread is in a body.
[[noreturn]] void wait_in_task_on_heap() {
  Engine engine({.schedule = Schedule::serial});
  const Var var = engine.var();
  engine.push({}, [] {});
  std::latch in_body(2);
  std::latch waited(2);
  bool failed = false;
  const auto task = [&] {
    in_body.arrive_and_wait();
    try {
      engine.wait(var);
    } catch (const Error&) {
      failed = true;
    }
    waited.count_down();
  };
  const auto body = [&] {
    in_body.arrive_and_wait();
    waited.arrive_and_wait();
  };
  beside_task_on_heap(task, [&] { engine.push({}, body); });
  _exit(failed ? 1 : 0);
}

TEST(ATaskOfTheHosts, BelongsToNoBodyThoughTheStackIsUnlimited) {
  if (Engine({.schedule = Schedule::parallel}).threads() == 1) GTEST_SKIP() << "one core";
  rlimit before{};
  getrlimit(RLIMIT_STACK, &before);
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  if (setrlimit(RLIMIT_STACK, &unlimited) != 0) GTEST_SKIP() << "the stack has a hard limit";
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // The limit counts from the next `exec`.
  EXPECT_EXIT(wait_in_task_on_heap(), ::testing::ExitedWithCode(0), "");
  setrlimit(RLIMIT_STACK, &before);
}
#endif

TEST(APieceOfTheHostsLoop, MayWaitWhileTheThreadThatStartedItRunsABody) {
  if (Engine({.schedule = Schedule::parallel}).threads() == 1) GTEST_SKIP() << "one core";
  Engine engine({.schedule = Schedule::serial});
  const Var var = engine.var();
  std::latch in_body(2);
  std::latch waited(2);
  tbb_for(2, [&, own = std::this_thread::get_id()](int) {
    if (std::this_thread::get_id() == own)
      return engine.push({}, [&] { in_body.arrive_and_wait(), waited.arrive_and_wait(); });
    in_body.arrive_and_wait();
    EXPECT_NO_THROW(engine.wait(var));
    waited.count_down();
  });
}

TEST(ALoopInABody, GetsAnIdleCore) {
  Engine engine({.schedule = Schedule::parallel});
  const int cores = std::min(engine.threads(), 2);
  for (const bool helps : {true, false}) {
    const Var var = engine.var();
    std::latch together(cores);
    engine.push({writes(var)}, [&] { tbb_for(cores, [&](int) { together.arrive_and_wait(); }); });
    if (helps) engine.wait(var);
    EXPECT_TRUE(engine.wait_for(var, 1min));
  }
}
#endif

bool blocks(int signal) {
  sigset_t set;
  pthread_sigmask(SIG_SETMASK, nullptr, &set);
  return sigismember(&set, signal) == 1;
}

int core_count() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  return CPU_COUNT(&set);
}

TEST(OwnThreads, HaveTheEnginesCoresAndLeaveSignalsToTheHost) {
  Engine engine({.threads = 3, .schedule = Schedule::parallel});
  const int cores = core_count();
  std::latch done(3);
  const auto look = [&] {
    EXPECT_EQ(core_count(), cores);
    EXPECT_TRUE(blocks(SIGTERM));
    EXPECT_FALSE(blocks(SIGSEGV));
    done.arrive_and_wait();
  };
  on_threads(1, [&](int) {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    for (int i = 0; i < 3; ++i) engine.push({}, look);
  });
  done.wait();
  engine.wait_all();
}

TEST(OwnThreads, GiveABodyOnAnotherLaneItsPushersSignals) {
  Engine engine;
  std::vector<bool> blocked;
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  for (const int how : {SIG_BLOCK, SIG_UNBLOCK}) {
    pthread_sigmask(how, &term, nullptr);
    for (const Lane lane : {Lane::copy, Lane::blocking}) {
      engine.push({}, [&] { blocked.push_back(blocks(SIGTERM)); }, {.lane = lane});
      engine.wait_all();
    }
  }
  EXPECT_THAT(blocked, ElementsAre(true, true, false, false));
}

TEST(OwnThreads, HaveAsMuchStackAsTheMainThread) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_STACK, &limit), 0);
  const std::size_t wanted = std::min<std::size_t>(limit.rlim_cur, 8 << 20) / 4 * 3;
  for (const bool host_came_first : {true, false}) {
    if (host_came_first) enqueue_for_each_worker([] {});
    Engine engine({.threads = 3, .schedule = Schedule::parallel});
    std::latch together(4);
    const auto use_stack = [&] {
      auto* const bytes = static_cast<volatile char*>(__builtin_alloca(wanted));
      for (std::size_t at = wanted; at >= 4096; at -= 4096) bytes[at - 1] = 1;
      together.arrive_and_wait();
    };
    for (const Lane lane : {Lane::compute, Lane::compute, Lane::compute, Lane::blocking})
      engine.push({}, use_stack, {.lane = lane});
    together.wait();
    engine.wait_all();
  }
}

TEST(OwnThreads, EndWhenIdle) {
  const auto count = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  Engine engine({.schedule = Schedule::parallel});
  const auto before = count();
  std::latch together(101);
  for (int i = 0; i < 100; ++i)
    engine.push({}, [&] { together.arrive_and_wait(); }, {.lane = Lane::blocking});
  together.arrive_and_wait();
  // Also while a trickle of work goes on.
  const Var var = engine.var();
  while (count() > before + 8) {
    engine.push({writes(var)}, [] {}, {.lane = Lane::blocking});
    ASSERT_TRUE(engine.wait_for(var, 1min));
  }
  engine.wait_all();
}

}  // namespace
}  // namespace plait::testing
